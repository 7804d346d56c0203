package informer

import (
	"cmp"
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/store"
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

	initial, resync bool
	endsInitial     bool // it is no change, but follows the initial list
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
	entries []entry // entries[next:] are waiting, and are empty only if overflow is too
	next    int
	// overflow holds the entries, as *entry, that come after those. They can still be merged.
	overflow list.List
	// latest has each key's last entry in overflow, if that is a create or update from the watch.
	latest map[types.NamespacedName]*list.Element

	// These count waiting entries.
	live, resyncs, briefs, gaps int
}

// push adds an entry. shared, if given, holds its objects for all handlers of view.
func (b *backlog) push(e entry, view *View, shared **objects) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.live >= mergingDepth || b.overflow.Len() > 0 {
		b.pushOverflow(e)
		return
	}
	waiting := len(b.entries) - b.next
	if shared != nil && waiting < sharingDepth {
		if *shared == nil {
			*shared = newObjects(view, e.Change)
		}
		e.objects = *shared
	}
	b.entries = append(b.entries, e)
	b.count(e, 1)
	if waiting == 0 {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

func (e entry) isLive() bool { return !e.initial && !e.resync && !e.endsInitial }

// key is empty for the end of the initial list.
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

// pushOverflow folds an update into the waiting create or update of its object. A delete
// stands, since a reader may have seen the object even if the handler hasn't. Past
// maxBrief it takes its waiting create away instead, and one entry tells of them all.
func (b *backlog) pushOverflow(e entry) {
	key := e.key()
	if at := b.latest[key]; at != nil && e.isLive() && e.Old != nil {
		earlier := at.Value.(*entry)
		if e.New != nil {
			earlier.New, earlier.merged = e.New, true
			return
		}
		e.brief = earlier.Old == nil
		e.gap = e.brief && b.briefs >= maxBrief
		if e.gap && b.gaps > 0 {
			b.take(at)
			b.count(*earlier, -1)
			return
		}
	}
	at := b.overflow.PushBack(&e)
	b.count(e, 1)
	if !e.isLive() || e.New == nil {
		delete(b.latest, key) // no later update may overtake it
		return
	}
	if b.latest == nil {
		b.latest = map[types.NamespacedName]*list.Element{}
	}
	b.latest[key] = at
}

// take removes an entry from the overflow.
func (b *backlog) take(at *list.Element) entry {
	e := *b.overflow.Remove(at).(*entry)
	if b.overflow.Len() == 0 {
		b.latest = nil
	} else if key := e.key(); b.latest[key] == at {
		delete(b.latest, key)
	}
	return e
}

func (b *backlog) pop() (e entry, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == len(b.entries) {
		return entry{}, false
	}
	e, b.entries[b.next] = b.entries[b.next], entry{}
	b.next++
	b.count(e, -1)
	if b.next == len(b.entries) || b.next > mergingDepth && b.next > len(b.entries)/2 {
		waiting := b.entries[b.next:]
		if cap(b.entries) > sharingDepth {
			b.entries = nil
		}
		b.entries, b.next = append(b.entries[:0], waiting...), 0
	}
	if len(b.entries) == 0 && b.overflow.Len() > 0 {
		b.entries = append(b.entries, b.take(b.overflow.Front()))
	}
	return e, true
}

// acceptsResync reports whether the last resync is through.
func (b *backlog) acceptsResync() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resyncs == 0
}
