package ledger

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/shrink"
)

const maxListedSorts = 32

// listed holds the causes that come for all keys at once: initial lists and resyncs.
// They decide a process's peak of memory, so a key takes only 16 bytes here.
type listed[K comparable] struct {
	seed  maphash.Seed
	sorts []sort
	keys  shrink.Map[uint64, listing] // by hash
}

type listing struct {
	sorts uint32 // a bit for each of listed.sorts
	at    uint32 // of the first, in Unix milliseconds, wrapped around
}

func (l *listed[K]) hash(key K) uint64 { return maphash.Comparable(l.seed, key) }

func (l *listed[K]) has(key K) bool { return l.keys.Len() > 0 && l.keys.Get(l.hash(key)).sorts != 0 }

// add reports false if it has no room for a further sort.
func (l *listed[K]) add(key K, s sort, at time.Time) bool {
	i := slices.Index(l.sorts, s)
	if i < 0 {
		if i = len(l.sorts); i == maxListedSorts {
			return false
		}
		l.sorts = append(l.sorts, s)
	}
	hash := l.hash(key)
	e := l.keys.Get(hash)
	if e.sorts == 0 {
		e.at = uint32(at.UnixMilli())
	}
	e.sorts |= 1 << i
	l.keys.Set(hash, e)
	return true
}

// take removes key, and returns its causes.
func (l *listed[K]) take(key K, now time.Time) (causes []schedule.Cause) {
	if l.keys.Len() == 0 {
		return nil
	}
	hash := l.hash(key)
	e := l.keys.Get(hash)
	l.keys.Delete(hash)
	at := now.Add(-time.Duration(max(0, int32(uint32(now.UnixMilli())-e.at))) * time.Millisecond)
	for i, s := range l.sorts {
		if e.sorts&(1<<i) != 0 {
			causes = append(causes, schedule.Cause{Trigger: s.trigger, Source: s.watch, At: at})
		}
	}
	return causes
}
