package informer

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/nilable"
)

func (p *Partition) storeTransform() store.Transform {
	switch {
	case p.StripManagedFields:
		return func(object raw.Object) (raw.Object, *store.Outcome, store.Altered) {
			return object.WithoutManagedFields(), nil, store.Nothing
		}
	case p.Transform != nil:
		return p.transform
	default:
		return nil
	}
}

// transform stores the user's result as bytes where they give it back exactly, and as it is otherwise.
// If only the metadata differs, the rest stays as the server sent it, so that a write needn't ask for it.
func (p *Partition) transform(object raw.Object) (raw.Object, *store.Outcome, store.Altered) {
	t := p.inf.opts.Type
	obj := t.New()
	if err := t.Decode(object, obj); err != nil {
		return object.OnlyMetadata(), &store.Outcome{Err: err}, store.Anything
	}
	before, _ := t.Encode(obj) // after a failure, anything counts as altered
	labels := maps.Clone(labelsOf(obj))
	p.transforming.Lock()
	result, err := guard(p.Transform, obj)
	p.transforming.Unlock()
	if obj, _ = result.(runtime.Object); err == nil && nilable.IsNil(obj) {
		err = fmt.Errorf("it returned %T, not an object", result)
	}
	if err != nil {
		return object.OnlyMetadata(), &store.Outcome{Err: fmt.Errorf("the cache's transform failed: %w", err)}, store.Anything
	}
	if !maps.Equal(labels, labelsOf(obj)) {
		p.relabels.Store(true)
	}
	if reflect.TypeOf(obj) == t.GoType() {
		t.SetKind(obj)
	}
	after, err := t.Encode(obj)
	if err != nil {
		return object.OnlyMetadata(), &store.Outcome{Object: obj}, store.Anything
	}
	kept, altered := after, store.Anything
	if metadata := after.Metadata(); object.Encoding == after.Encoding && bytes.Equal(before.WithMetadata(metadata).Data, after.Data) {
		kept, altered = object.WithMetadata(metadata), store.Metadata
		if bytes.Equal(before.Data, after.Data) || bytes.Equal(before.WithoutManagedFields().Data, after.Data) {
			altered = store.Nothing
		}
	}
	if t.Gives(kept, obj) {
		return kept, nil, altered
	}
	if altered == store.Anything {
		kept = kept.OnlyMetadata()
	}
	return kept, &store.Outcome{Object: obj}, altered
}

func labelsOf(obj runtime.Object) map[string]string {
	if o, ok := obj.(metav1.Object); ok {
		return o.GetLabels()
	}
	return nil
}

// guard calls a function of the user's, and returns its panic as an error.
func guard[T any](f func(any) (T, error), obj runtime.Object) (result T, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f(obj)
}
