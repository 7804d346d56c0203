package keyqueue

// list is a first-in, first-out list of entries. It is a ring: the last is the first's prev.
type list[K, S comparable] struct{ first *Entry[K, S] }

// last returns nil if the list is empty.
func (l list[K, S]) last() *Entry[K, S] {
	if l.first == nil {
		return nil
	}
	return l.first.prev
}

// after returns the entry that follows e, or nil.
func (l list[K, S]) after(e *Entry[K, S]) *Entry[K, S] {
	if e.next == l.first {
		return nil
	}
	return e.next
}

func (l *list[K, S]) push(e *Entry[K, S]) {
	if l.first == nil {
		l.first, e.prev, e.next = e, e, e
	} else {
		e.linkBefore(l.first)
	}
}

func (e *Entry[K, S]) linkBefore(next *Entry[K, S]) {
	e.prev, e.next = next.prev, next
	e.prev.next, next.prev = e, e
}

func (l *list[K, S]) remove(e *Entry[K, S]) {
	if l.first == e {
		l.first = l.after(e)
	}
	e.prev.next, e.next.prev = e.next, e.prev
	e.prev, e.next = nil, nil
}

func (l *list[K, S]) insert(e, before *Entry[K, S]) {
	e.linkBefore(before)
	if l.first == before {
		l.first = e
	}
}

func (l *list[K, S]) moveToBack(e *Entry[K, S]) {
	if l.first == e {
		l.first = e.next
	} else {
		l.remove(e)
		l.push(e)
	}
}
