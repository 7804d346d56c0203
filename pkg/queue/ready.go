package queue

import (
	"cmp"
	"slices"
)

// fairTurn says that one turn in so many goes to lower priorities.
const fairTurn = 10

// readySet orders the entries that a worker could take now.
type readySet[T comparable] struct {
	// levels is sorted by falling priority. Only the two usual priorities
	// keep their level while it is empty.
	levels []level[T]
	len    int
	// passedOver counts the turns in a row that lower priorities have waited.
	passedOver int
}

type level[T comparable] struct {
	priority int
	list[T]
}

func newReadySet[T comparable]() readySet[T] {
	return readySet[T]{levels: []level[T]{{priority: 0}, {priority: LowPriority}}}
}

func (r *readySet[T]) find(priority int) (int, bool) {
	return slices.BinarySearchFunc(r.levels, priority, func(l level[T], p int) int {
		return cmp.Compare(p, l.priority)
	})
}

func (r *readySet[T]) push(e *entry[T]) {
	i, ok := r.find(e.priority)
	if !ok {
		r.levels = slices.Insert(r.levels, i, level[T]{priority: e.priority})
	}
	r.levels[i].push(e)
	r.len++
}

func (r *readySet[T]) remove(e *entry[T]) {
	i, _ := r.find(e.priority)
	r.removeAt(i, e)
}

func (r *readySet[T]) removeAt(i int, e *entry[T]) {
	r.levels[i].remove(e)
	r.len--
	if r.levels[i].len == 0 && e.priority != 0 && e.priority != LowPriority {
		r.levels = slices.Delete(r.levels, i, i+1)
	}
}

// pop removes the entry whose turn it is. The set must not be empty.
func (r *readySet[T]) pop() *entry[T] {
	i := 0
	for r.levels[i].len == 0 {
		i++
	}
	r.passedOver++
	if r.levels[i].len == r.len {
		r.passedOver = 0
	} else if r.passedOver == fairTurn {
		r.passedOver, i = 0, r.longestWaitingBelow(i)
	}
	e := r.levels[i].first
	r.removeAt(i, e)
	return e
}

func (r *readySet[T]) longestWaitingBelow(top int) int {
	best := -1
	for i := top + 1; i < len(r.levels); i++ {
		if e := r.levels[i].first; e != nil && (best < 0 || e.since <= r.levels[best].first.since) {
			best = i
		}
	}
	return best
}
