package builder

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/internal/replica/sharding"
)

// Sharded runs the controller on every replica, and gives each key to one of them at a
// time. Other controllers stay with the leader. The manager needs LeaderElection, whose
// names and timings also serve for the Leases by which the replicas divide the keys.
//
// Every replica runs the sources, predicates and handlers for all events. One that takes
// over keys gives its handlers a create for each cached object again, and reconciles
// those keys. The reconciler must not count on memory that it shares between keys.
// Such a create may come after a later event of its object. A reconcile's context ends when it
// returns, so work that outlives it is not tied to the key's replica.
//
// With the manager's ShardByNamespace, a key goes with the namespace in its Namespace field, or
// by its Name if that is empty. A replica then caches, and its handlers get, only its own namespaces.
// If the kind given to For is cluster-scoped, and not Namespace, the watched kinds stay whole.
// If one replica stops the controller, the keys in that replica's namespaces wait.
//
// In a rollout that adds or removes this call, or renames the controller, a key is never
// on two replicas: sharded replicas keep the election among themselves until the last has gone.
func (b *TypedBuilder[request]) Sharded() *TypedBuilder[request] {
	b.sharded = true
	return b
}

func (b *TypedBuilder[request]) checkSharded() error {
	if ptr.Deref(b.options.NeedLeaderElection, false) {
		return errors.New("a Sharded controller runs on every replica, but its options set NeedLeaderElection")
	}
	if err := sharding.CheckKeyType(reflect.TypeFor[request]()); err != nil {
		return fmt.Errorf("the key type %s can't be Sharded: %w", reflect.TypeFor[request](), err)
	}
	return nil
}

// keyScope goes by the kind given to For. Where the manager's cluster may lack that for good, it
// doesn't wait, and takes the answer with which no event is missed.
func (b *TypedBuilder[request]) keyScope() replica.KeyScope {
	if len(b.primary) == 0 {
		return func() (bool, error) { return true, nil }
	}
	kind, _ := b.kindOf(b.primary[0].object) // checkWatches has had its error
	mgr, mayBeAbsent := b.mgr, b.primary[0].optional || b.inFleet != nil
	return func() (bool, error) {
		if kind.GroupKind() == (schema.GroupKind{Kind: "Namespace"}) {
			return true, nil
		}
		mapping, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if mayBeAbsent && meta.IsNoMatchError(err) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("finding out whether %s is namespaced: %w", kind.GroupKind(), err)
		}
		return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
	}
}
