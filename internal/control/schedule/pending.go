package schedule

import (
	"iter"
	"slices"
	"time"

	"github.com/vane/vane/internal/control/keyqueue"
)

// Awaiting is what a key's next run waits for.
type Awaiting uint8

// What a run can wait for.
const (
	NoRun      Awaiting = iota // none is pending
	ForWorker                  // it is due. If the key is running, that run has to end first
	ForBackOff                 // to end
	ForTimer
	ForDelay // of an event, as in a hot loop
)

// Pending describes a key's next run.
type Pending struct {
	Awaits Awaiting
	// Due is when it is due, or became so. Only a queue of the user's knows that of its retries.
	Due      time.Time
	Priority int
}

// Explanation is all that a scheduler can tell of a key's next run.
type Explanation struct {
	Pending
	Causes []Cause
	// Position is nil unless the key waits for a worker in Vane's own queue.
	Position *Position
}

// Position is where a key stands among those that wait for a worker.
type Position struct {
	// Ahead estimates how many keys of its priority will run first. Higher counts those of higher priorities.
	Ahead, Higher int
	// OtherTenants counts the namespaces, in all clusters, that take turns with the key's.
	OtherTenants int
	// ClusterLimit is how many workers its cluster may have, or keyqueue.Unlimited.
	ClusterLimit int
}

// AllPending yields each key whose next run is pending, and holds the lock only briefly: see [keyqueue.Queue.Scan].
func (s *Scheduler[K]) AllPending() iter.Seq2[K, Pending] {
	type found struct {
		key K
		Pending
	}
	return func(yield func(K, Pending) bool) {
		var batch []found
		now := time.Now()
		s.own.Scan(func(e *keyqueue.Entry[K, keyState]) {
			if p := s.pending(e, now); p.Awaits != NoRun {
				batch = append(batch, found{e.Key, p})
			}
		}, func() bool {
			stopped := slices.ContainsFunc(batch, func(f found) bool { return !yield(f.key, f.Pending) })
			batch = batch[:0]
			return !stopped
		})
	}
}

// pending reads a locked entry.
func (s *Scheduler[K]) pending(e *keyqueue.Entry[K, keyState], now time.Time) Pending {
	if e.InLine() {
		return Pending{ForWorker, s.own.DueLocked(e), e.Priority}
	}
	k := &e.State
	var has State
	s.rules.count(k, &has)
	p := Pending{Due: s.own.DueLocked(e), Priority: e.Priority}
	switch {
	case s.custom != nil:
		return s.rules.likelyPending(k, has, now)
	case !e.Delayed():
		return Pending{}
	case has.Woken > 0:
		p.Awaits = ForDelay
	case has.Retries > 0:
		p.Awaits = ForBackOff
	default:
		p.Awaits = ForTimer
	}
	return p
}

// likelyPending goes by what a queue of the user's has been asked for. has is the count of k alone.
func (r *rules) likelyPending(k *keyState, has State, now time.Time) Pending {
	switch {
	case k.details != nil && len(k.held) > 0:
		return Pending{Awaits: ForWorker, Due: k.held[0].cause.At}
	case has.Woken > 0 && k.brief&^r.timers != 0:
		return Pending{Awaits: ForWorker, Due: now.Add(-r.briefAge(k, now))}
	case has.Woken > 0:
		return Pending{Awaits: ForWorker, Due: k.causes[0].At}
	case has.Retries > 0:
		return Pending{Awaits: ForBackOff}
	case has.Timers == 0:
		return Pending{}
	case has.NextTimer.After(now):
		return Pending{Awaits: ForTimer, Due: has.NextTimer}
	}
	return Pending{Awaits: ForWorker, Due: has.NextTimer}
}

// Explain describes the next run of key. To find its position, it goes over all pending keys.
func (s *Scheduler[K]) Explain(key K) Explanation {
	x := s.explainEntry(key)
	x.Causes = withoutRepeats(x.Causes)
	if x.Awaits == ForWorker && s.custom == nil {
		x.Position = s.positionOf(key, x.Pending)
	}
	return x
}

func (s *Scheduler[K]) explainEntry(key K) (x Explanation) {
	e := s.own.Lock(key)
	defer s.own.Unlock(e)
	now := time.Now()
	if x.Pending = s.pending(e, now); x.Awaits == NoRun {
		return x
	}
	if x.Due.After(now) {
		now = x.Due
	}
	// The causes are those that a run would take, from a copy.
	k, held := e.State, []heldEvent(nil)
	if k.details != nil {
		held, k.details = k.held, &details{causes: slices.Clone(k.causes)}
	}
	x.Causes, _ = s.rules.take(&k, now)
	for i := range held {
		c := &held[i].cause
		x.Causes = merge(x.Causes, c, c.Change.Latest() != nil && !Unchanged(c.Change))
	}
	return x
}

// positionOf counts as the queue takes turns: before the nth key of a namespace, each other
// one of its cluster has had n turns, and likewise each other cluster.
func (s *Scheduler[K]) positionOf(key K, own Pending) *Position {
	tenant := s.own.TenantOf(key)
	p := &Position{ClusterLimit: s.own.LimitOf(tenant.Cluster)}
	rivals := map[keyqueue.Tenant]int{}
	for other, its := range s.AllPending() {
		switch t := s.own.TenantOf(other); {
		case its.Awaits != ForWorker || its.Priority < own.Priority:
		case its.Priority > own.Priority:
			p.Higher++
		case t != tenant:
			rivals[t]++
		case its.Due.Before(own.Due):
			p.Ahead++
		}
	}
	p.OtherTenants = len(rivals)
	inNamespace, clusters := p.Ahead, map[string]int{}
	for t, keys := range rivals {
		if t.Cluster == tenant.Cluster {
			p.Ahead += min(keys, inNamespace)
		} else {
			clusters[t.Cluster] += keys
		}
	}
	inCluster := p.Ahead
	for _, keys := range clusters {
		p.Ahead += min(keys, inCluster)
	}
	return p
}
