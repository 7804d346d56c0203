package sharding

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

// racing says that the race detector is on. It slows a simulation, which has one goroutine and so no race to find.
var racing bool

// seeds returns how many of n worlds or steps to run: all, or a fifth under -short or -race.
func seeds(n uint64) uint64 {
	if testing.Short() || racing {
		return n / 5
	}
	return n
}

// disturb does what may happen to a deployment. Deleting the assignment and a member's Lease
// together can't be made safe, so each world sees only one of the two.
func (w *world) disturb(deletesAssignment bool) {
	if len(w.replicas) < 2 || len(w.replicas) < 6 && w.chance(25) {
		w.start()
	}
	r := w.replicas[w.random.IntN(len(w.replicas))]
	until := w.now.Add(time.Duration(w.random.IntN(40)) * tick)
	switch w.random.IntN(250) {
	case 0, 1, 2:
		r.stopping = true
	case 3, 4:
		w.kill(r)
	case 5, 6:
		r.pausedTo = until
	case 7, 8:
		r.cutTo = until
	case 10, 11:
		if w.format == byNamespace {
			w.setNamespaces(append(numbered("tenant", 100), numbered(w.newName("team"), w.random.IntN(100))...))
		}
	case 9:
		if deletesAssignment {
			w.store(func(s *stored, _ int) { s.assignment, s.assignmentVersion = assignment{}, 0 })
		} else if r.member != nil {
			w.store(func(s *stored, _ int) { delete(s.leases, r.member.name) })
		}
	}
}

// settle runs without faults until the slots are divided evenly and stay so.
func (w *world) settle() {
	w.t.Helper()
	w.faulty = false
	const limit, calm = 2 * time.Minute, 4 * leaseSeconds * time.Second
	began := w.now
	for since, assignments := w.now, 0; w.now.Sub(since) < calm; w.step() {
		if len(w.replicas) == 0 || !slices.ContainsFunc(w.replicas, func(r *replica) bool { return r.term == nil || r.term == w.lastTerm }) {
			w.start()
		}
		if !w.even() || w.counts["assignments"] != assignments {
			since, assignments = w.now, w.counts["assignments"]
		}
		if w.now.Sub(began) > limit {
			w.t.Fatalf("not settled after %s: %s", limit, encode(w.present().assignment))
		}
	}
}

func (w *world) even() bool {
	var total int64
	mean := len(w.census) / len(w.replicas)
	for _, r := range w.replicas {
		if r.member == nil {
			return false
		}
		total += r.member.open.Len()
		switch n := w.census.weigh(r.member.open); {
		case w.format == byKey && n != mean && n != mean+1:
			return false
		case w.format == byNamespace && r.member.cached != r.member.open:
			return false
		case w.format == byNamespace && !w.listFails && (n > max(mean+1, len(w.census)*113/100/len(w.replicas))+2 || mean > 0 && r.member.open.Empty()):
			return false
		}
	}
	return total == w.format.all().Len()
}

// eitherWorld returns a world of each mode in turn, two seeds at a time.
func eitherWorld(t *testing.T, seed uint64) *world {
	if seed%4 < 2 {
		return newWorld(t, seed)
	}
	return newNamespaceWorld(t, seed, numbered("tenant", 100))
}

func TestNoFaultGivesASlotTwoHoldersOrAStaleStart(t *testing.T) {
	var lists, waits int
	for seed := range seeds(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := eitherWorld(t, seed)
			w.faulty = true
			for range 600 {
				w.disturb(seed%2 == 0)
				w.step()
			}
			w.settle()
			if leases := w.present().leases; len(leases) != len(w.replicas) {
				t.Errorf("%d replicas have the Leases %v", len(w.replicas), slices.Sorted(maps.Keys(leases)))
			}
			lists, waits = lists+w.counts["lists"], waits+w.counts["waits"]
		})
	}
	if lists == 0 || waits == 0 {
		t.Errorf("replicas caught up by %d lists and %d waits", lists, waits)
	}
}

func TestNoRolloutGivesAKeyTwoHoldersOrNone(t *testing.T) {
	var unshardedTerms, vacancies int
	for seed := range seeds(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := eitherWorld(t, seed)
			w.faulty = true
			for range 600 {
				if w.disturb(seed%2 == 0); w.chance(20) {
					w.replicas[w.random.IntN(len(w.replicas))].stopping = true
					w.start().unsharded = w.chance(2)
				}
				w.step()
			}
			unshardedTerms, vacancies = unshardedTerms+w.counts["unsharded terms"], vacancies+w.counts["vacancies"]

			// The sharded release is completed, and then undone.
			for _, r := range w.replicas {
				r.stopping = r.stopping || r.unsharded
			}
			w.settle()
			for _, r := range w.replicas {
				r.stopping = true
			}
			w.start().unsharded = true
			for began := w.now; !w.lastTerm.unsharded; w.step() {
				if waited := w.now.Sub(began); waited >= leaseSeconds*time.Second {
					t.Fatalf("no replica has the keys %s after the last sharded one began to stop", waited)
				}
			}
		})
	}
	if unshardedTerms == 0 || vacancies == 0 {
		t.Errorf("there were %d terms of unsharded leaders and %d early vacancies", unshardedTerms, vacancies)
	}
}

func TestAReplicaThatComesOrGoesMovesOnlyItsShare(t *testing.T) {
	most := int(seeds(50))
	w := newWorld(t, 1)
	w.settle()
	for n := 2; n <= most; n++ {
		clear(w.counts)
		began, joiner := w.now, w.start()
		w.settle()
		if moved, share := w.counts["moves"], int(joiner.member.open.Len()); moved != share {
			t.Fatalf("replica %d got %d slots, and %d moved", n, share, moved)
		}
		if extra := w.counts["renewals"] - n*int(w.now.Sub(began)/retryPeriod); extra > 4*n {
			t.Fatalf("the join of replica %d cost %d extra writes", n, extra)
		}
	}
	for n := most; n > 1; n-- {
		clear(w.counts)
		leaver := w.replicas[0]
		share := int(leaver.member.open.Len())
		if leaver.stopping = n%2 == 0; !leaver.stopping {
			w.kill(leaver)
		}
		w.settle()
		if moved := w.counts["moves"]; moved != share {
			t.Fatalf("one of %d replicas left %d slots, and %d moved", n, share, moved)
		}
	}
}

func TestOnlyTheJoinerListsInARollingRestart(t *testing.T) {
	w := newWorld(t, 1)
	for range 5 {
		w.start()
	}
	w.settle()
	for _, old := range slices.Clone(w.replicas) {
		clear(w.counts)
		w.start()
		w.settle()
		old.stopping = true
		w.settle()
		if lists := w.counts["lists"]; lists != len(simulatedPartitions) {
			t.Fatalf("replacing a replica took %d lists of %d partitions", lists, len(simulatedPartitions))
		}
	}
}

func TestSlotsOfAFormerLeaderMoveWithoutASecondWait(t *testing.T) {
	w := newWorld(t, 1)
	leader := w.start()
	w.settle()
	w.start()
	w.settle()
	for w.kill(leader); !w.even(); w.step() {
		if waited := w.now.Sub(leader.term.deadline); waited >= leaseSeconds*time.Second {
			t.Fatalf("the slots have not moved %s after the end of the term", waited)
		}
	}
}
