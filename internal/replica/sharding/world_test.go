package sharding

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/replica/election"
	"github.com/vane/vane/internal/replica/handover"
)

const (
	tick          = 250 * time.Millisecond
	leaseSeconds  = 4
	renewDeadline = 3 * time.Second
	retryPeriod   = time.Second
)

var simulatedPartitions = []string{"parents", "children"}

// splitPartition holds only a member's own slots, where namespaces are divided.
const splitPartition = "children"

// world runs the protocol's decisions against a model of the server, the network and
// the election. All that happens in it follows from its seed.
type world struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	faulty bool // requests are delayed, reordered and lost, and watches lag

	format format
	// census is the slots in which there is work: all of those for keys, or those of the namespaces.
	census     census
	namespaces []string
	listFails  bool // the leader's list of namespaces does

	history  []stored // the server's states; the last is the present one
	inFlight []message
	replicas []*replica
	lastTerm *term
	// reservedUntil is the time before which only a sharded replica can be elected.
	reservedUntil time.Time

	version uint64                           // of the last write of a reconcile
	written map[string]map[slots.Slot]uint64 // by partition, the last write in each slot
	names   int
	counts  map[string]int
}

// stored is the server's Leases at one moment.
type stored struct {
	assignment        assignment // zero if absent
	assignmentVersion int
	leases            map[string]memberLease
}

// message is a request or a response.
type message struct {
	arrives time.Time
	deliver func()
}

// replica is a process.
type replica struct {
	name             string
	pausedTo, cutTo  time.Time
	stopping, exited bool
	stuck            bool              // its reconciles never return
	unsharded        bool              // it works on all keys whenever it leads
	reservedUntil    time.Time         // as far as it knows
	seen             int               // how far its watch of the assignment has come in the history
	cache, wrote     handover.Versions // its caches advance only when they must
	term             *term
	member           *member
}

// member is what a membership does, one step at a time.
type member struct {
	slotState
	deadline, due  time.Time
	joined, closed bool
	within         *term
	latest         report
	reconciling    []slots.Slot
	catching       bool
	reach          handover.Versions
	// cached are the slots of the split partition, and listed the versions at which they
	// were listed, or last written by this member. Its watch brings nothing.
	cached slots.Set
	listed map[slots.Slot]uint64
}

// term is one leadership, and its assigner. That goes on after the term, as a process
// does that was paused after its last check.
type term struct {
	deadline  time.Time
	unsharded bool
	liveness  liveness
	planner   planner
	seen      int
	began     bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0), lastTerm: &term{}, version: 1,
		history: []stored{{leases: map[string]memberLease{}}}, written: map[string]map[slots.Slot]uint64{}, format: byKey, counts: map[string]int{},
	}
	for _, partition := range simulatedPartitions {
		w.written[partition] = map[slots.Slot]uint64{}
	}
	for slot := range slots.Slot(Slots) {
		w.census = append(w.census, slot)
	}
	return w
}

// newNamespaceWorld returns a world whose replicas divide those namespaces.
func newNamespaceWorld(t *testing.T, seed uint64, namespaces []string) *world {
	w := newWorld(t, seed)
	w.format = byNamespace
	w.setNamespaces(namespaces)
	return w
}

func (w *world) setNamespaces(names []string) { w.namespaces, w.census = names, newCensus(names) }

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }
func (w *world) present() stored       { return w.history[len(w.history)-1] }

func (w *world) newName(prefix string) string {
	w.names++
	return fmt.Sprintf("%s-%x-%d", prefix, w.random.IntN(256), w.names)
}

// store makes a change, which gets the given version.
func (w *world) store(change func(s *stored, version int)) {
	s := w.present()
	s.leases = maps.Clone(s.leases)
	change(&s, len(w.history))
	w.history = append(w.history, s)
}

// send carries a message to or from r, or loses it.
func (w *world) send(r *replica, deliver func()) {
	arrives := w.now
	switch {
	case w.now.Before(r.cutTo), w.faulty && w.chance(30):
		return
	case w.faulty && w.chance(20):
		arrives = arrives.Add(time.Duration(w.random.IntN(40)) * tick)
	case w.faulty:
		arrives = arrives.Add(time.Duration(w.random.IntN(2)) * tick)
	}
	w.inFlight = append(w.inFlight, message{arrives, deliver})
}

// watch moves a watch on.
func (w *world) watch(r *replica, seen *int) stored {
	switch behind := len(w.history) - 1 - *seen; {
	case w.now.Before(r.cutTo):
	case w.faulty:
		*seen += w.random.IntN(behind + 1)
	default:
		*seen += behind
	}
	return w.history[*seen]
}

func (w *world) start() *replica {
	r := &replica{name: w.newName("replica"), seen: len(w.history) - 1, cache: handover.Versions{}, wrote: handover.Versions{}}
	w.replicas = append(w.replicas, r)
	return r
}

func (w *world) kill(r *replica) {
	w.replicas = slices.DeleteFunc(w.replicas, func(other *replica) bool { return other == r })
}

func (w *world) step() {
	w.now = w.now.Add(tick)
	w.random.Shuffle(len(w.replicas), func(i, j int) { w.replicas[i], w.replicas[j] = w.replicas[j], w.replicas[i] })
	for _, r := range w.replicas {
		switch {
		case w.now.Before(r.pausedTo):
		case r.unsharded:
			w.elect(r)
			w.checkExclusion()
			w.reconcileAny(r)
			r.exited = r.exited || r.stopping
		default:
			w.elect(r)
			w.assign(r)
			w.serve(r)
		}
	}
	w.replicas = slices.DeleteFunc(w.replicas, func(r *replica) bool { return r.exited })

	for range 2 { // a request and its response
		messages := w.inFlight
		w.inFlight = nil
		for _, m := range messages {
			if w.now.Before(m.arrives) {
				w.inFlight = append(w.inFlight, m)
			} else {
				m.deliver()
			}
		}
	}
}

// elect promises no more than an election does: that terms don't overlap, and that a
// reservation is respected.
func (w *world) elect(r *replica) {
	switch {
	case w.now.Before(r.cutTo):
		return
	case r.term != nil && w.now.Before(r.term.deadline):
		r.term.deadline = w.now.Add(renewDeadline)
	case r.term != nil:
		r.exited = w.chance(10)
	case !r.stopping && !w.now.Before(w.lastTerm.deadline) && (!r.unsharded || !w.now.Before(w.reservedUntil)):
		r.term = &term{deadline: w.now.Add(renewDeadline), unsharded: r.unsharded, liveness: liveness{}, seen: len(w.history) - 1}
		r.term.planner.timing = election.Timing{LeaseDuration: leaseSeconds * time.Second, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod}
		if w.lastTerm = r.term; r.unsharded {
			w.counts["unsharded terms"]++
		}
	}
	if !r.unsharded && r.term != nil && w.now.Before(r.term.deadline) {
		w.reservedUntil = w.now.Add(2 * leaseSeconds * time.Second)
	}
	if !w.faulty || !w.chance(2) {
		r.reservedUntil = w.reservedUntil
	}
}

// resign is the end of a sharded replica that stops in order.
func (w *world) resign(r *replica) {
	if r.term != nil && w.now.Before(r.term.deadline) {
		r.term.deadline = w.now
	}
	if s := w.present(); !w.now.Before(w.lastTerm.deadline) && w.now.Before(w.reservedUntil) && s.assignment.idle(s.leases) {
		w.reservedUntil = w.now
		w.counts["vacancies"]++
	}
}

// limit is [Group.deadline].
func (r *replica) limit(sent time.Time) time.Time {
	return slices.MinFunc([]time.Time{sent.Add(renewDeadline), r.reservedUntil}, time.Time.Compare)
}

func (w *world) assign(r *replica) {
	term := r.term
	if term == nil || r.stopping || !term.began && !w.now.Before(term.deadline) {
		return
	}
	s := w.watch(r, &term.seen)
	term.liveness.observe(s.leases, s.assignment, w.now)
	if !term.began {
		term.liveness.expireFormerLeaders()
		term.began = true
	}
	removable := term.liveness.removable(s.assignment, w.now)
	for _, name := range slices.Sorted(maps.Keys(removable)) {
		w.send(r, func() {
			if w.present().leases[name].version == removable[name] {
				w.store(func(s *stored, _ int) { delete(s.leases, name) })
				w.send(r, func() { term.liveness.removed(name) })
			}
		})
	}

	next, changed := newAssignment(w.format, w.newName("assignment")), true
	switch {
	case s.assignment.ID == "":
	case w.format == byNamespace:
		next, changed = term.planner.next(s.assignment, term.liveness.members(), w.now)
		w.listNamespaces(&term.planner)
	default:
		next, changed = s.assignment.next(term.liveness.members(), func(string) bool { return true })
	}
	if !changed {
		return
	}
	w.send(r, func() {
		if w.present().assignmentVersion != s.assignmentVersion {
			return
		}
		read, err := decodeAssignment(encode(next), w.format)
		if err != nil {
			w.t.Fatalf("the leader wrote a bad assignment: %v", err)
		}
		w.counts["assignments"]++
		w.store(func(s *stored, version int) { s.assignment, s.assignmentVersion = read, version })
	})
}

func (w *world) listNamespaces(p *planner) {
	if !p.beginList(w.now) {
		return
	}
	w.counts["namespace lists"]++
	names, fails, arrives := w.namespaces, w.listFails || w.faulty && w.chance(4), w.now
	if w.faulty {
		arrives = arrives.Add(time.Duration(w.random.IntN(20)) * tick)
	}
	w.inFlight = append(w.inFlight, message{arrives, func() {
		if fails {
			p.listFailed(w.now)
		} else {
			p.listSucceeded(names, w.now)
		}
	}})
}

// cache is [membership.cache].
func (w *world) cache(m *member, wanted slots.Set) {
	if w.format != byNamespace || wanted == m.cached {
		return
	}
	if added := wanted.Without(m.cached); !added.Empty() {
		w.counts["gains"]++
		for slot := range w.within(added) {
			m.listed[slot] = w.version
			w.counts["namespaces listed"]++
		}
	}
	m.cached = wanted
	w.counts["most cached"] = max(w.counts["most cached"], w.census.weigh(wanted))
}

// within returns the slots of s in which there is work.
func (w *world) within(s slots.Set) iter.Seq[slots.Slot] {
	var found []slots.Slot
	for r := range s.Ranges() {
		found = append(found, w.census.in(r)...)
	}
	return slices.Values(found)
}

// certain is the member's fence.
func (w *world) certain(m *member) bool {
	m.closed = m.closed || !w.now.Before(m.deadline) || m.within != nil && !w.now.Before(m.within.deadline)
	return !m.closed
}

func (w *world) serve(r *replica) {
	t := w.watch(r, &r.seen).assignment
	if r.member == nil {
		if r.stopping {
			w.resign(r)
		}
		if r.exited = r.exited || r.stopping; r.exited || t.ID == "" || !w.now.Before(r.reservedUntil) {
			return
		}
		r.member = &member{slotState: slotState{name: w.newName("member"), assignment: assignment{Version: w.format, ID: t.ID}}, deadline: r.limit(w.now), listed: map[slots.Slot]uint64{}}
	}
	m := r.member
	if m.follow(t); r.stopping || !w.certain(m) || !w.now.Before(r.reservedUntil) {
		m.leave()
	}
	w.takeUp(r, m)
	w.reconcile(r, m)

	s, yielding := m.status()
	s.Reserved = true
	if r.term != nil && r.term.began {
		m.within, s.Leader = r.term, true
	}
	changed := s != m.latest.status
	if changed {
		m.latest = report{status: s, Written: handover.Versions{}}
		for _, partition := range simulatedPartitions {
			if unknown := w.faulty && w.chance(8); yielding && !unknown {
				m.latest.Written[partition] = max(1, r.wrote[partition])
			}
		}
	}
	if s.left() || w.certain(m) && (changed || !w.now.Before(m.due)) {
		w.renew(r, m)
	}
	if s.left() {
		r.member = nil
	}
}

func (w *world) renew(r *replica, m *member) {
	sent, said, creates := w.now, m.latest, !m.joined
	m.joined, m.due = true, sent.Add(retryPeriod)
	w.counts["renewals"]++
	w.send(r, func() {
		_, exists := w.present().leases[m.name]
		if exists || creates {
			w.store(func(s *stored, version int) {
				s.leases[m.name] = memberLease{report: said, version: strconv.Itoa(version), replica: r.name, leaseSeconds: leaseSeconds}
			})
		}
		w.send(r, func() {
			if m.closed = m.closed || !exists && !creates; w.certain(m) && m.deadline.Before(r.limit(sent)) {
				m.deadline = r.limit(sent)
			}
		})
	})
}

func (w *world) takeUp(r *replica, m *member) {
	if !m.catching {
		m.reach, m.catching = m.prepare()
		if w.cache(m, m.inUse()); !m.catching {
			return
		}
		for _, partition := range simulatedPartitions {
			if m.reach[partition] == 0 {
				m.reach[partition] = w.version
				w.counts["lists"]++
			} else {
				w.counts["waits"]++
			}
		}
	}
	w.cache(m, m.inUse().With(m.preparing))
	if w.faulty && !w.chance(3) {
		return
	}
	m.catching = false
	gained := m.prepared()
	w.counts["moves"] += w.census.weigh(gained)
	w.checkExclusion()
	for _, partition := range simulatedPartitions {
		r.cache[partition] = max(r.cache[partition], m.reach[partition])
		for slot := range w.within(gained) {
			version := r.cache[partition]
			if w.format == byNamespace && partition == splitPartition {
				version = m.listed[slot]
			}
			if last := w.written[partition][slot]; w.certain(m) && version < last {
				w.t.Fatalf("%s opens slot %d with its %s at version %d, but %d was written there", m.name, slot, partition, version, last)
			}
		}
	}
}

func (w *world) reconcile(r *replica, m *member) {
	m.reconciling = slices.DeleteFunc(m.reconciling, func(slot slots.Slot) bool {
		if w.format == byNamespace && !m.cached.Has(slot) {
			w.t.Fatalf("%s reconciles in slot %d, which it doesn't cache", m.name, slot)
		}
		if r.stuck || w.faulty && !w.chance(6) {
			return false
		}
		if partition := simulatedPartitions[w.random.IntN(len(simulatedPartitions))]; w.certain(m) {
			w.version++
			w.written[partition][slot], r.wrote[partition], m.listed[slot] = w.version, w.version, w.version
		}
		m.exit(slot)
		return true
	})
	for range 8 {
		if slot := w.census[w.random.IntN(len(w.census))]; w.certain(m) && (!r.stuck || len(m.reconciling) == 0) && m.enter(slot) {
			m.reconciling = append(m.reconciling, slot)
		}
	}
}

// reconcileAny is the work of a leader that doesn't shard. No assignment tells of its writes.
func (w *world) reconcileAny(r *replica) {
	if r.term != nil && w.now.Before(r.term.deadline) {
		w.version++
		w.written[simulatedPartitions[w.random.IntN(len(simulatedPartitions))]][w.census[w.random.IntN(len(w.census))]] = w.version
	}
}

// checkExclusion counts a paused replica too: it may wake at any moment.
func (w *world) checkExclusion() {
	var taken slots.Set
	if w.lastTerm.unsharded && w.now.Before(w.lastTerm.deadline) {
		taken = w.format.all()
	}
	for _, r := range w.replicas {
		if m := r.member; m != nil && w.certain(m) {
			ranges := slices.Collect(m.open.Ranges())
			for _, slot := range m.reconciling {
				ranges = append(ranges, slots.Range{First: slot, Last: slot})
			}
			mine := slots.Of(ranges...)
			if twice := taken.Within(mine); !twice.Empty() {
				w.t.Fatalf("after %s, %s shares the slots %s with another", w.now.Sub(time.Unix(0, 0)), m.name, twice)
			}
			taken = taken.With(mine)
		}
	}
}
