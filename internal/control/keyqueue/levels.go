package keyqueue

import "k8s.io/utils/third_party/forked/golang/btree"

// level is the line of one priority.
type level[K, S comparable] struct {
	priority      int
	len           int
	clusters      list[clusterKey, clusterState[K, S]]
	higher, lower *level[K, S]
}

// levels are linked by falling priority. Only the two usual priorities keep their level while it is empty.
type levels[K, S comparable] struct {
	top, normal, low *level[K, S]
	// all is made when a third comes. A program may give each key a priority of its own.
	all *btree.BTree[*level[K, S]]
}

func newLevels[K, S comparable]() levels[K, S] {
	normal, low := &level[K, S]{}, &level[K, S]{priority: LowPriority}
	normal.lower, low.higher = low, normal
	return levels[K, S]{top: normal, normal: normal, low: low}
}

// of returns the level of a priority, which it adds if need be.
func (ls *levels[K, S]) of(priority int) *level[K, S] {
	switch priority {
	case 0:
		return ls.normal
	case LowPriority:
		return ls.low
	}
	if ls.all == nil {
		ls.all = btree.New(16, func(a, b *level[K, S]) bool { return a.priority < b.priority })
		ls.all.ReplaceOrInsert(ls.normal)
		ls.all.ReplaceOrInsert(ls.low)
	}
	l := &level[K, S]{priority: priority, lower: ls.top}
	ls.all.AscendGreaterOrEqual(l, func(higher *level[K, S]) bool {
		l.higher, l.lower = higher, higher.lower
		return false
	})
	if l.higher != nil && l.higher.priority == priority {
		return l.higher
	}
	ls.all.ReplaceOrInsert(l)
	ls.link(l.higher, l)
	ls.link(l, l.lower)
	return l
}

// link makes two levels neighbours. Either may be nil, for an end.
func (ls *levels[K, S]) link(higher, lower *level[K, S]) {
	if higher == nil {
		ls.top = lower
	} else {
		higher.lower = lower
	}
	if lower != nil {
		lower.higher = higher
	}
}

// tidy removes l if it is empty and unusual.
func (ls *levels[K, S]) tidy(l *level[K, S]) {
	if l.len == 0 && l != ls.normal && l != ls.low {
		ls.all.Delete(l)
		ls.link(l.higher, l.lower)
	}
}
