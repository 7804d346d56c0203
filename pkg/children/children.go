// Package children keeps the objects that an owner should have in the state that a reconciler wants:
//
//	set := children.For(c, db, &appsv1.StatefulSet{}, &corev1.Service{}, &corev1.Secret{})
//	err := set.Apply(ctx, statefulSet, service)
//	err = set.CreateOnce(ctx, password)
//	err = set.Prune(ctx)
//
// A child that is as it should be costs no request, also after a restart. Its change or
// deletion wakes the key that named it, with no call of Owns or TrackReads.
//
// A child has labels, which select it, and an annotation, which says whose it is. It also
// has a controller reference, if Kubernetes allows one. A child that is in another namespace
// than its owner, or cluster-scoped while the owner is not, can't have one, and outlives its
// owner unless a finalizer of the owner calls [Set.Prune].
package children

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
)

// ErrNotOwned is wrapped by the error for an object that has a child's name, but belongs to
// another owner, to another controller or to no one. That object is left as it is.
var ErrNotOwned = errors.New("it exists, and is not a child of this owner and controller")

// Set is the children that one run of a reconciler names for one owner. Make a new one
// in each run. It is safe for concurrent use.
type Set struct {
	client client.Client
	owner  owner
	kinds  []kind
	misuse error // of For

	mu     sync.Mutex
	named  map[address]string // with the child's fingerprint
	failed bool
}

// kind is one that was given to For.
type kind struct {
	schema.GroupVersionKind
	example client.Object
}

// address is the same for all versions of an object.
type address struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

func (a address) String() string {
	if a.key.Namespace == "" {
		return a.kind.String() + " " + a.key.Name
	}
	return a.kind.String() + " " + a.key.Namespace + "/" + a.key.Name
}

// For returns an empty set. owner is an object that was read from the cluster, and kinds has an
// empty object of each kind of which it may have children, now or from an earlier run.
// A mistake in these is the error of each call of the set.
//
// The field manager is c's FieldOwner, or else the name of the controller that runs the
// reconcile. Outside a controller, that name is the owner's kind in lower case.
// With the fake client, a cluster-scoped custom resource as a child needs WithRESTMapper.
func For(c client.Client, owner client.Object, kinds ...client.Object) *Set {
	s := &Set{client: c, named: map[address]string{}, kinds: make([]kind, 0, len(kinds))}
	if err := s.declare(owner, kinds); err != nil {
		s.misuse = fmt.Errorf("children.For: %w", err)
	}
	return s
}

func (s *Set) declare(owner client.Object, examples []client.Object) (err error) {
	if nilable.IsNil(s.client) {
		return errors.New("the client is nil")
	}
	if s.owner, err = newOwner(s.client, owner); err != nil {
		return err
	}
	if len(examples) == 0 {
		return errors.New("it needs the kinds of the children, after the owner")
	}
	for _, example := range examples {
		gvk, err := s.kindOf(example)
		if err != nil {
			return err
		}
		if !s.declares(gvk) {
			s.kinds = append(s.kinds, kind{gvk, example})
		}
	}
	return nil
}

func (s *Set) kindOf(obj client.Object) (schema.GroupVersionKind, error) {
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial || nilable.IsNil(obj) {
		return schema.GroupVersionKind{}, fmt.Errorf("a child must be a typed or unstructured object that is not nil, but got %T", obj)
	}
	return s.client.GroupVersionKindFor(obj)
}

func (s *Set) declares(gvk schema.GroupVersionKind) bool {
	return slices.ContainsFunc(s.kinds, func(k kind) bool { return k.GroupVersionKind == gvk })
}

// Apply makes each object exist with the fields that it sets, and then replaces it with what
// the server has. It goes in order, and stops at the first error. An object without a namespace
// gets the owner's.
//
// It uses server-side apply. A field that someone has changed is set back, and one that the last
// Apply set and this one doesn't is removed. Others' fields stay. A field of a Go type is set if
// it is in the object's JSON, and is neither null nor an optional struct with nothing in it.
//
// Build the objects anew for each call: one that was read or filled is refused, since it
// has the fields of the server and of others. So is a second, different form of one child.
//
// While the garbage collector deletes or releases the owner's children, as it does for a foreground
// or orphaning deletion, Apply writes nothing, and fills only the objects that exist.
//
// A field that is no longer set stays if someone has cleared managedFields since the last Apply.
func (s *Set) Apply(ctx context.Context, objs ...client.Object) error {
	return s.each(ctx, objs, always)
}

// CreateOnce is Apply for objects that are never rewritten, such as a generated password.
// One that exists is left as it is, and fills its argument. One that was deleted is made again.
func (s *Set) CreateOnce(ctx context.Context, objs ...client.Object) error {
	return s.each(ctx, objs, once)
}

func (s *Set) each(ctx context.Context, objs []client.Object, how strategy) error {
	done := false // also after a panic
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failed = s.failed || !done
	}()
	if s.misuse != nil {
		return s.misuse
	}
	for _, obj := range objs {
		if err := s.put(ctx, obj, how); err != nil {
			return err
		}
	}
	done = true
	return nil
}

func (s *Set) put(ctx context.Context, obj client.Object, how strategy) error {
	trees := jsontree.NewBuilder()
	defer trees.Release()
	c, err := s.newChild(ctx, trees, obj, how)
	if err != nil {
		return fmt.Errorf("%s a child of %s: %w", how.verb, s.owner.address, err)
	}
	stored, err := c.put(ctx, how)
	if err != nil {
		return fmt.Errorf("%s %s: %w", how.verb, c.address, err)
	}
	if stored != nil {
		// Decoding into obj would change the maps that it shares with others, as labels often are.
		reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(stored).Elem())
	}
	return nil
}

// name spares c from Prune. After a failure, a program may try another form of the same child.
func (s *Set) name(c *child) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, again := s.named[c.address]; again && earlier != c.fingerprint && !s.failed {
		return errors.New("this set has named it before in another form, and the two would replace each other in every run: " +
			"give each child a name of its own, and make a new set in each run")
	}
	s.named[c.address] = c.fingerprint
	return nil
}

// controller returns the name of the controller that ctx belongs to.
func (s *Set) controller(ctx context.Context) string {
	if run := hooks.RunFrom(ctx); run != nil && run.Worker != nil {
		return run.Worker.ControllerName()
	}
	return strings.ToLower(s.owner.kind.Kind)
}

// blank returns an empty object of example's Go type and of that kind.
func blank(example client.Object, kind schema.GroupVersionKind) client.Object {
	obj := reflect.New(reflect.TypeOf(example).Elem()).Interface().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj
}
