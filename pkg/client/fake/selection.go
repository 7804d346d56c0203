package fake

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sselection "k8s.io/apimachinery/pkg/selection"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

// selection is the set of objects that a List, Watch or DeleteAllOf covers.
type selection struct {
	gvk       schema.GroupVersionKind
	namespace string
	labels    labels.Selector
	fields    []fieldRequirement
}

type fieldRequirement struct {
	values  index
	want    string
	negated bool
}

// newSelection reads a field through its index, or else as a path into the
// object, as a server would.
func (c *fakeClient) newSelection(gvk schema.GroupVersionKind, o *client.ListOptions) (*selection, error) {
	byLabel, byField, err := selectors.OrRaw(o.LabelSelector, o.FieldSelector, o.Raw)
	if err != nil {
		return nil, err
	}
	sel := &selection{gvk: gvk, namespace: o.Namespace, labels: selectors.AndLabels(byLabel, labels.Everything())}
	if namespaced, known := c.declaredScope(gvk); known && !namespaced {
		sel.namespace = ""
	}
	if byField == nil {
		return sel, nil
	}
	if selectors.HasNothing(byField) {
		sel.labels = labels.Nothing()
	}
	for _, required := range byField.Requirements() {
		values := c.indexes[indexKey{gvk, required.Field}]
		if values == nil {
			values = valueAt(required.Field)
		}
		sel.fields = append(sel.fields, fieldRequirement{values, required.Value, required.Operator == k8sselection.NotEquals})
	}
	return sel, nil
}

func valueAt(path string) index {
	return func(doc *document) ([]string, error) {
		value, _, err := unstructured.NestedFieldNoCopy(doc.Object, strings.Split(path, ".")...)
		if value == nil {
			value = ""
		}
		return []string{fmt.Sprint(value)}, err
	}
}

func (s *selection) matches(doc *document) (bool, error) {
	if !s.labels.Matches(labels.Set(doc.GetLabels())) {
		return false, nil
	}
	for _, required := range s.fields {
		values, err := required.values(doc)
		if err != nil || slices.Contains(values, required.want) == required.negated {
			return false, err
		}
	}
	return true, nil
}

// selected returns the stored objects that sel covers.
func (c *fakeClient) selected(sel *selection) ([]*document, error) {
	docs, err := c.store.list(sel.gvk, sel.namespace)
	if err != nil {
		return nil, err
	}
	var kept []*document
	for _, doc := range docs {
		ok, err := sel.matches(doc)
		if err != nil {
			return nil, err
		}
		if ok {
			kept = append(kept, doc)
		}
	}
	return kept, nil
}

// AddIndex is ClientBuilder.WithIndex for a client that is already built,
// with or without interceptors. It fails if the index exists, and panics if c
// is no fake client.
func AddIndex(c client.Client, obj runtime.Object, field string, extractValue client.IndexerFunc) error {
	switch c := c.(type) {
	case *fakeClient:
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.indexes.add(c.scheme, obj, field, extractValue)
	case interface{ Unwrap() client.WithWatch }:
		return AddIndex(c.Unwrap(), obj, field, extractValue)
	default:
		panic(fmt.Sprintf("fake.AddIndex needs a fake client, not %T", c))
	}
}

type indexKey struct {
	gvk   schema.GroupVersionKind
	field string
}

// An index returns the values under which an object is found.
type index func(*document) ([]string, error)

type indexes map[indexKey]index

// add registers extract, which will always be given objects of obj's Go type.
func (all indexes) add(scheme *runtime.Scheme, obj runtime.Object, field string, extract client.IndexerFunc) error {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return fmt.Errorf("adding index %s: %w", field, err)
	}
	if _, ok := obj.(client.Object); !ok {
		return fmt.Errorf("adding index %s: %T has no object metadata", field, obj)
	}
	key := indexKey{gvk, field}
	if all[key] != nil {
		return fmt.Errorf("index %s already exists for %s", field, gvk.Kind)
	}
	goType := reflect.TypeOf(obj).Elem()
	all[key] = func(doc *document) ([]string, error) {
		item := reflect.New(goType).Interface().(client.Object)
		if err := fill(item, doc); err != nil {
			return nil, err
		}
		return extract(item), nil
	}
	return nil
}
