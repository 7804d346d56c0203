// Package scheme registers the Go types of one API group version. An API package
// declares a [Builder], registers its types in it, and exports its AddToScheme.
package scheme

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Builder collects Go types, to add them to schemes later. An API package that
// wants no dependency on Vane can use runtime.NewSchemeBuilder instead.
type Builder struct {
	// GroupVersion is where the types belong. Their Go names are their kinds.
	GroupVersion schema.GroupVersion
	runtime.SchemeBuilder
}

// Register adds the types of the given objects to b, and returns b.
func (b *Builder) Register(objects ...runtime.Object) *Builder {
	b.SchemeBuilder = append(b.SchemeBuilder, func(s *runtime.Scheme) error {
		metav1.AddToGroupVersion(s, b.GroupVersion)
		s.AddKnownTypes(b.GroupVersion, objects...)
		return nil
	})
	return b
}

// RegisterAll adds other's types to b, under other's group version, and returns b.
func (b *Builder) RegisterAll(other *Builder) *Builder {
	b.SchemeBuilder.Register(other.SchemeBuilder...)
	return b
}

// AddToScheme adds the types collected so far to s.
func (b *Builder) AddToScheme(s *runtime.Scheme) error {
	return b.SchemeBuilder.AddToScheme(s)
}

// Build returns a scheme that holds only b's types.
func (b *Builder) Build() (*runtime.Scheme, error) {
	s := runtime.NewScheme()
	return s, b.AddToScheme(s)
}
