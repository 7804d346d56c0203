package keyqueue

import (
	"cmp"
	"container/heap"
	"slices"
)

// fairTurn says that LowPriority gets one in so many of the default priority's turns.
const fairTurn = 10

// readySet orders the entries that are due.
type readySet[K, S comparable] struct {
	// levels is sorted by falling priority. Only the two usual priorities
	// keep their level while it is empty.
	levels []level[K, S]
	len    int
	// blocked counts the entries that are also running. Others pass them until they are done.
	blocked int

	strict bool // there is no fair turn
	// passedOver counts the default priority's turns for which LowPriority has waited.
	passedOver int
}

type level[K, S comparable] struct {
	priority int
	list[K, S]
}

func newReadySet[K, S comparable](strict bool) readySet[K, S] {
	return readySet[K, S]{levels: []level[K, S]{{priority: 0}, {priority: LowPriority}}, strict: strict}
}

// free counts the entries that a worker could take now.
func (r *readySet[K, S]) free() int { return r.len - r.blocked }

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
	if e.running() {
		r.blocked++
	}
}

func (r *readySet[K, S]) remove(e *Entry[K, S]) {
	i, _ := r.find(e.Priority)
	r.removeAt(i, e)
}

func (r *readySet[K, S]) removeAt(i int, e *Entry[K, S]) {
	r.levels[i].remove(e)
	r.len--
	if e.running() {
		r.blocked--
	}
	if r.levels[i].len == 0 && e.Priority != 0 && e.Priority != LowPriority {
		r.levels = slices.Delete(r.levels, i, i+1)
	}
}

// pop removes the entry whose turn it is. One must be free.
func (r *readySet[K, S]) pop() *Entry[K, S] {
	i, e := r.firstFreeFrom(0)
	if e.Priority == 0 && !r.strict {
		// The fair turn passes no priority between the two.
		if j, next := r.firstFreeFrom(i + 1); next != nil && next.Priority == LowPriority {
			r.passedOver++
			if r.passedOver == fairTurn {
				i, e = j, next
			}
		}
	}
	if e.Priority == LowPriority {
		r.passedOver = 0
	}
	r.removeAt(i, e)
	return e
}

// firstFreeFrom returns the first entry that isn't running from level i on, or nil, and its level.
func (r *readySet[K, S]) firstFreeFrom(i int) (int, *Entry[K, S]) {
	for ; i < len(r.levels); i++ {
		if e := r.levels[i].firstFree(); e != nil {
			return i, e
		}
	}
	return i, nil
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

// firstFree returns the first entry that isn't running, or nil. It passes at most one for each worker.
func (l *list[K, S]) firstFree() *Entry[K, S] {
	e := l.first
	for e != nil && e.running() {
		e = e.next
	}
	return e
}

// delayHeap holds the delayed entries, the first due on top. Of those that are due at one
// instant, that is the first that was added.
type delayHeap[K, S comparable] struct {
	items []delayed[K, S]
	added uint64
}

type delayed[K, S comparable] struct {
	*Entry[K, S]
	number uint64 // of its add
}

func (h *delayHeap[K, S]) add(e *Entry[K, S])    { heap.Push(h, e) }
func (h *delayHeap[K, S]) remove(e *Entry[K, S]) { heap.Remove(h, int(e.place-firstDelayed)) }

// first returns the entry on top, or nil.
func (h *delayHeap[K, S]) first() *Entry[K, S] {
	if len(h.items) == 0 {
		return nil
	}
	return h.items[0].Entry
}

func (h *delayHeap[K, S]) Len() int { return len(h.items) }

func (h *delayHeap[K, S]) Less(i, j int) bool {
	a, b := h.items[i], h.items[j]
	return a.due < b.due || a.due == b.due && a.number < b.number
}

func (h *delayHeap[K, S]) Swap(i, j int) {
	s := h.items
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = firstDelayed+place(i), firstDelayed+place(j)
}

func (h *delayHeap[K, S]) Push(x any) {
	e := x.(*Entry[K, S])
	e.place = firstDelayed + place(len(h.items))
	h.added++
	h.items = append(h.items, delayed[K, S]{e, h.added})
}

func (h *delayHeap[K, S]) Pop() any {
	s, n := h.items, len(h.items)-1
	e := s[n].Entry
	s[n] = delayed[K, S]{}
	h.items = s[:n]
	if cap(s) > 256 && n < cap(s)/8 {
		h.items = append([]delayed[K, S](nil), s[:n]...)
	}
	return e
}
