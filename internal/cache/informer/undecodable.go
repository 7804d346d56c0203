package informer

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/store"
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
	return fmt.Sprintf("%s %s can't be decoded: %v", e.Kind.Kind, toolscache.NamespacedNameAsObjectName(e.Key), e.Cause)
}

// undecodableSet remembers the objects that were reported, each by its last record that failed.
type undecodableSet struct {
	size    atomic.Int64 // lets events pass without the lock
	mu      sync.Mutex
	records map[types.NamespacedName]*store.Record
}

func (v *View) reportUndecodable(r *store.Record, cause error) error {
	err := &UndecodableError{Kind: v.Kind(), Key: r.Key(), Cause: cause}
	// A version that is no longer current is still decoded for events, but reporting
	// it would repeat the message, and remembering it would leak.
	if p := v.lookup(err.Key).partition; p != nil && p.holds(err.Key.Namespace) {
		v.undecodable.note(r, p.store, func() {
			v.log.Load().Error(err, "An object doesn't fit its Go type; reads of it fail until it is corrected",
				"namespace", err.Key.Namespace, "name", err.Key.Name, "resourceVersion", resourceVersion(r))
			v.opts.OnUndecodable()
		})
	}
	return err
}

// note calls report unless r's version is known or outdated.
func (u *undecodableSet) note(r *store.Record, in *store.Store, report func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.has(r) {
		u.records[r.Key()] = r
		return
	}
	if in.Superseded(r) {
		return
	}
	if u.records == nil {
		u.records = map[types.NamespacedName]*store.Record{}
	}
	u.records[r.Key()] = r
	u.size.Store(int64(len(u.records)))
	report()
}

// has reports whether r's version was reported. The caller holds mu.
func (u *undecodableSet) has(r *store.Record) bool {
	known := u.records[r.Key()]
	return known != nil && known.Version() == r.Version()
}

// undecodableKeys returns the reported objects that still don't fit. A relist can mend
// one without a new version, since the server defaults and converts as it reads.
func (v *View) undecodableKeys() (keys []types.NamespacedName) {
	u := &v.undecodable
	u.mu.Lock()
	failed := slices.Collect(maps.Values(u.records))
	u.mu.Unlock()
	mended := map[*store.Record]bool{}
	for _, r := range failed {
		if v.mended(r) {
			mended[r] = true
		} else {
			keys = append(keys, r.Key())
		}
	}
	u.drop(func(r *store.Record) bool { return mended[r] })
	return keys
}

// mended reports whether the store has the version of failed in a form that can be decoded.
func (v *View) mended(failed *store.Record) bool {
	current := v.lookup(failed.Key()).Record
	if current == nil || current == failed || current.Version() != failed.Version() {
		return false
	}
	_, err := v.Decode(current)
	return err == nil
}

// forget drops an object that has changed or gone since it was reported, and says whether it had been.
func (u *undecodableSet) forget(c store.Change) (reported bool) {
	if c.Old == nil || u.size.Load() == 0 {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	reported = u.has(c.Old)
	if c.New == nil || !u.has(c.New) {
		delete(u.records, c.Old.Key())
		u.size.Store(int64(len(u.records)))
	}
	return reported
}

// forgetUndecodable drops the objects that have gone with their partitions.
func (inf *Informer) forgetUndecodable() {
	for _, v := range inf.currentViews() {
		v.undecodable.drop(func(r *store.Record) bool { return inf.lookup(r.Key()).Record == nil })
	}
}

func (u *undecodableSet) drop(obsolete func(*store.Record) bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.records, func(_ types.NamespacedName, r *store.Record) bool { return obsolete(r) })
	u.size.Store(int64(len(u.records)))
}
