// Package protokinds knows which Go types the API server exchanges as protobuf.
package protokinds

import (
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

var (
	mu sync.RWMutex
	// known doesn't come from client-go's global scheme, to which programs add custom resources.
	known = sync.OnceValue(func() goTypes {
		builtIn := goTypes{}
		utilruntime.Must(builtIn.add(clientgoscheme.AddToScheme))
		return builtIn
	})
)

// goTypes is the one part of a scheme that is needed here, at a third of its size.
type goTypes map[schema.GroupVersionKind]reflect.Type

func (types goTypes) add(addToScheme func(*runtime.Scheme) error) error {
	scheme := runtime.NewScheme()
	err := addToScheme(scheme)
	for kind, t := range scheme.AllKnownTypes() {
		// Every group version also has the options of requests, which are no resources.
		if t.PkgPath() != reflect.TypeFor[metav1.ListOptions]().PkgPath() {
			types[kind] = t
		}
	}
	return err
}

// Message is what generated protobuf code provides.
type Message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Add declares that the server speaks protobuf for the types that addToScheme registers.
func Add(addToScheme func(*runtime.Scheme) error) error {
	mu.Lock()
	defer mu.Unlock()
	return known().add(addToScheme)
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
	return known()[gvk]
}
