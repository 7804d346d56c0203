// Package protokinds knows which Go types the API server exchanges as protobuf.
package protokinds

import (
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

var (
	mu sync.RWMutex
	// known is not client-go's global scheme, to which programs add custom resources.
	known = sync.OnceValue(func() *runtime.Scheme {
		s := runtime.NewScheme()
		if err := clientgoscheme.AddToScheme(s); err != nil {
			panic(err)
		}
		return s
	})
)

// Message is what generated protobuf code provides.
type Message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Add declares that the server speaks protobuf for the types that addToScheme registers.
func Add(addToScheme func(*runtime.Scheme) error) error {
	mu.Lock()
	defer mu.Unlock()
	return addToScheme(known())
}

// HasKind reports whether the server speaks protobuf for gvk.
func HasKind(gvk schema.GroupVersionKind) bool {
	return goType(gvk) != nil
}

// Has reports whether obj, an object or list of kind gvk, is exchanged as
// protobuf. It is false for any other Go type than the one declared for gvk:
// a look-alike would inherit Marshal from its ObjectMeta, and lose the rest.
func Has(gvk schema.GroupVersionKind, obj runtime.Object) bool {
	if _, ok := obj.(Message); !ok {
		return false
	}
	t := reflect.TypeOf(obj)
	return t.Kind() == reflect.Pointer && t.Elem() == goType(gvk)
}

func goType(gvk schema.GroupVersionKind) reflect.Type {
	mu.RLock()
	defer mu.RUnlock()
	return known().AllKnownTypes()[gvk]
}
