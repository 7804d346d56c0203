package controllerutil

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/encoding/compare"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// statusVerb is a way to write the status of obj, which was before when it was read.
type statusVerb func(ctx context.Context, c client.Client, before, obj client.Object) error

func updateStatus(ctx context.Context, c client.Client, _, obj client.Object) error {
	return c.Status().Update(ctx, obj)
}

func patchStatus(ctx context.Context, c client.Client, before, obj client.Object) error {
	return c.Status().Patch(ctx, obj, client.MergeFrom(before))
}

func writeStatus(ctx context.Context, c client.Client, before, obj client.Object, verb statusVerb) (changed bool, _ error) {
	e, err := newEdit(before, obj)
	if err == nil {
		err = verb(ctx, c, before, obj)
	}
	return err == nil && e.tookEffect(obj), err
}

// patchOnlyStatus sends an edit of the status alone, whether or not the kind keeps that apart.
func patchOnlyStatus(ctx context.Context, c client.Client, status edit, obj client.Object) (changed bool, _ error) {
	err := patchStatus(ctx, c, status.base, obj)
	if !apierrors.IsNotFound(err) {
		return err == nil && status.tookEffect(obj), err
	}
	switch second := c.Patch(hooks.WithFallback(ctx), obj, client.MergeFrom(status.base)); {
	case second == nil && status.tookEffect(obj):
		return true, nil
	case second == nil, apierrors.IsNotFound(second), apierrors.IsForbidden(second):
		return false, err
	default:
		return false, second
	}
}

// storeFirstStatus lays the wanted status over the defaults in obj, which is the server's answer
// to a write that may have dropped it. If that changes nothing, it sends no request. The error is
// Forbidden only if the account has neither verb. After an error, obj is as it was.
func storeFirstStatus(ctx context.Context, c client.Client, obj client.Object, wanted content, usual, other statusVerb) (changed bool, _ error) {
	if !hasValue(wanted["status"]) {
		return false, nil
	}
	before, err := edit{before: zeroStatus(obj), after: wanted}.replayOn(obj)
	if before == nil {
		return false, err
	}
	ctx = hooks.WithFallback(ctx)
	changed, err = writeStatus(ctx, c, before, obj, usual)
	// An update conflicts with another controller that is quick, and a patch leaves out zero
	// values, which the schema may require.
	if apierrors.IsForbidden(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		var second error
		if changed, second = writeStatus(ctx, c, before, obj, other); !apierrors.IsForbidden(second) {
			err = second
		}
	}
	if err == nil {
		return changed, nil
	}
	assign(obj, before)
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return false, nil // The kind has no such subresource, or the create was a dry run.
	}
	return false, fmt.Errorf("store the status of %s: %w", nameOf(obj), err)
}

// hasValue reports whether a piece of JSON has more than null and what is empty. A Go value that
// was converted to unstructured may have a status of only those, which its schema would refuse.
func hasValue(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), hasValue)
	case []any:
		return len(v) > 0
	}
	return v != nil && v != ""
}

// sameStatus reports, without encoding them, that two objects of one type have the same status, or none. False proves nothing.
func sameStatus(a, b client.Object) bool {
	if u, ok := a.(runtime.Unstructured); ok {
		return compare.Identical(u.UnstructuredContent()["status"], b.(runtime.Unstructured).UnstructuredContent()["status"])
	}
	x, y := reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()
	if _, encodesItself := a.(json.Marshaler); encodesItself || x.Type() != y.Type() || x.Kind() != reflect.Struct {
		return false
	}
	for f := range x.Type().Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inlined := name == "" && f.Anonymous && f.Type != reflect.TypeFor[metav1.TypeMeta]()
		if (name == "status" || inlined) && (!f.IsExported() || !compare.Identical(x.Field(f.Index[0]).Interface(), y.Field(f.Index[0]).Interface())) {
			return false
		}
	}
	return true
}

func hasNoStatus(obj client.Object) bool {
	current, err := contentOf(obj)
	return err == nil && edit{before: zeroStatus(obj), after: current.status()}.isEmpty()
}

// zeroStatus returns the status that obj's type has when nothing is set.
// If that can't be encoded, no status is zero.
func zeroStatus(obj client.Object) content {
	var zero content
	compare.TryPartial(func() (err error) {
		zero, err = contentOf(blank(obj))
		return err
	})
	return zero.status()
}
