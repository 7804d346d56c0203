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
// every 100 ms. So a worker could start ten names a second. Instead one name makes such a read,
// and those that follow ask for a state that is no older than that read, nor than any write or event
// that the informer has been told of since. One of unknown version ends the floor.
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

// withFloor is called when the listing has begun, since that takes all earlier writes to be in the list.
func (l listing) withFloor() firstListing {
	first := firstListing{listing: l, floor: l.partition.inf.currentFloor()}
	if first.floor.listed.Load() {
		first.notOlderThan = strconv.FormatUint(first.floor.version.Load(), 10)
	}
	return first
}

func (l firstListing) NotOlderThan() string { return l.notOlderThan }

// Commit takes an object's absence only from a consistent read, since someone may have just
// created it. A floor would double the requests for names that don't exist, so those make none.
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
