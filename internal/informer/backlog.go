package informer

import (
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
)

// entry is one thing that a handler has yet to hear.
type entry struct {
	store.Change
	objects *objects // nil if not shared

	initial, resync bool
	merged          bool // it stands for several changes
	endsInitial     bool // it is no change, but follows the initial list
}

// backlog is the queue of one handler.
type backlog struct {
	wake chan struct{} // holds a token when entries may have become non-empty

	mu      sync.Mutex
	entries []entry // entries[next:] are waiting
	next    int
	dropped int // entries that were before entries[0]
	live    int // waiting entries that came from the watch
	resyncs int // waiting entries that came from a resync
	// latest has, while merging, the place of each key's last entry, counted from the
	// first that was ever pushed.
	latest map[types.NamespacedName]int
}

// push adds an entry. shared, if given, holds its objects for all handlers of view.
func (b *backlog) push(e entry, view *View, shared **objects) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.isLive() && (b.live >= mergingDepth || b.latest != nil) && b.merge(e) {
		return
	}
	if e.initial && e.New != nil {
		// Its namespace has joined again, and later updates must not overtake it.
		delete(b.latest, e.New.Key())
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

func (b *backlog) count(e entry, n int) {
	if e.resync {
		b.resyncs += n
	} else if e.isLive() {
		b.live += n
	}
}

// merge folds an update into the waiting create or update of its object, or notes
// where the entry will stand. Deletes always stand, since a reader may have seen the
// object even if the handler hasn't.
func (b *backlog) merge(e entry) bool {
	if b.latest == nil {
		b.latest = map[types.NamespacedName]int{}
	}
	if e.New == nil {
		delete(b.latest, e.Old.Key())
		return false
	}
	key := e.New.Key()
	if at, ok := b.latest[key]; ok && e.Old != nil && at-b.dropped >= b.next {
		earlier := &b.entries[at-b.dropped]
		earlier.New, earlier.objects, earlier.merged = e.New, nil, true
		return true
	}
	b.latest[key] = b.dropped + len(b.entries)
	return false
}

func (b *backlog) pop() (e entry, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == len(b.entries) {
		return entry{}, false
	}
	e, b.entries[b.next] = b.entries[b.next], entry{}
	b.next++
	if b.count(e, -1); b.live == 0 {
		b.latest = nil
	}
	if b.next == len(b.entries) || b.next > mergingDepth && b.next > len(b.entries)/2 {
		waiting := b.entries[b.next:]
		if cap(b.entries) > sharingDepth {
			b.entries = nil
		}
		b.entries, b.dropped, b.next = append(b.entries[:0], waiting...), b.dropped+b.next, 0
	}
	return e, true
}

// acceptsResync reports whether a resync may be queued: the last one is through, and no
// update could be merged into an entry ahead of it.
func (b *backlog) acceptsResync() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resyncs == 0 && b.latest == nil
}
