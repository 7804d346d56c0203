package informer

const (
	// An empty fifo keeps room for at most this many items.
	idleRoom = 16
	maxChunk = 512
)

// fifo is a queue in chunks. A long one is never copied, and gives its memory back as it is read.
type fifo[T any] struct {
	first, last *chunk[T]
	next        int // in first
	len         int
}

type chunk[T any] struct {
	items []T
	later *chunk[T]
}

func (f *fifo[T]) push(item T) {
	if f.last == nil || len(f.last.items) == cap(f.last.items) {
		added := &chunk[T]{items: make([]T, 0, min(f.len+2, maxChunk))}
		if f.last == nil {
			f.first = added
		} else {
			f.last.later = added
		}
		f.last = added
	}
	f.last.items = append(f.last.items, item)
	f.len++
}

// pop must not be called on an empty fifo.
func (f *fifo[T]) pop() (item T) {
	c := f.first
	item, c.items[f.next] = c.items[f.next], item
	f.next++
	f.len--
	switch {
	case f.next < len(c.items):
	case f.len > 0:
		f.first, f.next = c.later, 0
	case cap(c.items) > idleRoom:
		*f = fifo[T]{}
	default:
		c.items, f.next = c.items[:0], 0
	}
	return item
}
