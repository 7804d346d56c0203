package informer

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/store"
)

// UndecodableError says that an object exists, but doesn't fit the Go type that reads it.
type UndecodableError struct {
	Kind schema.GroupVersionKind
	Key  types.NamespacedName
	// Cause names the field. It is not unwrapped: a transform's NotFound must not
	// make the object look deleted.
	Cause error
}

func (e *UndecodableError) Error() string {
	name := e.Key.Name
	if e.Key.Namespace != "" {
		name = e.Key.String()
	}
	return fmt.Sprintf("%s %s can't be decoded: %v", e.Kind.Kind, name, e.Cause)
}

// undecodableSet remembers the last version of each object that was reported.
type undecodableSet struct {
	size     atomic.Int64 // lets events pass without the lock
	mu       sync.Mutex
	versions map[types.NamespacedName]store.Version
}

func (v *View) reportUndecodable(r *store.Record, cause error) error {
	err := &UndecodableError{Kind: v.Kind(), Key: r.Key(), Cause: cause}
	// A version that is no longer current is still decoded for events, but reporting
	// it would repeat the message, and remembering it would leak.
	if s := v.shardFor(err.Key.Namespace); s != nil {
		v.undecodable.note(r, s.store, func() {
			v.log.Load().Error(err, "An object doesn't fit its Go type; reads of it fail until it is corrected",
				"namespace", err.Key.Namespace, "name", err.Key.Name, "resourceVersion", resourceVersion(r))
			v.opts.OnUndecodable()
		})
	}
	return err
}

// note calls report unless r is known or outdated.
func (u *undecodableSet) note(r *store.Record, in *store.Store, report func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if known, ok := u.versions[r.Key()]; ok && known == r.Version() || in.Superseded(r) {
		return
	}
	if u.versions == nil {
		u.versions = map[types.NamespacedName]store.Version{}
	}
	u.versions[r.Key()] = r.Version()
	u.size.Store(int64(len(u.versions)))
	report()
}

// forget drops an object that has changed or gone since it was reported.
func (u *undecodableSet) forget(c store.Change) {
	if c.Old == nil || u.len() == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if key := c.Old.Key(); c.New == nil || u.versions[key] != c.New.Version() {
		delete(u.versions, key)
		u.size.Store(int64(len(u.versions)))
	}
}

// forgetLeft drops the objects of namespaces that have no shard in set.
func (u *undecodableSet) forgetLeft(set *shardSet) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.versions, func(key types.NamespacedName, _ store.Version) bool { return set.find(key.Namespace) == nil })
	u.size.Store(int64(len(u.versions)))
}

func (u *undecodableSet) len() int { return int(u.size.Load()) }
