package keyqueue

import (
	"cmp"
	"slices"
)

// fairTurn says that one turn in so many goes to lower priorities.
const fairTurn = 10

// readySet orders the entries that a worker could take now.
type readySet[K, S comparable] struct {
	// levels is sorted by falling priority. Only the two usual priorities
	// keep their level while it is empty.
	levels []level[K, S]
	len    int
	// passedOver counts the turns in a row that lower priorities have waited.
	passedOver int
}

type level[K, S comparable] struct {
	priority int
	list[K, S]
}

func newReadySet[K, S comparable]() readySet[K, S] {
	return readySet[K, S]{levels: []level[K, S]{{priority: 0}, {priority: LowPriority}}}
}

func (r *readySet[K, S]) find(priority int) (int, bool) {
	return slices.BinarySearchFunc(r.levels, priority, func(l level[K, S], p int) int {
		return cmp.Compare(p, l.priority)
	})
}

func (r *readySet[K, S]) push(e *Entry[K, S]) {
	i, ok := r.find(e.Priority)
	if !ok {
		r.levels = slices.Insert(r.levels, i, level[K, S]{priority: e.Priority})
	}
	r.levels[i].push(e)
	r.len++
}

func (r *readySet[K, S]) remove(e *Entry[K, S]) {
	i, _ := r.find(e.Priority)
	r.removeAt(i, e)
}

func (r *readySet[K, S]) removeAt(i int, e *Entry[K, S]) {
	r.levels[i].remove(e)
	r.len--
	if r.levels[i].len == 0 && e.Priority != 0 && e.Priority != LowPriority {
		r.levels = slices.Delete(r.levels, i, i+1)
	}
}

// pop removes the entry whose turn it is. The set must not be empty.
func (r *readySet[K, S]) pop() *Entry[K, S] {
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

func (r *readySet[K, S]) longestWaitingBelow(top int) int {
	best := -1
	for i := top + 1; i < len(r.levels); i++ {
		if e := r.levels[i].first; e != nil && (best < 0 || e.due <= r.levels[best].first.due) {
			best = i
		}
	}
	return best
}

// list is a first-in, first-out list of entries.
type list[K, S comparable] struct {
	first, last *Entry[K, S]
	len         int
}

func (l *list[K, S]) push(e *Entry[K, S]) {
	e.prev, e.next = l.last, nil
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
	l.len++
}

func (l *list[K, S]) remove(e *Entry[K, S]) {
	if e.prev == nil {
		l.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
	l.len--
}

// delayHeap holds the delayed entries, the first due on top.
type delayHeap[K, S comparable] []*Entry[K, S]

func (h *delayHeap[K, S]) Len() int           { return len(*h) }
func (h *delayHeap[K, S]) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *delayHeap[K, S]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].position, s[j].position = int32(i), int32(j)
}

func (h *delayHeap[K, S]) Push(x any) {
	e := x.(*Entry[K, S])
	e.position = int32(len(*h))
	*h = append(*h, e)
}

func (h *delayHeap[K, S]) Pop() any {
	s, n := *h, len(*h)-1
	e := s[n]
	s[n] = nil
	*h = s[:n]
	if cap(s) > 256 && n < cap(s)/8 {
		*h = append(delayHeap[K, S](nil), s[:n]...)
	}
	return e
}
