package controllerutil

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/client"
)

// MutateFn changes an object, which it has captured, into its desired state. It
// must leave the name and namespace alone. A field that it clears and that the
// server then defaults counts as a change on every call.
type MutateFn func() error

// OperationResult says what [CreateOrUpdate] or [CreateOrPatch] wrote.
type OperationResult string

const (
	// OperationResultNone says that nothing was written.
	OperationResultNone OperationResult = "unchanged"
	// OperationResultCreated says that the object is new.
	OperationResultCreated OperationResult = "created"
	// OperationResultUpdated says that the object changed, but not its status.
	OperationResultUpdated OperationResult = "updated"
	// OperationResultUpdatedStatus says that both the object and its status changed.
	OperationResultUpdatedStatus OperationResult = "updatedStatus"
	// OperationResultUpdatedStatusOnly says that only the status changed.
	OperationResultUpdatedStatusOnly OperationResult = "updatedStatusOnly"
)

// CreateOrUpdate reads obj by its key and calls f. It then creates obj if it
// didn't exist, or updates it if f changed it. The read replaces obj, so set all
// but the key inside f. A status subresource is not written.
func CreateOrUpdate(ctx context.Context, c client.Client, obj client.Object, f MutateFn) (OperationResult, error) {
	before, result, err := createOrMutate(ctx, c, obj, f)
	if before == nil || equality.Semantic.DeepEqual(before, obj) {
		return result, err
	}
	if err := c.Update(ctx, obj); err != nil {
		return OperationResultNone, err
	}
	return OperationResultUpdated, nil
}

// CreateOrPatch is like [CreateOrUpdate], but sends merge patches: one if f
// changed the object, and another if it changed the status of an object that
// existed. If the second fails, the result still tells of the first.
func CreateOrPatch(ctx context.Context, c client.Client, obj client.Object, f MutateFn) (OperationResult, error) {
	before, result, err := createOrMutate(ctx, c, obj, f)
	if before == nil {
		return result, err
	}
	// The status patch is fixed now, because the first response replaces obj.
	main, status, err := splitPatches(before, obj)
	if err != nil {
		return OperationResultNone, fmt.Errorf("compute the patch for %s: %w", nameOf(obj), err)
	}
	if main != nil {
		if err := c.Patch(ctx, obj, main); err != nil {
			return result, err
		}
		result = OperationResultUpdated
	}
	if status == nil {
		return result, nil
	}
	if err := c.Status().Patch(ctx, obj, status); err != nil {
		return result, err
	}
	if main != nil {
		return OperationResultUpdatedStatus, nil
	}
	return OperationResultUpdatedStatusOnly, nil
}

// createOrMutate returns obj as it was before f. That is nil if no work is left,
// because obj was created or a step failed.
func createOrMutate(ctx context.Context, c client.Client, obj client.Object, f MutateFn) (before client.Object, _ OperationResult, _ error) {
	key := client.ObjectKeyFromObject(obj)
	switch err := c.Get(ctx, key, obj); {
	case err == nil:
		before = obj.DeepCopyObject().(client.Object)
		key = client.ObjectKeyFromObject(obj) // a cluster-scoped object has lost any namespace
	case !apierrors.IsNotFound(err):
		return nil, OperationResultNone, err
	}
	if f != nil {
		if err := f(); err != nil {
			return nil, OperationResultNone, err
		}
	}
	if changed := client.ObjectKeyFromObject(obj); changed != key {
		return nil, OperationResultNone, fmt.Errorf("MutateFn cannot mutate object name and/or object namespace: it changed %s to %s", key, changed)
	}
	if before != nil {
		return before, OperationResultNone, nil
	}
	if err := c.Create(ctx, obj); err != nil {
		return nil, OperationResultNone, err
	}
	return nil, OperationResultCreated, nil
}

// splitPatches returns the changes outside and inside the status. Each is nil if there are none.
func splitPatches(before, after client.Object) (main, status client.Patch, err error) {
	oldMain, oldStatus, err := splitStatus(before)
	if err != nil {
		return nil, nil, err
	}
	newMain, newStatus, err := splitStatus(after)
	if err != nil {
		return nil, nil, err
	}
	if status, err = difference(oldStatus, newStatus); err != nil {
		return nil, nil, err
	}
	if main, err = difference(oldMain, newMain); main != nil {
		// It carries the status too, for kinds that don't keep that apart.
		main = client.MergeFrom(before)
	}
	return main, status, err
}

func splitStatus(obj client.Object) (main, status *unstructured.Unstructured, err error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, nil, err
	}
	main, status = &unstructured.Unstructured{Object: maps.Clone(content)}, &unstructured.Unstructured{Object: map[string]any{}}
	if value, ok := content["status"]; ok {
		delete(main.Object, "status")
		status.Object["status"] = value
	}
	return main, status, nil
}

func difference(before, after client.Object) (client.Patch, error) {
	data, err := client.MergeFrom(before).Data(after)
	if err != nil || string(data) == "{}" {
		return nil, err
	}
	return client.RawPatch(types.MergePatchType, data), nil
}
