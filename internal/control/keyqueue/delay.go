package keyqueue

import "container/heap"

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
