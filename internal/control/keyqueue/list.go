package keyqueue

// list is a first-in, first-out list of entries.
type list[K, S comparable] struct {
	first, last *Entry[K, S]
}

func (l *list[K, S]) push(e *Entry[K, S]) {
	e.prev, e.next = l.last, nil
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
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
}

func (l *list[K, S]) moveToBack(e *Entry[K, S]) {
	if e != l.last {
		l.remove(e)
		l.push(e)
	}
}
