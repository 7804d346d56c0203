package sharding

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vane/vane/internal/cache/slots"
)

// numbered returns names that the server's hash puts close together.
func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s-%03d", prefix, i))
	}
	return names
}

// history is a division of the namespaces over time, without the protocol.
type history struct {
	t      *testing.T
	random *rand.Rand
	census census
	plan   map[string]slots.Set
	names  int
}

func newHistory(t *testing.T, seed uint64, namespaces []string, members int) *history {
	h := &history{t: t, random: rand.New(rand.NewPCG(seed, 0)), census: newCensus(namespaces), plan: map[string]slots.Set{}}
	for range members {
		h.join()
	}
	h.divide()
	return h
}

func (h *history) join() string {
	h.names++
	name := fmt.Sprintf("%x-%d", h.random.IntN(256), h.names)
	h.plan[name] = slots.Set{}
	return name
}

func (h *history) anyMember() string {
	return slices.Sorted(maps.Keys(h.plan))[h.random.IntN(len(h.plan))]
}

// divide returns the gains, by member, after which the division stays as it is.
func (h *history) divide() map[string]slots.Set {
	h.t.Helper()
	before := h.plan
	for round := 0; ; round++ {
		next := h.census.divide(h.plan, true)
		if maps.Equal(next, h.plan) {
			break
		}
		if h.plan = next; round > 2 {
			h.t.Fatalf("the division doesn't come to rest: %v", next)
		}
	}
	gains := map[string]slots.Set{}
	var ranges []slots.Range
	var width int64
	for name, s := range h.plan {
		ranges, width = slices.AppendSeq(ranges, s.Ranges()), width+s.Len()
		if s != before[name] && !s.Without(before[name]).Empty() {
			gains[name] = s.Without(before[name])
		}
	}
	if slots.Of(ranges...) != slots.All || width != slots.All.Len() {
		h.t.Fatalf("a slot has no holder, or two: %v", h.plan)
	}
	return gains
}

func (h *history) loads() (loads []int) {
	for _, s := range h.plan {
		loads = append(loads, h.census.weigh(s))
	}
	slices.Sort(loads)
	return loads
}

func (h *history) mean() float64 { return float64(len(h.census)) / float64(len(h.plan)) }

func TestALongHistoryKeepsSharesEvenMovesSmallAndRangesFew(t *testing.T) {
	for _, c := range []struct{ members, namespaces, mostGainers int }{{2, 1000, 2}, {8, 1000, 8}, {8, 30, 8}, {50, 1000, 16}, {50, 5000, 16}} {
		t.Run(fmt.Sprintf("%d members, %d namespaces", c.members, c.namespaces), func(t *testing.T) {
			namespaces := numbered("tenant", c.namespaces)
			h := newHistory(t, 1, namespaces, c.members)
			var changes, moreMoves, leaves, gainers, mostGainers, mostRanges, ranges int
			var fullest, emptiest float64 = 0, 1
			steps := int(seeds(3000))
			for step := range steps {
				var joiner string
				var left slots.Set
				churn := h.random.IntN(4) == 0
				// The number of members wanders about the usual one. A join and a leave at once are a rolling update.
				if grow := h.random.IntN(c.members) >= len(h.plan)-c.members/2; churn {
					for i := range 1 + c.namespaces/50 {
						namespaces[h.random.IntN(len(namespaces))] = fmt.Sprintf("team%d-%03d", step/100, step%100*c.namespaces+i)
					}
					h.census = newCensus(namespaces)
				} else {
					replace := h.random.IntN(3) == 0
					if leaver := h.anyMember(); replace || !grow && len(h.plan) > 1 {
						left = h.plan[leaver]
						delete(h.plan, leaver)
					}
					if replace || left.Empty() {
						joiner = h.join()
					}
				}
				gains := h.divide()
				if !churn {
					changes++
					for name, gained := range gains {
						if name != joiner && !gained.Without(left).Empty() {
							moreMoves++
							break
						}
					}
				}
				if !left.Empty() && joiner == "" {
					leaves, gainers, mostGainers = leaves+1, gainers+len(gains), max(mostGainers, len(gains))
				}
				loads := h.loads()
				if most := loads[len(loads)-1]; float64(most) > max(1.131*h.mean(), h.mean()+1)+2 {
					t.Fatalf("after %d steps the loads are %v", step, loads)
				}
				fullest, emptiest = max(fullest, float64(loads[len(loads)-1])/h.mean()), min(emptiest, float64(loads[0])/h.mean())
				for _, s := range h.plan {
					mostRanges = max(mostRanges, s.NumRanges())
				}
			}
			for _, s := range h.plan {
				ranges += s.NumRanges()
			}
			if mostRanges > maxRanges || mostGainers > c.mostGainers || moreMoves > changes/200 {
				t.Error("there are too many ranges, gainers or moves")
			}
			t.Logf("loads from %.2f to %.2f of the mean; %d ranges at most, %.1f at the end; %.1f gainers of a leave, %d at most; %d of %d changes moved more",
				emptiest, fullest, mostRanges, float64(ranges)/float64(len(h.plan)), float64(gainers)/float64(leaves), mostGainers, moreMoves, changes)
		})
	}
}

func TestNewcomersTogetherGetEqualSharesOfOneRange(t *testing.T) {
	for _, c := range []struct{ members, namespaces int }{{1, 1000}, {8, 1000}, {7, 1000}, {50, 1049}, {8, 9}, {8, 3}, {3, 1}} {
		h := newHistory(t, 1, numbered("tenant", c.namespaces), c.members)
		if loads := h.loads(); loads[len(loads)-1]-loads[0] > 1 {
			t.Errorf("%d members divide %d namespaces into %v", c.members, c.namespaces, loads)
		}
		for _, s := range h.plan {
			if s.NumRanges() > 1 {
				t.Errorf("one of %d members has the ranges %s", c.members, s)
			}
		}
	}
}

func TestANewNamespaceOrTwoMoveNothing(t *testing.T) {
	for _, members := range []int{2, 8, 50} {
		namespaces := numbered("tenant", 1000)
		h := newHistory(t, 1, namespaces, members+1)
		delete(h.plan, h.anyMember())
		h.divide()
		for i := range 200 {
			h.census = newCensus(append(numbered(fmt.Sprint(i, "-team"), 2), namespaces...))
			if gains := h.divide(); len(gains) > 0 {
				t.Fatalf("among %d members, two namespaces moved %v", members, gains)
			}
		}
	}
}

func TestTenantsThatComeOneByOneMoveRarely(t *testing.T) {
	namespaces := append([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, numbered("tenant", 1000)...)
	h := newHistory(t, 1, namespaces[:4], 8)
	var gains, moved int
	for n := 5; n <= len(namespaces); n++ {
		h.census = newCensus(namespaces[:n])
		for _, gained := range h.divide() {
			gains, moved = gains+1, moved+h.census.weigh(gained)
		}
	}
	t.Logf("%d gains moved %d namespaces, and the loads are %v", gains, moved, h.loads())
	if gains > 200 || moved > len(namespaces)*3/2 || float64(slices.Max(h.loads())) > 1.15*h.mean() {
		t.Error("that is too much")
	}
}

func TestScalingDownLeavesFewRanges(t *testing.T) {
	h := newHistory(t, 1, numbered("tenant", 1000), 1)
	for len(h.plan) < 50 {
		h.join()
		h.divide()
	}
	for len(h.plan) > 1 {
		delete(h.plan, h.anyMember())
		h.divide()
		for _, s := range h.plan {
			if s.NumRanges() > maxRanges {
				t.Fatalf("one of %d members has %d ranges", len(h.plan), s.NumRanges())
			}
		}
	}
}
