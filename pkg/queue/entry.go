package queue

import (
	"container/heap"
	"time"
)

// entry is a key that is pending, running or both. Times count from the queue's start.
type entry[T comparable] struct {
	key      T
	priority int // of the pending run

	hash       uint64
	sameBucket *entry[T]

	pending bool // the key is to be handed out (again)
	running bool // a worker has the key
	delayed bool // pending, and in the heap until due

	heapIndex int32
	due       time.Duration

	// A running entry is in the list of those. One that is pending and neither
	// delayed nor running is ready, and in the list of its priority.
	prev, next *entry[T]
	since      time.Duration // when it entered that list
}

// list is a first-in, first-out list of entries.
type list[T comparable] struct {
	first, last *entry[T]
	len         int
}

func (l *list[T]) push(e *entry[T]) {
	e.prev, e.next = l.last, nil
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
	l.len++
}

func (l *list[T]) remove(e *entry[T]) {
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
type delayHeap[T comparable] []*entry[T]

var _ heap.Interface = (*delayHeap[int])(nil)

func (h *delayHeap[T]) Len() int           { return len(*h) }
func (h *delayHeap[T]) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *delayHeap[T]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = int32(i), int32(j)
}

func (h *delayHeap[T]) Push(x any) {
	e := x.(*entry[T])
	e.delayed, e.heapIndex = true, int32(len(*h))
	*h = append(*h, e)
}

func (h *delayHeap[T]) Pop() any {
	s, n := *h, len(*h)-1
	e := s[n]
	e.delayed, s[n] = false, nil
	*h = s[:n]
	if cap(s) > 256 && n < cap(s)/8 {
		*h = append(delayHeap[T](nil), s[:n]...)
	}
	return e
}
