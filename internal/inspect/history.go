package inspect

import (
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/inspect/api"
	"github.com/vane/vane/internal/shrink"
)

type limits struct {
	entries, bytes int
	// perSubject keeps a busy key from pushing out the history of all others.
	perSubject int
}

var defaultLimits = limits{entries: 50_000, bytes: 32_000_000, perSubject: 50}

// history holds the newest entries that fit its limits. It is safe for concurrent use.
type history struct {
	limits limits

	mu             sync.Mutex
	subjects       shrink.Map[subjectID, *subject] // each has at least one entry
	oldest, newest *entry
	entries, bytes int
	added          uint64
}

// subjectID names the reconciles of one key or, if it has a watch, the events of
// one object that this watch filtered out.
type subjectID struct {
	origin *origin
	watch  *watchID
	key    types.NamespacedName
}

type subject struct {
	subjectID
	oldest, newest *entry
	entries        int
}

// links are an entry's place in the history, whose mutex guards them.
type links struct {
	earlier, later *entry
	nextOfSubject  *entry
}

// subjectSize is that of a subject and its place in the map, without the key's text.
const subjectSize = 256

func (s *subject) size() int { return subjectSize + len(s.key.Namespace) + len(s.key.Name) }

// cloneKey lets go of the record or object that the key's strings are part of.
func cloneKey(key types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: strings.Clone(key.Namespace), Name: strings.Clone(key.Name)}
}

func (h *history) add(id subjectID, e *entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.subjects.Get(id)
	if s == nil {
		id.key = cloneKey(id.key)
		s = &subject{subjectID: id, oldest: e}
		h.subjects.Set(id, s)
		h.bytes += s.size()
	} else {
		s.newest.nextOfSubject = e
	}
	s.newest = e
	s.entries++

	h.added++
	e.subject, e.number, e.earlier = s, h.added, h.newest
	if h.newest == nil {
		h.oldest = e
	} else {
		h.newest.later = e
	}
	h.newest = e
	h.entries++
	h.bytes += e.size

	if s.entries > h.limits.perSubject {
		h.dropOldestOf(s)
	}
	for h.entries > h.limits.entries || h.bytes > h.limits.bytes {
		h.dropOldestOf(h.oldest.subject)
	}
}

func (h *history) dropOldestOf(s *subject) {
	e := s.oldest
	s.oldest = e.nextOfSubject
	if s.entries--; s.entries == 0 {
		h.subjects.Delete(s.subjectID)
		h.bytes -= s.size()
	}
	if e.earlier == nil {
		h.oldest = e.later
	} else {
		e.earlier.later = e.later
	}
	if e.later == nil {
		h.newest = e.earlier
	} else {
		e.later.earlier = e.earlier
	}
	e.links = links{}
	h.entries--
	h.bytes -= e.size
}

// snapshot returns all entries, newest first, to be searched without the lock.
func (h *history) snapshot() []*entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]*entry, 0, h.entries)
	for e := h.newest; e != nil; e = e.earlier {
		all = append(all, e)
	}
	return all
}

func (h *history) usage() api.History {
	h.mu.Lock()
	defer h.mu.Unlock()
	var oldest time.Time
	if h.oldest != nil {
		oldest = h.oldest.at
	}
	return api.History{Entries: h.entries, MaxEntries: h.limits.entries, Bytes: h.bytes, MaxBytes: h.limits.bytes, Oldest: oldest}
}
