package sharding

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/vane/vane/internal/cache/slots"
)

// census is the slots of the namespaces that exist, in ascending order. A set weighs as many as it has.
type census []slots.Slot

func newCensus(namespaces []string) census {
	c := make(census, len(namespaces))
	for i, name := range namespaces {
		c[i] = slots.OfNamespace(name)
	}
	slices.Sort(c)
	return slices.Compact(c)
}

// evenCensus weighs a set by its width.
func evenCensus() census {
	const bits = 12
	c := make(census, 1<<bits)
	for i := range c {
		c[i] = slots.Slot(i) << (32 - bits)
	}
	return c
}

func (c census) in(r slots.Range) census {
	from, _ := slices.BinarySearch(c, r.First)
	return c[from:sort.Search(len(c), func(i int) bool { return c[i] > r.Last })]
}

func (c census) weigh(s slots.Set) (weight int) {
	for r := range s.Ranges() {
		weight += len(c.in(r))
	}
	return weight
}

// These are percentages of the mean load. The fields of [balance] say what they do.
const lowPercent, highPercent, limitPercent, minCutPercent = 90, 110, 113, 4

// slack is how many namespaces above its limit a member may grow, so that a new one or two move nothing.
const slack = 2

// maxRanges is how many ranges a member may have before its lightest go to their neighbours.
const maxRanges = slots.MaxSelectorRanges / 4

// balance is a division of the namespaces while it is being changed.
//
// Each gain costs a member a list, and each range a term in its selectors. So loads may differ
// a little, which lets a few members make up for one that comes or goes, mostly with whole ranges.
// Say 8 members have 125 namespaces each, and one leaves. The mean is now 142, and each of the 7 may be
// filled to 157. So 4 of them take the 125, and the other 3 list nothing.
type balance struct {
	census     census
	members    []*portion // by name
	unassigned *portion   // the slots that no member has

	// These are weights. No member gives up so much that it falls below low, or is filled above high.
	low, mean, high int
	// A member above limit must give to a newcomer. One above limit and slack gives to the others.
	limit int
	// minCut is too little to be worth a range of its own.
	minCut int
}

// portion is the slots that a member is to have, and their weight.
type portion struct {
	slots slots.Set
	load  int
}

// divide returns the members' slots after the least change that leaves no slot out, and no member
// without a share. If rebalance is set, it also takes from members that have grown too full.
// There must be a member and a namespace, and no slot twice.
func (c census) divide(before map[string]slots.Set, rebalance bool) map[string]slots.Set {
	total, n := len(c), len(before)
	unassigned := slots.All.Without(union(slices.Collect(maps.Values(before))))
	b := &balance{census: c, unassigned: &portion{unassigned, c.weigh(unassigned)}, mean: max(1, total/n)}
	ofMean := func(percent int) int { return total * percent / 100 / n }
	b.low, b.high = max(1, ofMean(lowPercent)), max((total+n-1)/n, ofMean(highPercent))
	b.limit, b.minCut = max(b.high, ofMean(limitPercent)), ofMean(minCutPercent)

	names := slices.Sorted(maps.Keys(before))
	var newcomers []*portion
	for _, name := range names {
		m := &portion{before[name], c.weigh(before[name])}
		b.members = append(b.members, m)
		if m.slots.Empty() {
			newcomers = append(newcomers, m)
		}
	}
	for i, m := range newcomers {
		b.fill(m, max(1, total*(i+1)/n-total*i/n)) // spreads the remainder
	}
	b.assignRest()
	for _, m := range b.members {
		b.limitRanges(m)
		if rebalance && m.load > b.limit+slack {
			b.shedSurplus(m)
		}
	}

	after := make(map[string]slots.Set, n)
	for i, name := range names {
		after[name] = b.members[i].slots
	}
	return after
}

// fill gives a newcomer its share: of the unassigned slots, and then of the fullest members.
func (b *balance) fill(m *portion, share int) {
	if b.unassigned.load > 0 && b.unassigned.load <= b.high {
		b.transfer(b.unassigned.slots, b.unassigned, m)
	}
	b.move(share-m.load, b.unassigned, m)
	donors := slices.SortedStableFunc(slices.Values(b.members), func(x, y *portion) int { return byLoad(y, x) })
	tooFull := slices.IndexFunc(donors, func(donor *portion) bool { return donor.load <= b.limit })
	for _, donor := range donors[:tooFull] {
		b.move(min(donor.load-b.high, share-m.load), donor, m)
	}
	// One more donor means one more range, which isn't worth the last tenth of a share.
	for i, donor := range donors {
		if i < tooFull || m.load < b.low {
			b.move(min(donor.load-b.low, share-m.load), donor, m)
		}
	}
}

// assignRest gives each unassigned range to a neighbour that has room, and the rest to the emptiest members.
func (b *balance) assignRest() {
	for _, r := range b.lightestFirst(b.unassigned.slots) {
		m, weight := b.neighbour(r), len(b.census.in(r))
		if weight == 0 || m.load+weight <= b.high {
			b.transfer(slots.Of(r), b.unassigned, m)
		}
	}
	for !b.unassigned.slots.Empty() {
		m := slices.MinFunc(b.members, byLoad)
		b.move(b.high-m.load, b.unassigned, m)
	}
}

// limitRanges keeps the ranges of m few, whatever the history.
func (b *balance) limitRanges(m *portion) {
	if m.slots.NumRanges() <= maxRanges {
		return
	}
	for _, r := range b.lightestFirst(m.slots)[:m.slots.NumRanges()-maxRanges*3/4] {
		b.transfer(slots.Of(r), m, b.neighbour(r))
	}
}

// shedSurplus moves the surplus of m to the emptiest members.
func (b *balance) shedSurplus(m *portion) {
	for m.load > b.high {
		to := slices.MinFunc(b.members, byLoad)
		b.move(min(m.load-b.mean, b.high-to.load), m, to)
	}
}

// move moves at most that weight, and at least one namespace if it can. It cuts no more than one range.
func (b *balance) move(weight int, from, to *portion) {
	if weight <= 0 {
		return
	}
	// A range that touches the gainer's merges with them.
	ranges := b.lightestFirst(from.slots)
	slices.Reverse(ranges)
	slices.SortStableFunc(ranges, func(x, y slots.Range) int { return touches(to.slots, y) - touches(to.slots, x) })

	left := weight
	var tooHeavy []slots.Range
	for _, r := range ranges {
		if w := len(b.census.in(r)); w > left {
			tooHeavy = append(tooHeavy, r)
		} else if w > 0 || touches(to.slots, r) > 0 {
			b.transfer(slots.Of(r), from, to)
			left -= w
		}
	}
	if left == 0 || len(tooHeavy) == 0 {
		return
	}
	r := tooHeavy[0]
	if touches(to.slots, r) == 0 && left < weight && left <= b.minCut {
		return
	}
	// The cut is halfway between two namespaces.
	inside := b.census.in(r)
	below := func(i int) slots.Slot { return inside[i-1] + (inside[i]-inside[i-1])/2 }
	if to.slots.Has(r.Last + 1) {
		r.First = below(len(inside)-left) + 1
	} else {
		r.Last = below(left)
	}
	b.transfer(slots.Of(r), from, to)
}

func (b *balance) transfer(s slots.Set, from, to *portion) {
	weight := b.census.weigh(s)
	from.slots, from.load = from.slots.Without(s), from.load-weight
	to.slots, to.load = to.slots.With(s), to.load+weight
}

// neighbour returns the emptier of the members on both sides of r, which is a whole range of someone's.
func (b *balance) neighbour(r slots.Range) (emptier *portion) {
	for _, m := range b.members {
		if touches(m.slots, r) > 0 && (emptier == nil || m.load < emptier.load) {
			emptier = m
		}
	}
	return emptier
}

func (b *balance) lightestFirst(s slots.Set) []slots.Range {
	return slices.SortedStableFunc(s.Ranges(), func(x, y slots.Range) int {
		return cmp.Compare(len(b.census.in(x)), len(b.census.in(y)))
	})
}

func byLoad(x, y *portion) int { return cmp.Compare(x.load, y.load) }

// touches returns on how many sides s borders on r.
func touches(s slots.Set, r slots.Range) (sides int) {
	if r.First > 0 && s.Has(r.First-1) {
		sides++
	}
	if r.Last+1 > 0 && s.Has(r.Last+1) {
		sides++
	}
	return sides
}
