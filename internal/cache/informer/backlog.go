package informer

import (
	"cmp"
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/store"
)

const (
	// Handlers that are less than this far behind share the decoded objects of an
	// event. Beyond it they decode their own, so that a stuck one holds only records.
	sharingDepth = 128
	// Beyond this many waiting changes, the updates of each object are merged.
	mergingDepth = 4096
	// maxBrief is how many objects may wait there with both their create and their delete.
	maxBrief = 4096
)

// entry is one thing that a handler has yet to hear.
type entry struct {
	store.Change
	objects *objects // nil if not shared

	// reached makes it no change, but the end of a list. The listener closes it.
	reached chan struct{}

	replay          uint32
	initial, resync bool
	wasUndecodable  bool // a read has failed on Old
	merged          bool // it stands for several changes
	brief           bool // it is a delete whose create was waiting in the overflow
	gap             bool // it stands for the objects that are dropped while it waits
}

// backlog is the queue of one handler. However long that is stuck, it holds no more than
// its limits allow, and a few entries for each object that exists or that the handler knows.
type backlog struct {
	wake chan struct{} // holds a token when entries may have become non-empty

	mu      sync.Mutex
	entries fifo[entry] // empty only if overflow is too
	busy    bool        // the handler has not come back for more since it got an entry
	// overflow holds the entries, as *entry, that come after those. They can still be merged.
	overflow list.List
	latest   map[types.NamespacedName]latest

	// These count waiting entries.
	live, resyncs, briefs, gaps int
}

// latest are a key's create and update from the watch that wait in the overflow, with no other
// entry of the key after them. Either may be nil.
type latest struct{ create, update *list.Element }

// push adds an entry. shared, if given, holds its objects for all handlers of view.
func (b *backlog) push(e entry, view *View, shared **objects) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.live >= mergingDepth || b.overflow.Len() > 0 {
		b.pushOverflow(e)
		return
	}
	waiting := b.entries.len
	if shared != nil && waiting < sharingDepth {
		if *shared == nil {
			*shared = newObjects(view, e.Change)
		}
		e.objects = *shared
	}
	b.entries.push(e)
	b.count(e, 1)
	if waiting == 0 {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

func (e entry) isLive() bool { return !e.initial && !e.resync && e.reached == nil }

// key is empty for the end of a list.
func (e entry) key() (key types.NamespacedName) {
	if r := cmp.Or(e.New, e.Old); r != nil {
		key = r.Key()
	}
	return key
}

func (b *backlog) count(e entry, n int) {
	if e.resync {
		b.resyncs += n
	} else if e.isLive() {
		b.live += n
	}
	if e.brief {
		b.briefs += n
	}
	if e.gap {
		b.gaps += n
	}
}

// pushOverflow merges an update into the waiting update of its object.
//
// A delete is queued even if the object's create still waits, since a reader may have seen the
// object. Once maxBrief such deletes wait, further objects that come and go are dropped whole,
// and one entry with gap set stands for them all.
func (b *backlog) pushOverflow(e entry) {
	key := e.key()
	last := b.latest[key]
	switch {
	case !e.isLive() || e.Old == nil:
		last = latest{}
	case e.New != nil && last.update != nil:
		earlier := last.update.Value.(*entry)
		earlier.New, earlier.merged = e.New, true
		return
	case e.New == nil && last.create != nil:
		e.brief, e.gap = true, b.briefs >= maxBrief
		if e.gap && b.gaps > 0 {
			if b.count(b.take(last.create), -1); last.update != nil {
				b.count(b.take(last.update), -1)
			}
			return
		}
	}
	at := b.overflow.PushBack(&e)
	b.count(e, 1)
	switch {
	case !e.isLive() || e.New == nil:
		last = latest{} // no later update may overtake it
	case e.Old == nil:
		last.create = at
	default:
		last.update = at
	}
	b.setLatest(key, last)
}

func (b *backlog) setLatest(key types.NamespacedName, last latest) {
	switch {
	case b.overflow.Len() == 0:
		b.latest = nil
	case last == latest{}:
		delete(b.latest, key)
	case b.latest == nil:
		b.latest = map[types.NamespacedName]latest{key: last}
	default:
		b.latest[key] = last
	}
}

// take removes an entry from the overflow.
func (b *backlog) take(at *list.Element) entry {
	e := *b.overflow.Remove(at).(*entry)
	key := e.key()
	last := b.latest[key]
	switch at {
	case last.create:
		last.create = nil
	case last.update:
		last.update = nil
	}
	b.setLatest(key, last)
	return e
}

func (b *backlog) pop() (e entry, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy = b.entries.len > 0
	if !b.busy {
		return entry{}, false
	}
	e = b.entries.pop()
	b.count(e, -1)
	if b.entries.len == 0 && b.overflow.Len() > 0 {
		b.entries.push(b.take(b.overflow.Front()))
	}
	return e, true
}

// acceptsResync reports whether the last resync is through.
func (b *backlog) acceptsResync() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resyncs == 0
}

// drained reports whether the handler has returned from all entries.
func (b *backlog) drained() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.busy && b.entries.len == 0
}
