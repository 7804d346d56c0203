package informer

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/vane/vane/internal/cache/store"
)

// floorLifetime is for how long one consistent list serves the names that start after it.
const floorLifetime = time.Second

// floor is a version that the first list of a name may ask for, in place of a consistent read.
//
// The server holds a consistent read until etcd reports its progress, for which it asks only
// every 100 ms. So a worker could start only ten names a second. Instead one name makes such a
// read, and those that start in the next second accept any state that is no older than the floor.
//
// The floor is that read's version, or a later one that the program knows of by now: that of an own
// write, of a drop from a selection, or of a sibling's event. If the version isn't known, as for a
// delete or a hand-over, the floor ends, and the next name makes a consistent read.
type floor struct {
	began   time.Time
	version atomic.Uint64
	listed  atomic.Bool // version includes a consistent list that began after the floor
}

// currentFloor begins a new floor if there is none, or only an old one.
func (inf *Informer) currentFloor() *floor {
	f := inf.floor.Load()
	if f == nil || time.Since(f.began) > floorLifetime {
		f = &floor{began: time.Now()}
		inf.floor.Store(f)
	}
	return f
}

// raiseFloor makes every name that starts from now on show a version, or given NoVersion, the
// server's present state. It is called before the names that have started are told.
func (inf *Informer) raiseFloor(version store.Version) {
	switch f := inf.floor.Load(); {
	case f == nil:
	case version.Ordered():
		f.raise(version)
	default:
		inf.floor.CompareAndSwap(f, nil)
	}
}

func (f *floor) raise(version store.Version) {
	for old := f.version.Load(); old < uint64(version) && !f.version.CompareAndSwap(old, uint64(version)); {
		old = f.version.Load()
	}
}

// firstListing is the first list of a name.
type firstListing struct {
	listing
	floor        *floor
	notOlderThan string
}

// withFloor must be called after the listing has begun. The store forgets the writes from before
// then, so the floor has to include them.
func (l listing) withFloor() firstListing {
	first := firstListing{listing: l, floor: l.partition.inf.currentFloor()}
	if first.floor.listed.Load() {
		first.notOlderThan = strconv.FormatUint(first.floor.version.Load(), 10)
	}
	return first
}

func (l firstListing) NotOlderThan() string { return l.notOlderThan }

// Commit trusts an absence only if the list was consistent, since someone may have just created
// the object. Otherwise the read asks again. An absence also sets no floor: where most names
// don't exist, each would then cost two requests.
func (l firstListing) Commit(version string) {
	p, parsed := l.partition, store.ParseVersion(version)
	switch consistent := l.notOlderThan == ""; {
	case l.Len() == 0 && !consistent:
		p.require(store.Scope(p.named.key), store.NoVersion)
	case l.Len() > 0 && consistent && parsed.Ordered():
		l.floor.raise(parsed)
		l.floor.listed.Store(true)
	}
	l.listing.Commit(version)
}
