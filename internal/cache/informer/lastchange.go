package informer

import (
	"context"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/cache/store"
)

const (
	// watchGrace is the time in which a watch that has something to deliver usually does.
	watchGrace = 50 * time.Millisecond
	// The server sends a bookmark two seconds before a watch's timeout, by a timer that ticks about
	// once a second. So this is the shortest watch that gets one, after a second on average.
	shortWatchSeconds = 3
	lastChangeTimeout = (shortWatchSeconds + 1) * time.Second
)

// LastChange returns a version at which the partition has the same objects as at the given one or,
// given zero, as now, and which its watch is sure to reach. If the server can't tell, it returns the
// given one.
//
// The version of a list, and the server's present one, count the changes of all kinds, and a
// quiet watch gets there only with the next minute's bookmark. So a second, short watch begins where
// ours is, and says what lies between. Here it returns 17, and without that update, 12:
//
//	ours is at 12    the server is at 40    the short watch brings an update at 17, and a bookmark at 41
func (p *Partition) LastChange(ctx context.Context, version uint64) uint64 {
	if p.unwatched || p.inf.Split() || !p.holds("") { // Reach has nothing to do, or a list is due anyway.
		return version
	}
	target := store.Version(version)
	if h := p.health.Load(); !h.synced || h.err != nil || !p.Reflector.Bookmarks || !p.store.Delivered().Ordered() {
		return version
	}
	if target.Ordered() && pollUntil(ctx, time.Now().Add(watchGrace), func() bool { return p.store.Shows(target) }) {
		return version
	}
	ctx, cancel := context.WithTimeout(ctx, lastChangeTimeout)
	defer cancel()
	from := p.store.Delivered()
	// This consistent read also brings the server's watch cache, and so its bookmarks, up to date.
	text, err := p.Endpoint.Head(ctx)
	head := store.ParseVersion(text)
	if err != nil || !head.Ordered() || head < from { // The last is a server that was restored.
		return version
	}
	if !target.Ordered() {
		target = head
	}
	if last, known := p.lastChangeBetween(ctx, from, target); known {
		return uint64(last)
	}
	return version
}

// lastChangeBetween returns the version of the last event after from and up to target, or from if there is none.
func (p *Partition) lastChangeBetween(ctx context.Context, from, target store.Version) (last store.Version, known bool) {
	if from >= target {
		return from, true
	}
	w, err := p.Endpoint.Watch(ctx, metav1.ListOptions{
		ResourceVersion: strconv.FormatUint(uint64(from), 10), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(shortWatchSeconds)),
	})
	if err != nil {
		return from, false
	}
	defer w.Close()
	for last = from; last < target; {
		kind, item, err := w.Next()
		if err != nil {
			return last, false
		}
		switch at := store.ParseVersion(string(item.Meta.ResourceVersion)); {
		case !at.Ordered():
			return last, false
		case kind == watch.Bookmark:
			// It falls short on a server that can't ask etcd for its progress, and no other will come.
			return last, at >= target
		case at > target:
			return last, true
		default:
			last = at
		}
	}
	return last, true
}
