package keyqueue

import "hash/maphash"

const (
	minBuckets = 16
	// maxSpare is how many blank entries an index keeps for reuse.
	maxSpare = 64
)

var seed = maphash.MakeSeed()

func hashOf[K comparable](key K) uint32 { return uint32(maphash.Comparable(seed, key)) }

// index finds the entry of a key. Unlike a map, it hashes a key once for its whole stay,
// and gives its memory back.
type index[K, S comparable] struct {
	buckets []*Entry[K, S] // chained by sameBucket; the length is a power of two
	len     int
	spare   []*Entry[K, S]
}

func (x *index[K, S]) bucket(hash uint32) **Entry[K, S] {
	return &x.buckets[hash&uint32(len(x.buckets)-1)]
}

func (x *index[K, S]) find(key K, hash uint32) *Entry[K, S] {
	if x.len == 0 {
		return nil
	}
	e := *x.bucket(hash)
	for e != nil && (e.hash != hash || e.Key != key) {
		e = e.sameBucket
	}
	return e
}

// findOrAdd returns key's entry, which is blank if it is new.
func (x *index[K, S]) findOrAdd(key K, hash uint32) (e *Entry[K, S], isNew bool) {
	if e = x.find(key, hash); e != nil {
		return e, false
	}
	if last := len(x.spare) - 1; last < 0 {
		e = &Entry[K, S]{}
	} else {
		e, x.spare[last], x.spare = x.spare[last], nil, x.spare[:last]
	}
	e.Key, e.hash = key, hash
	x.len++
	if x.len > len(x.buckets) {
		x.resize(max(minBuckets, 4*len(x.buckets)))
	}
	x.link(e)
	return e, true
}

func (x *index[K, S]) link(e *Entry[K, S]) {
	head := x.bucket(e.hash)
	e.sameBucket, *head = *head, e
}

// remove forgets e, which must not be used afterwards.
func (x *index[K, S]) remove(e *Entry[K, S]) {
	link := x.bucket(e.hash)
	for *link != e {
		link = &(*link).sameBucket
	}
	*link = e.sameBucket
	x.len--
	if len(x.buckets) > 16*minBuckets && x.len < len(x.buckets)/64 {
		x.resize(len(x.buckets) / 16)
	}
	if len(x.spare) < maxSpare {
		*e = Entry[K, S]{}
		x.spare = append(x.spare, e)
	}
}

func (x *index[K, S]) resize(n int) {
	old := x.buckets
	x.buckets = make([]*Entry[K, S], n)
	for _, e := range old {
		for e != nil {
			next := e.sameBucket
			x.link(e)
			e = next
		}
	}
}

// all yields each entry. None may be added or removed meanwhile.
func (x *index[K, S]) all(yield func(*Entry[K, S]) bool) {
	for _, e := range x.buckets {
		for ; e != nil; e = e.sameBucket {
			if !yield(e) {
				return
			}
		}
	}
}
