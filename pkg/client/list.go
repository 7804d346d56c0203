package client

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/hooks"
)

func (c *client) List(ctx context.Context, list ObjectList, opts ...ListOption) error {
	switch {
	case !c.isCached(ctx, list) && !c.isIndexed(list, opts):
		return c.listLive(ctx, list, opts)
	case c.cache.wrapped:
		return c.readWrapped(ctx, ObjectKey{}, list, func(ctx context.Context) error { return c.cache.List(ctx, list, opts...) })
	}
	return c.cache.List(ctx, list, opts...)
}

// isIndexed reports whether an unstructured List selects by an index that was added for
// unstructured objects. Only the cache has that, so it answers even without Cache.Unstructured.
func (c *client) isIndexed(list ObjectList, opts []ListOption) bool {
	if _, schemaless := list.(*unstructured.UnstructuredList); !schemaless || c.cache == nil {
		return false
	}
	options := new(ListOptions).ApplyOptions(opts)
	_, byField, _ := selectors.OrRaw(nil, options.FieldSelector, options.Raw) // the server reports a bad one
	kind, err := c.itemKind(list)
	if byField == nil || err != nil || c.cache.uncached[kind] {
		return false
	}
	var informers []*informer.Informer
	if cache, bare := c.cache.Reader.(hooks.Cache); bare {
		informers = cache.Informers()
	} else if c.cluster != nil {
		informers = c.cluster.Informers()
	}
	return slices.ContainsFunc(informers, func(inf *informer.Informer) bool {
		return inf.Kind() == kind && inf.UsesIndex(reflect.TypeFor[*unstructured.Unstructured](), byField)
	})
}

func (c *client) listLive(ctx context.Context, list ObjectList, opts []ListOption) error {
	if _, _, err := hooks.Sign(ctx, nil, list); err != nil {
		return err
	}
	c.noteUntracked(ctx, ObjectKey{}, list)
	r, err := c.resourceOf(list)
	if err != nil {
		return err
	}
	options := new(ListOptions).ApplyOptions(opts)
	// Only Matches tells what a selector of the user's own type selects, so the server can't narrow
	// the list for it. One that calls itself empty may have no more than a text, which is sent.
	byLabel := options.LabelSelector
	custom := selectors.IsCustom(byLabel)
	if custom && !byLabel.Empty() {
		options.LabelSelector = labels.Everything()
	}
	params, err := options.params()
	if err != nil {
		return err
	}
	if options.Namespace == "" && (params.Limit > 0 || params.Continue != "") {
		options.Namespace = selectedNamespace(params.FieldSelector)
	}
	listKind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	err = c.read(ctx, r, r.collection(http.MethodGet, options.Namespace, params), listKind, list)
	if err != nil || !custom {
		return c.explainUnknownField(err)
	}
	return keepMatching(list, byLabel)
}

// selectedNamespace returns the one namespace that a field selector allows, if any. Pages must be asked for
// there: otherwise the server narrows only the first to it, misreads its own token, and repeats or skips objects.
func selectedNamespace(byField string) string {
	if parsed, err := fields.ParseSelector(byField); err == nil {
		if namespace, _ := parsed.RequiresExactMatch(selectors.NamespaceField); len(validation.IsDNS1123Label(namespace)) == 0 {
			return namespace
		}
	}
	return ""
}

func keepMatching(list ObjectList, byLabel labels.Selector) error {
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	list.SetRemainingItemCount(nil)
	return meta.SetList(list, slices.DeleteFunc(items, func(item runtime.Object) bool {
		obj, ok := item.(metav1.Object)
		return !ok || !byLabel.Matches(labels.Set(obj.GetLabels()))
	}))
}

// explainUnknownField adds to the server's refusal of a field selector why no index was used.
func (c *client) explainUnknownField(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || c.cache == nil || !apierrors.IsBadRequest(err) {
		return err
	}
	message := &refusal.ErrStatus.Message
	if strings.Contains(*message, "field label") || strings.Contains(*message, "known field selector") {
		*message += "; this call went to the server, which has none of your indexes: an index serves only a List of the Go type given to IndexField, unless its kind is in DisableFor"
	}
	return err
}
