package children

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/pkg/client"
)

// Prune deletes the owner's children, of the declared kinds and in any namespace, that no call
// of this set has named. On a new set that is all of them, as a finalizer needs it.
//
// It deletes only what Apply or CreateOnce has written for this owner, in this controller and
// under this field manager. It fails, and deletes nothing, if one of those calls on this set has
// failed or if a kind can't be listed in full. A kind that isn't installed has no children.
// It doesn't wait for a child's own finalizers, and spares the children of an owner that is
// deleted with the policy Orphan.
func (s *Set) Prune(ctx context.Context) error {
	if s.misuse != nil {
		return s.misuse
	}
	if err := s.prune(ctx); err != nil {
		return fmt.Errorf("pruning the children of %s: %w", s.owner.address, err)
	}
	return nil
}

func (s *Set) prune(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed {
		return errors.New("nothing is deleted, since an Apply or CreateOnce of this set has failed")
	}
	if s.owner.awaits(metav1.FinalizerOrphanDependents) {
		return nil
	}
	var unwanted []stored
	for _, k := range s.kinds {
		found, err := s.unnamed(ctx, k)
		if err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("nothing is deleted, since the list of %s has failed: %w", k.Kind, err)
		}
		unwanted = append(unwanted, found...)
	}
	var failures []error
	for _, child := range unwanted {
		// The version guards one that was released since the list. By default, a Job leaves its Pods behind.
		err := s.client.Delete(ctx, child.obj, client.PropagationPolicy(metav1.DeletePropagationBackground),
			client.Preconditions{UID: new(child.obj.GetUID()), ResourceVersion: new(child.obj.GetResourceVersion())})
		if client.IgnoreNotFound(err) != nil {
			failures = append(failures, fmt.Errorf("deleting %s: %w", child.address, err))
		}
	}
	return errors.Join(failures...)
}

// stored is a child that a list has found.
type stored struct {
	address
	obj client.Object
}

// unnamed returns the children of a kind that are to be deleted. The caller holds mu.
func (s *Set) unnamed(ctx context.Context, k kind) (found []stored, _ error) {
	list, err := s.newList(k)
	if err != nil {
		return nil, err
	}
	controller := s.controller(ctx)
	read := newRead(controller, k.GroupKind(), "")
	if err := s.client.List(read.Into(ctx), list, client.MatchingLabels{ownerLabel: labelValue(s.owner.id)}); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		obj := item.(client.Object)
		a := address{k.GroupKind(), client.ObjectKeyFromObject(obj)}
		if s.named[a] || obj.GetDeletionTimestamp() != nil {
			return nil
		}
		r := recordOf(obj, a)
		if s.owner.owns(obj, r) && r.Owner == s.owner.id && r.Controller == controller && r.Manager == cmp.Or(read.FieldOwner, controller) {
			found = append(found, stored{a, obj})
		}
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
