package fake

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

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
