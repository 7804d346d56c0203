package children

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/pkg/client"
)

// Prune deletes the owner's children, of the declared kinds, that no call of this set has named.
// On a new set that is all of them, as a finalizer needs it. It looks in each namespace that
// the client reads, and so leaves a child in one that its cache no longer has.
//
// It deletes only what Apply or CreateOnce has written for this owner, in this controller, and with
// this FieldOwner or, without one, in this program's module. It fails, and deletes nothing, if one of those
// calls on this set has failed or if a kind can't be listed in full. A kind that isn't installed has no children.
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
	var found []listed
	ofOwner := &client.ListOptions{LabelSelector: labels.SelectorFromValidatedSet(labels.Set{ownerLabel: s.owner.label})}
	for _, k := range s.kinds {
		read := s.newRead(s.controller(ctx), k.GroupKind(), "")
		read.Unneeded = func(key client.ObjectKey) bool { return s.hasNamed(address{k.GroupKind(), key}) }
		objs, err := s.list(ctx, k, read, ofOwner)
		if err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("nothing is deleted, since the list of %s has failed: %w", k.Kind, err)
		}
		for _, obj := range objs {
			found = append(found, listed{k, obj, newWriter(s.controller(ctx), read.FieldOwner)})
		}
	}
	var failures []error
	for _, l := range found {
		a := address{l.kind.GroupKind(), client.ObjectKeyFromObject(l.obj)}
		if s.hasNamed(a) {
			continue
		}
		err := s.untilCurrent(ctx, l.kind, a.key, l.obj, func(obj client.Object) error { return s.deleteIfOurs(ctx, a, obj, l.writer) })
		if err != nil {
			failures = append(failures, fmt.Errorf("deleting %s: %w", a, err))
		}
	}
	return errors.Join(failures...)
}

// hasNamed is called with mu held.
func (s *Set) hasNamed(a address) bool {
	_, named := s.named[a]
	return named
}

// listed is an object that has the owner's label, and the writer that it must have to be ours.
type listed struct {
	kind   kind
	obj    client.Object
	writer writer
}

// deleteIfOurs is given nil for an object that is gone.
func (s *Set) deleteIfOurs(ctx context.Context, a address, obj client.Object, us writer) error {
	if obj == nil || obj.GetDeletionTimestamp() != nil {
		return nil
	}
	if r := recordOf(obj, a); !s.owner.owns(obj, r) || r.Owner != s.owner.id || r.writer != us {
		return nil
	}
	// The version guards one that was released since the list. By default, a Job leaves its Pods behind.
	return client.IgnoreNotFound(s.client.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground),
		client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}))
}
