package sharding

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vane/vane/internal/cache/slots"
)

const tenants = 1000

// listPeriod is the time between two lists of the namespaces in a world.
const listPeriod = 4 * leaseSeconds * time.Second

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.step()
	}
}

// startTogether starts replicas over a good RetryPeriod, and lets them settle.
func (w *world) startTogether(n int) {
	w.t.Helper()
	for i := range n {
		w.start()
		w.run(tick * time.Duration(6*(i+1)/n-6*i/n))
	}
	w.settle()
}

func settledWorld(t *testing.T, replicas int) *world {
	w := newNamespaceWorld(t, 1, numbered("tenant", tenants))
	w.startTogether(replicas)
	clear(w.counts)
	return w
}

func (w *world) follower() *replica {
	return w.replicas[slices.IndexFunc(w.replicas, func(r *replica) bool { return r.term == nil })]
}

func (w *world) leader() *replica {
	return w.replicas[slices.IndexFunc(w.replicas, func(r *replica) bool { return r.term == w.lastTerm })]
}

func (w *world) openSlots() slots.Set {
	var open slots.Set
	for _, r := range w.replicas {
		if r.member != nil {
			open = open.With(r.member.open)
		}
	}
	return open
}

func TestReplicasThatStartTogetherListEachNamespaceOnce(t *testing.T) {
	for name, c := range map[string]struct {
		end        func(*world)
		mostListed int
	}{
		"for the first time": {nil, tenants},
		"after all have stopped": {func(w *world) {
			for _, r := range w.replicas {
				r.stopping = true
			}
			w.run(retryPeriod)
		}, tenants},
		// The slots of the former leader are free while the others' holders still seem to be there.
		"after all have crashed": {func(w *world) { w.replicas = nil; w.run(renewDeadline) }, tenants * 11 / 10},
	} {
		t.Run(name, func(t *testing.T) {
			w := newNamespaceWorld(t, 1, numbered("tenant", tenants))
			if c.end != nil {
				w.startTogether(8)
				c.end(w)
				clear(w.counts)
			}
			w.startTogether(8)
			if listed, most := w.counts["namespaces listed"], w.counts["most cached"]; listed > c.mostListed || most > tenants/8*115/100 {
				t.Errorf("they listed %d namespaces, and one had %d", listed, most)
			}
		})
	}
}

func TestTheFirstReplicaWaitsForOthersThatStartSecondsLater(t *testing.T) {
	w := newNamespaceWorld(t, 1, numbered("tenant", tenants))
	for range 3 {
		w.start()
		w.run(retryPeriod * 5 / 2)
	}
	if w.settle(); w.counts["namespaces listed"] != tenants {
		t.Errorf("they listed %d namespaces", w.counts["namespaces listed"])
	}
}

func TestAStreamOfNewcomersDoesNotPutOffTheStartForLong(t *testing.T) {
	w := newNamespaceWorld(t, 1, numbered("tenant", tenants))
	for range 9 * retryPeriod / tick {
		w.start()
		w.step()
	}
	if open := w.openSlots(); open != slots.All {
		t.Errorf("only %s are open", open)
	}
}

func TestAChangeOfMembersListsOnlyOneShareOfNamespaces(t *testing.T) {
	for _, n := range []int{2, 8, 50} {
		t.Run(fmt.Sprint(n, " replicas"), func(t *testing.T) {
			w := settledWorld(t, n)
			expect := func(what string, share, mostGains int) {
				t.Helper()
				if listed, gains := w.counts["namespaces listed"], w.counts["gains"]; listed != share || gains > mostGains || share == 0 {
					t.Errorf("%s of %d namespaces listed %d, in %d gains", what, share, listed, gains)
				}
				clear(w.counts)
			}
			share := func(r *replica) int { return w.census.weigh(r.member.open) }

			joiner := w.start()
			w.settle()
			expect("a join", share(joiner), 1)

			crashed := w.leader()
			w.kill(crashed)
			w.settle()
			expect("a crash", share(crashed), min(n, 10))

			joiner, old := w.start(), w.follower()
			had := share(old)
			w.run(2 * tick)
			old.stopping = true
			w.settle()
			expect("a replacement", max(had, share(joiner)), 1)
		})
	}
}

func TestAMemberThatNeverYieldsHoldsUpOnlyItsOwnSlot(t *testing.T) {
	w := settledWorld(t, 2)
	stuck := w.follower()
	stuck.stuck, stuck.stopping = true, true
	w.run(retryPeriod + 6*tick)
	busy := stuck.member.busy()
	if open := w.openSlots(); busy.Empty() || open != slots.All.Without(busy) {
		t.Fatalf("with reconciles in %s, the slots %s are open", busy, open)
	}
	stuck.stuck = false
	w.settle()
}

func TestAJoinerWaitsForASlowMemberAndListsOnce(t *testing.T) {
	w := settledWorld(t, 2)
	slow, joiner := w.follower(), w.start()
	w.run(retryPeriod * 3 / 2)
	slow.pausedTo = w.now.Add(retryPeriod)
	w.settle()
	if gains := w.counts["gains"]; gains != 1 || joiner.member.open.Empty() {
		t.Errorf("there were %d gains, and the joiner has %s", gains, joiner.member.open)
	}
}

func TestAFailingListOfNamespacesMovesNothing(t *testing.T) {
	w := settledWorld(t, 8)
	w.listFails = true
	w.run(5 * listPeriod)
	if moved, lists := w.counts["moves"], w.counts["namespace lists"]; moved > 0 || lists < 5 || lists > 12 {
		t.Fatalf("%d namespaces moved, after %d lists", moved, lists)
	}

	// The next leader never sees the namespaces.
	leader := w.leader()
	share := w.census.weigh(leader.member.open)
	w.kill(leader)
	w.settle()
	if moved := w.counts["moves"]; moved != share {
		t.Errorf("the leader had %d namespaces, and %d moved", share, moved)
	}
	w.listFails = false
	w.settle()
}

func TestWithoutAListTheSharesAreEquallyWide(t *testing.T) {
	w := newNamespaceWorld(t, 1, numbered("tenant", tenants))
	w.listFails = true
	w.startTogether(3)
	w.start()
	w.settle()
	for _, r := range w.replicas {
		if part := float64(r.member.open.Len()) / float64(slots.All.Len()); part < 0.2 || part > 0.29 {
			t.Errorf("one of four has %.2f of the slots", part)
		}
	}
}

func TestOnlyNamespacesThatLastAreBalanced(t *testing.T) {
	w := settledWorld(t, 8)
	lasting := w.namespaces
	for i := range 10 {
		w.setNamespaces(append(numbered(fmt.Sprint("test", i), 300), lasting...))
		w.run(listPeriod * 3 / 4)
	}
	if moved := w.counts["moves"]; moved > 0 || w.even() {
		t.Fatalf("%d namespaces moved, and even is %t", moved, w.even())
	}
	w.settle()
}

func TestFewerNamespacesThanReplicasAndThenMany(t *testing.T) {
	w := newNamespaceWorld(t, 1, numbered("tenant", 3))
	w.startTogether(8)
	if most := w.counts["most cached"]; most != 1 {
		t.Errorf("a replica has %d of 3 namespaces", most)
	}
	w.setNamespaces(numbered("tenant", tenants))
	w.settle()
}
