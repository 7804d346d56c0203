package children

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// maxAttempts is how often a write is tried on a child that others keep changing.
const maxAttempts = 10

// newRead describes a read of a controller's children. name is empty for a List.
func (s *Set) newRead(controller string, kind schema.GroupKind, name string) *hooks.ChildRead {
	return &hooks.ChildRead{Kind: kind, Name: name, Home: s.owner.home(), Selector: controllerLabel + "=" + labelValue(controller)}
}

// untilCurrent calls write with what the cache has shown of a child, which is nil for nothing. The cache
// may be late, and has only what has our label. So after a refusal it asks the server, and if that has
// something else, calls write with it.
func (s *Set) untilCurrent(ctx context.Context, k kind, key client.ObjectKey, seen client.Object, write func(client.Object) error) error {
	for attempt := 1; ; attempt++ {
		refusal := write(seen)
		if !mayMeanItDiffers(refusal) || attempt == maxAttempts {
			return refusal
		}
		// Unlike a Get, this needs no permission that the cache doesn't.
		found, err := s.list(ctx, k, &hooks.ChildRead{Live: true}, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name})
		if err != nil {
			return errors.Join(refusal, err)
		}
		var current client.Object
		if len(found) > 0 {
			current = found[0]
		}
		if versionOf(current) == versionOf(seen) {
			return refusal
		}
		seen = current
	}
}

// mayMeanItDiffers takes the error of a write. The server allots ports and quota before it looks
// at the name, and the object of that name may hold those.
func mayMeanItDiffers(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsForbidden(err)
}

func versionOf(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetResourceVersion()
}

func (s *Set) list(ctx context.Context, k kind, read *hooks.ChildRead, opts ...client.ListOption) (found []client.Object, _ error) {
	list, err := s.newList(k)
	if err != nil {
		return nil, err
	}
	if err := s.client.List(read.Into(ctx), list, opts...); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		found = append(found, item.(client.Object))
		return nil
	})
	return found, err
}

func (s *Set) newList(k kind) (client.ObjectList, error) {
	gvk := k.GroupVersion().WithKind(k.Kind + "List")
	if _, schemaless := k.example.(runtime.Unstructured); schemaless {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(gvk)
		return list, nil
	}
	obj, err := s.client.Scheme().New(gvk)
	if err != nil {
		return nil, err
	}
	list, ok := obj.(client.ObjectList)
	if !ok {
		return nil, fmt.Errorf("%T is not a list", obj)
	}
	return list, nil
}
