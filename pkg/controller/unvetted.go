package controller

import (
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/ledger"
	"github.com/vane/vane/internal/control/schedule"
)

// unvetted knows the keys that are queued only because the events of objects that don't
// decode have skipped the predicates. Once those objects are mended or gone, such a key
// doesn't run: the event that says so goes through the predicates, and decides.
//
// Any other cause, before or after, makes a key an ordinary one.
type unvetted[request comparable] struct {
	mu   sync.Mutex // also held while a cause enters the ledger
	keys map[request]*unvettedKey
}

type unvettedKey struct {
	objects map[objectID]change.Stored
	own     bool // it is the key of one of the objects, not one that they map to
	running bool
}

type objectID struct {
	kind schema.GroupVersionKind
	key  types.NamespacedName
}

// note puts kept, which is what the ledger is to have of cause, into causes.
func (u *unvetted[request]) note(causes *ledger.Ledger[request], key request, cause, kept schedule.Cause) {
	u.mu.Lock()
	defer u.mu.Unlock()
	k, e := u.keys[key], cause.Change
	bad, stored := e.New.(change.Stored)
	switch {
	case e.Vetting != change.Vetted && stored && (k != nil || !causes.Has(key)):
		if k == nil {
			k = &unvettedKey{objects: map[objectID]change.Stored{}}
		}
		if u.keys == nil {
			u.keys = map[request]*unvettedKey{}
		}
		u.keys[key], k.objects[objectID{e.Kind, bad.Key()}] = k, bad.Undecoded()
		k.own = k.own || e.Vetting == change.UnvettedForItself
	case k != nil && k.running && cause.Source == nil && (cause.Trigger == schedule.Retry || cause.Trigger == schedule.Timer):
		// The run asks for another, on which finish decides.
	default:
		delete(u.keys, key)
	}
	causes.Note(key, kept)
}

// begin reports whether a key that a worker has taken is to run. If not, its causes are dropped.
func (u *unvetted[request]) begin(causes *ledger.Ledger[request], key request) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	k := u.keys[key]
	if k == nil {
		return true
	}
	for id, obj := range k.objects {
		if k.running = obj.StillUndecodable(); k.running {
			return true
		}
		delete(k.objects, id)
	}
	delete(u.keys, key)
	causes.Drop(key)
	return false
}

// finish is called when a run has ended, and has asked for its retry. An owner or a mapped
// key has work of its own: its retry stands, unless it did nothing but fail on such an object.
func (u *unvetted[request]) finish(causes *ledger.Ledger[request], key request, err error, wrote bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	k := u.keys[key]
	if k == nil || !k.running {
		return
	}
	k.running = false
	_, undecodable := errors.AsType[*informer.UndecodableError](err)
	if !causes.Has(key) || !k.own && (wrote || !undecodable) {
		delete(u.keys, key)
	}
}

// forget is for a key that leaves the queue without a run.
func (u *unvetted[request]) forget(key request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.keys, key)
}
