package informer

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/nilable"
)

func (p *Partition) storeTransform() store.Transform {
	switch {
	case p.StripManagedFields:
		return func(object raw.Object) (raw.Object, *store.Outcome, bool) {
			return object.WithoutManagedFields(), nil, false
		}
	case p.Transform != nil:
		return p.transform
	default:
		return nil
	}
}

// transform stores the user's result as bytes where they give it back exactly, and as it is otherwise.
// If it differs by its managedFields at most, those are the server's bytes, which a write needs.
func (p *Partition) transform(object raw.Object) (_ raw.Object, _ *store.Outcome, altered bool) {
	t := p.inf.opts.Type
	obj := t.New()
	if err := t.Decode(object, obj); err != nil {
		return object.OnlyMetadata(), &store.Outcome{Err: err}, false
	}
	before, _ := t.Marshal(obj) // if it fails, so does Encode
	p.transforming.Lock()
	result, err := guard(p.Transform, obj)
	p.transforming.Unlock()
	if obj, _ = result.(runtime.Object); err == nil && nilable.IsNil(obj) {
		err = fmt.Errorf("it returned %T, not an object", result)
	}
	if err != nil {
		return object.OnlyMetadata(), &store.Outcome{Err: fmt.Errorf("the cache's transform failed: %w", err)}, false
	}
	if reflect.TypeOf(obj) == t.GoType() {
		t.SetKind(obj)
	}
	switch encoded, err := t.Encode(obj); {
	case errors.Is(err, decode.ErrInexact):
		return encoded.OnlyMetadata(), &store.Outcome{Object: obj}, true
	case err != nil:
		return object.OnlyMetadata(), &store.Outcome{Object: obj}, true
	case bytes.Equal(encoded.Data, before.Data):
		return object, nil, false
	case bytes.Equal(encoded.Data, before.WithoutManagedFields().Data):
		return object.WithoutManagedFields(), nil, false
	default:
		return encoded, nil, true
	}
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
