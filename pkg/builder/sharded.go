package builder

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/embedded"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/manager"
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

// host returns the manager to which the controller is added.
func (b *TypedBuilder[request]) host(name string) (manager.Manager, error) {
	if !b.sharded {
		return b.mgr, nil
	}
	if ptr.Deref(b.options.NeedLeaderElection, false) {
		return nil, errors.New("a Sharded controller runs on every replica, but its options set NeedLeaderElection")
	}
	if err := sharding.CheckKeyType(reflect.TypeFor[request]()); err != nil {
		return nil, fmt.Errorf("the key type %s can't be Sharded: %w", reflect.TypeFor[request](), err)
	}
	host, ok := embedded.Find[sharding.Host](b.mgr)
	if !ok {
		return nil, fmt.Errorf("a Sharded controller needs a manager from manager.New, or one that embeds it, not %T", b.mgr)
	}
	return addSharded{Manager: b.mgr, host: host, name: name}, nil
}

type addSharded struct {
	manager.Manager
	host sharding.Host
	name string
}

func (m addSharded) Add(r manager.Runnable) error {
	return m.host.AddSharded(m.name, r.(sharding.Controller).StartSharded)
}
