package informer

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/shrink"
)

// This file starts and ends the watches of single names. Each is a partition that belongs to a
// ByName partition, its parent, and not to the informer's set. So it costs the same however many
// there are, and Lists, indexes, handlers, the informer's sync and hand-over notes know nothing of it.

const (
	// The names of one informer make this many new attempts a second, after their watches have
	// broken. Otherwise a server that comes back would get thousands of connections at once.
	nameRetries, nameRetryBurst = 250, 50
	// nameReportPause is the least time between two reports of a name's failure. Reads get them all.
	nameReportPause = 10 * time.Second
)

// nameSet is the names that are watched for one parent.
type nameSet struct {
	mu    sync.RWMutex
	byKey shrink.Map[types.NamespacedName, *Partition] // changes under the informer's mu too

	doubts atomic.Uint64 // counts the calls of doubtNames
}

// named is what only the partition of a single name has.
type named struct {
	parent *Partition
	key    types.NamespacedName
	began  store.Request // made when it started, so all that it shows is at least that new

	read   atomic.Bool   // since the last upkeep; set under the nameSet's mu
	missed atomic.Bool   // a read has failed, so followers must hear when it can be read
	doubts atomic.Uint64 // the nameSet's count, when its store was last invalidated for that
	told   atomic.Uint64 // the Version that its parent was last told of
}

// get returns the partition of a name, or nil. Like all, it takes a nil set.
func (s *nameSet) get(key types.NamespacedName) *Partition {
	if s == nil {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byKey.Get(key)
}

// use is get for a read, and keeps the watch from ending soon.
func (s *nameSet) use(key types.NamespacedName) *Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	n := s.byKey.Get(key)
	if n != nil {
		n.named.read.Store(true)
	}
	return n
}

func (s *nameSet) all() []*Partition {
	if s == nil {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(s.byKey.Values())
}

func (s *nameSet) add(n *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byKey.Set(n.named.key, n)
}

// removeUnread reports whether it has removed n.
func (s *nameSet) removeUnread(n *Partition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n.named.read.Load() {
		return false
	}
	s.byKey.Delete(n.named.key)
	return true
}

// watchName returns the partition of a name, which it starts if need be.
func (p *Partition) watchName(key types.NamespacedName) (*Partition, error) {
	if n := p.names.use(key); n != nil {
		return n, nil
	}
	inf := p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	if p.hasLeft() {
		return nil, errLeft
	}
	if n := p.names.use(key); n != nil {
		return n, nil
	}
	// A decoded string may keep its whole object alive.
	key = types.NamespacedName{Namespace: strings.Clone(key.Namespace), Name: strings.Clone(key.Name)}
	config := p.PartitionConfig
	config.Selector = Selector{Namespace: key.Namespace, Fields: fields.OneTermEqualSelector(selectors.NameField, key.Name)}
	config.Endpoint, config.ByName, config.BestEffort = *p.endpoint, false, true
	config.Reflector.Retries = inf.nameRetries
	n, err := newPartition(inf, config)
	if err != nil {
		return nil, err
	}
	n.named = &named{parent: p, key: key, began: n.store.Begin(store.Everything)}
	n.named.read.Store(true)
	n.named.doubts.Store(p.names.doubts.Load())
	p.names.add(n)
	// It is told of every write from here on, and its first list has the earlier ones: see floor.
	inf.startPartitions([]*Partition{n})
	return n, nil
}

// doubtNames says that any name may have missed a write, as at a hand-over. The next read of each
// then asks the server, and one that nobody reads costs nothing.
func (p *Partition) doubtNames() {
	if p.names != nil {
		p.inf.raiseFloor(store.NoVersion)
		p.names.doubts.Add(1)
	}
}

// watches returns the partitions that have a watch, with those of single names.
func (inf *Informer) watches() (all []*Partition) {
	for _, p := range inf.Partitions() {
		if !p.unwatched {
			all = append(all, p)
		}
		all = append(all, p.names.all()...)
	}
	return all
}

// watchesOf returns those that may have a key. The caller must not change the slice.
func (inf *Informer) watchesOf(key types.NamespacedName) []*Partition {
	partitions := inf.partitions.Load().mayHold(store.Scope(key))
	if len(partitions) == 0 || !partitions[0].ByName {
		return partitions
	}
	// The name hears of a write first. Otherwise a Get could miss an object that the write has
	// taken out of the parent, and find an older version by name.
	var found []*Partition
	if n := partitions[0].names.get(key); n != nil {
		found = append(found, n)
	}
	if !partitions[0].unwatched {
		found = append(found, partitions[0])
	}
	return found
}

// WatchesName reports whether a Get has started a watch of that one name, which has not ended.
func (inf *Informer) WatchesName(key types.NamespacedName) bool {
	return slices.ContainsFunc(inf.watchesOf(key), func(p *Partition) bool { return p.named != nil })
}

// EndIdleNames ends the watch of each name that has not been read since the last call, unless
// a follower needs it. The informer calls it once a minute.
//
// A follower notes its need before it reads. So either it is heard here, or its read keeps the
// watch, or that read comes after the end and starts another.
func (inf *Informer) EndIdleNames() {
	ended := false
	for _, p := range inf.Partitions() {
		for _, n := range p.names.all() {
			// Reads may be waiting for a first list, and a slow one must not begin again for ever.
			if h := n.health.Load(); !n.named.read.Swap(false) && (h.synced || h.err != nil) {
				ended = n.endUnlessNeeded() || ended
			}
		}
	}
	if ended {
		inf.forgetUndecodable()
	}
}

func (p *Partition) endUnlessNeeded() (ended bool) {
	inf, parent, key := p.inf, p.named.parent, p.named.key
	inf.mu.Lock()
	defer inf.mu.Unlock()
	// If the parent's watch has the object, it also has the object's next event.
	needed := parent.store.GetWatched(key) == nil &&
		slices.ContainsFunc(inf.listeners, func(l *Listener) bool { return l.follower != nil && l.follower.Needs(key) })
	if needed || p.hasLeft() || !parent.names.removeUnread(p) {
		return false
	}
	p.leave()
	return true
}

// reportMissed is called when a name can be read. Its first list sends no event, since the
// reads that wait for it see it anyway. Followers hear of it only if one of those has failed.
func (p *Partition) reportMissed() {
	if p.named.missed.Swap(false) {
		p.inf.mu.Lock()
		defer p.inf.mu.Unlock()
		p.inf.reportSkipped([]types.NamespacedName{p.named.key})
	}
}

// reportNamesReadable is called, with mu held, when a partition has joined or has overcome a
// failure. No event wakes those whose Get by name has failed until now.
func (p *Partition) reportNamesReadable() {
	if p.names != nil {
		p.inf.reportSkipped([]types.NamespacedName{{Namespace: p.Selector.Namespace}})
	}
}
