package conversion

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/conversion"
)

// PartialImplementationError reports a kind whose versions implement conversion only
// in part: it has no hub, several, or a version that is neither hub nor convertible.
type PartialImplementationError struct {
	kind    schema.GroupKind
	problem string
}

func (e PartialImplementationError) Error() string {
	return fmt.Sprintf("%s can't be converted: %s", e.kind, e.problem)
}

// IsConvertible reports whether the kind of obj has several versions in scheme, of
// which one is a conversion.Hub and the others are conversion.Convertible. If only
// some of that holds, the error is a PartialImplementationError.
func IsConvertible(scheme *runtime.Scheme, obj runtime.Object) (bool, error) {
	gvks, _, err := scheme.ObjectKinds(obj)
	if err != nil {
		return false, fmt.Errorf("finding the kind of %T: %w", obj, err)
	}
	kind := gvks[0].GroupKind()
	versions := versionsOf(scheme, kind)
	if len(versions) < 2 {
		return false, nil
	}

	var hubs, neither []string
	for _, v := range versions {
		switch v.empty().(type) {
		case conversion.Hub:
			hubs = append(hubs, v.name)
		case conversion.Convertible:
		default:
			neither = append(neither, v.name)
		}
	}
	var problem string
	switch {
	case len(neither) == len(versions):
		return false, nil
	case len(hubs) == 0:
		problem = "no version implements conversion.Hub"
	case len(hubs) > 1:
		problem = "only one version may implement conversion.Hub, but these do: " + strings.Join(hubs, ", ")
	case len(neither) > 0:
		problem = "these versions don't implement conversion.Convertible: " + strings.Join(neither, ", ")
	default:
		return true, nil
	}
	return false, PartialImplementationError{kind: kind, problem: problem}
}

// version is one Go type of a kind.
type version struct {
	name   string
	goType reflect.Type // the struct, not the pointer
}

func (v version) empty() runtime.Object {
	return reflect.New(v.goType).Interface().(runtime.Object)
}

// versionsOf lists the versions of kind that the API server can ask for, by name.
func versionsOf(scheme *runtime.Scheme, kind schema.GroupKind) []version {
	var versions []version
	for gvk, goType := range scheme.AllKnownTypes() {
		if gvk.GroupKind() == kind && gvk.Version != runtime.APIVersionInternal {
			versions = append(versions, version{name: gvk.Version, goType: goType})
		}
	}
	slices.SortFunc(versions, func(a, b version) int { return strings.Compare(a.name, b.name) })
	return versions
}

// methodConverter converts through the methods of the types themselves.
type methodConverter struct {
	scheme *runtime.Scheme
	kind   schema.GroupKind
}

func (c methodConverter) ConvertObject(_ context.Context, src, dst runtime.Object) error {
	hub, srcIsHub := src.(conversion.Hub)
	if !srcIsHub {
		spoke, err := asConvertible(src)
		if err != nil {
			return err
		}
		if hub, ok := dst.(conversion.Hub); ok {
			return spoke.ConvertTo(hub)
		}
		if hub, err = c.emptyHub(); err != nil {
			return err
		}
		if err := spoke.ConvertTo(hub); err != nil {
			return err
		}
	}
	spoke, err := asConvertible(dst)
	if err != nil {
		return err
	}
	return spoke.ConvertFrom(hub)
}

func (c methodConverter) emptyHub() (conversion.Hub, error) {
	for _, v := range versionsOf(c.scheme, c.kind) {
		if hub, ok := v.empty().(conversion.Hub); ok {
			return hub, nil
		}
	}
	return nil, PartialImplementationError{kind: c.kind, problem: "no version implements conversion.Hub"}
}

func asConvertible(obj runtime.Object) (conversion.Convertible, error) {
	spoke, ok := obj.(conversion.Convertible)
	if !ok {
		return nil, fmt.Errorf("%T doesn't implement conversion.Convertible, and its kind has no Converter", obj)
	}
	return spoke, nil
}
