package controller

import (
	"maps"
	"sync"
	"time"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/schedule"
)

const (
	// lostWakeUpPause is the least time between two errors about one kind.
	lostWakeUpPause = time.Minute

	keepWholeRemedy = "Give the event's kind cache.ByObject{KeepWhole: true} in the manager's Cache.ByObject, so that every replica gets its events"
)

var lostWakeUpsTotal = counter("vane_shard_lost_wakeups_total",
	"Keys that a handler queued for another replica's namespace, on an event that only this replica gets.", "kind")

// wakeUps has what a controller has noticed of events that wake keys outside their own namespace, by the event's kind.
type wakeUps struct {
	mu       sync.Mutex
	lost     map[string]uint64
	reported map[string]time.Time // when the last error was logged
	warned   map[string]bool
}

// checkWakeUp reports a key whose holder may not get the event that has led to it. A key in the
// event's own slot is never one: if that slot is moving, its next holder begins with all its keys.
func (s *slotFilter[request]) checkWakeUp(key request, slot slots.Slot, cause schedule.Cause) {
	if cause.Source != nil && cause.Source.Tracks {
		return // Whichever replica runs the key makes the same reads, and follows them.
	}
	e := cause.Change
	if e.Latest() == nil || !informer.IsSplit(e) || slots.OfNamespace(e.Latest().Key().Namespace) == slot {
		return
	}
	c, kind := s.controller, e.Kind.Kind
	details := func() []any {
		return []any{"eventKind", e.Kind.GroupKind().String(), "eventObject", e.Latest().Key().String(), "key", objectOf(key).String()}
	}
	if s.share.Slots().Has(slot) {
		if s.wakeUps.firstAtRisk(kind) {
			c.log.Info("Warning: an event has woken a key outside its namespace. This replica has both, but with ShardByNamespace "+
				"such a wake-up is lost when another replica has the key. "+keepWholeRemedy, details()...)
		}
		return
	}
	lostWakeUpsTotal.WithLabelValues(c.name, kind).Inc()
	if total, due := s.wakeUps.countLost(kind, time.Now()); due {
		c.log.Error(nil, "A wake-up is lost: a handler has queued a key of another replica, which doesn't get the events of this object's namespace. "+
			keepWholeRemedy, append(details(), "lostSoFar", total)...)
	}
}

func (w *wakeUps) firstAtRisk(kind string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.warned == nil {
		w.warned = map[string]bool{}
	}
	first := !w.warned[kind]
	w.warned[kind] = true
	return first
}

// countLost also reports whether it is time for another error.
func (w *wakeUps) countLost(kind string, now time.Time) (total uint64, due bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lost == nil {
		w.lost, w.reported = map[string]uint64{}, map[string]time.Time{}
	}
	w.lost[kind]++
	if due = now.Sub(w.reported[kind]) >= lostWakeUpPause; due {
		w.reported[kind] = now
	}
	return w.lost[kind], due
}

// lostWakeUps returns how many there have been, by the event's kind.
func (c *controller[request]) lostWakeUps() map[string]uint64 {
	s := c.shards.Load()
	if s == nil {
		return nil
	}
	s.wakeUps.mu.Lock()
	defer s.wakeUps.mu.Unlock()
	return maps.Clone(s.wakeUps.lost)
}
