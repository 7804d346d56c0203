package inspector

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

type limits struct {
	entries, bytes int
	// perSubject keeps a busy key from pushing out the history of all others.
	perSubject int
}

var defaultLimits = limits{entries: 50_000, bytes: 32_000_000, perSubject: 50}

// history holds the newest entries that fit its limits. It has no index, whose upkeep
// would cost every reconcile more than all the rest. It is safe for concurrent use.
type history struct {
	limits limits

	mu    sync.Mutex
	items []item // oldest first
	bytes int
	added uint64
	full  bool // entries have been dropped for their age
}

// item repeats what makeRoom needs of an entry, so that it needn't follow 50,000 pointers.
type item struct {
	entry   *entry
	subject uint64 // a hash
	size    int
}

// subject is what an entry is about: a controller's key or, if source is set, an object
// whose event that source filtered out.
type subject struct {
	controller *controllerRef
	source     *sourceID
	key        schedule.Name
}

var seed = maphash.MakeSeed()

// cloneKey lets go of the record or object that the key's strings are part of.
func cloneKey(key schedule.Name) schedule.Name {
	key.Namespace, key.Name = strings.Clone(key.Namespace), strings.Clone(key.Name)
	return key
}

func (h *history) add(e *entry) {
	added := item{e, maphash.Comparable(seed, e.subject), e.size}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.added++
	e.number = h.added
	h.items, h.bytes = append(h.items, added), h.bytes+added.size
	if len(h.items) > h.limits.entries || h.bytes > h.limits.bytes {
		h.makeRoom()
	}
}

// makeRoom frees an eighth of the history: first what subjects have beyond their
// share, and then the oldest entries.
func (h *history) makeRoom() {
	// Few subjects are busy, and a rough count spares the others the exact one.
	var rough [4096]uint16
	for _, s := range h.items {
		if n := &rough[s.subject%uint64(len(rough))]; int(*n) <= h.limits.perSubject {
			*n++
		}
	}
	exact := map[uint64]int{}
	maxEntries, maxBytes := h.limits.entries-h.limits.entries/8, h.limits.bytes-h.limits.bytes/8

	// The items that stay gather at the end, from first on.
	first, bytes := len(h.items), 0
	for _, s := range slices.Backward(h.items) {
		if int(rough[s.subject%uint64(len(rough))]) > h.limits.perSubject {
			if exact[s.subject]++; exact[s.subject] > h.limits.perSubject {
				continue
			}
		}
		if len(h.items)-first == maxEntries || bytes+s.size > maxBytes {
			h.full = true
			break
		}
		first, bytes = first-1, bytes+s.size
		h.items[first] = s
	}
	h.items, h.bytes = slices.Delete(h.items, 0, first), bytes
}

// remove drops the entries of some subjects.
func (h *history) remove(unwanted func(*subject) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.items = slices.DeleteFunc(h.items, func(s item) bool { return unwanted(&s.entry.subject) })
	h.bytes = 0
	for _, s := range h.items {
		h.bytes += s.size
	}
}

// snapshot returns all entries, newest first, to be searched without the lock.
func (h *history) snapshot() []*entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]*entry, 0, len(h.items))
	for _, s := range slices.Backward(h.items) {
		all = append(all, s.entry)
	}
	return all
}

func (h *history) usage() api.History {
	h.mu.Lock()
	defer h.mu.Unlock()
	var oldest time.Time
	if len(h.items) > 0 {
		oldest = h.items[0].entry.at
	}
	return api.History{Entries: len(h.items), MaxEntries: h.limits.entries, Bytes: h.bytes, MaxBytes: h.limits.bytes, Oldest: oldest, Full: h.full}
}
