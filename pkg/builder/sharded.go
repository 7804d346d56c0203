package builder

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/replica/sharding"
)

// Sharded runs the controller on every replica, and gives each key to one of them at a
// time. Other controllers stay with the leader. The manager needs LeaderElection, whose
// names and timings also serve for the Leases by which the replicas divide the keys.
//
// Every replica runs the sources, predicates and handlers for all events. One that takes
// over keys gives its handlers a create for each cached object again, and reconciles
// those keys. The reconciler must not count on memory that it shares between keys.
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
