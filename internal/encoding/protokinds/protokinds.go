// Package protokinds knows which Go types the API server exchanges as protobuf.
package protokinds

import (
	"path"
	"reflect"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

var (
	mu sync.RWMutex
	// known is a copy, since programs go on writing to client-go's scheme.
	known = builtIn(clientgoscheme.Scheme)
)

// goTypes is the one part of a scheme that is needed here, at a third of its size.
type goTypes map[schema.GroupVersionKind]reflect.Type

// builtIn picks Kubernetes' own kinds from a scheme that may have custom resources too, even
// some with a built-in Go type. A scheme of only the first would take 0.5 MB to make.
func builtIn(scheme *runtime.Scheme) goTypes {
	types := goTypes{}
	for kind, t := range scheme.AllKnownTypes() {
		reserved := !strings.Contains(kind.Group, ".") || strings.HasSuffix(kind.Group, ".k8s.io")
		if reserved && strings.HasPrefix(t.PkgPath(), "k8s.io/api/") && t.Name() == kind.Kind && path.Base(t.PkgPath()) == kind.Version {
			types[kind] = t
		}
	}
	return types
}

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
	return known.add(addToScheme)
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
	return known[gvk]
}
