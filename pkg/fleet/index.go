package fleet

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

// index is one call of IndexField.
type index struct {
	kind    schema.GroupVersionKind
	obj     client.Object
	field   string
	extract client.IndexerFunc
}

var _ client.FieldIndexer = (*Fleet)(nil)

// IndexField adds an index to the cache of each cluster that is in the fleet or joins it. It makes
// no request, and a cluster may lack the kind. After an error, later clusters don't get the index.
// Like Add, it must not be called by an index function.
func (f *Fleet) IndexField(_ context.Context, obj client.Object, field string, extractValue client.IndexerFunc) error {
	if nilable.IsNil(obj) || extractValue == nil {
		return fmt.Errorf("the index %q needs an object, such as &corev1.Pod{}, and a function", field)
	}
	kind, err := apiutil.GVKForObject(obj, f.mgr.GetScheme())
	if err != nil {
		return fmt.Errorf("the index %q: %w", field, err)
	}
	added := index{kind, obj.DeepCopyObject().(client.Object), field, extractValue}

	f.changing.Lock()
	defer f.changing.Unlock()
	if slices.ContainsFunc(f.indexes, added.conflictsWith) {
		return fmt.Errorf("indexer conflict: %s already has an index named %q", kind.Kind, field)
	}
	var failures []error
	for _, m := range f.currentMembers() {
		if err := added.addTo(m); err != nil {
			failures = append(failures, fmt.Errorf("cluster %q: %w", m.name, err))
		}
	}
	if len(failures) == 0 { // or else each later Add would fail
		f.indexes = append(f.indexes, added)
	}
	return errors.Join(failures...)
}

func (x index) conflictsWith(other index) bool {
	return x.kind == other.kind && x.field == other.field && reflect.TypeOf(x.obj) == reflect.TypeOf(other.obj)
}

func (x index) addTo(m *member) error {
	return m.GetFieldIndexer().IndexField(context.Background(), x.obj, x.field, x.extract)
}
