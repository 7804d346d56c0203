package queue

import "hash/maphash"

const minBuckets = 16

var seed = maphash.MakeSeed()

func hashOf[T comparable](key T) uint64 { return maphash.Comparable(seed, key) }

// index finds the entry of a key. Unlike a map, it hashes a key once for its whole stay,
// and gives its memory back.
type index[T comparable] struct {
	buckets []*entry[T] // chained by sameBucket; the length is a power of two
	len     int
}

func (x *index[T]) bucket(hash uint64) **entry[T] { return &x.buckets[hash&uint64(len(x.buckets)-1)] }

func (x *index[T]) find(key T, hash uint64) *entry[T] {
	if x.len == 0 {
		return nil
	}
	e := *x.bucket(hash)
	for e != nil && (e.hash != hash || e.key != key) {
		e = e.sameBucket
	}
	return e
}

func (x *index[T]) add(e *entry[T]) {
	if x.len++; x.len > len(x.buckets) {
		x.resize(max(minBuckets, 4*len(x.buckets)))
	}
	x.link(e)
}

func (x *index[T]) link(e *entry[T]) {
	head := x.bucket(e.hash)
	e.sameBucket, *head = *head, e
}

func (x *index[T]) remove(e *entry[T]) {
	link := x.bucket(e.hash)
	for *link != e {
		link = &(*link).sameBucket
	}
	*link = e.sameBucket
	if x.len--; len(x.buckets) > 16*minBuckets && x.len < len(x.buckets)/64 {
		x.resize(len(x.buckets) / 16)
	}
}

func (x *index[T]) resize(n int) {
	old := x.buckets
	x.buckets = make([]*entry[T], n)
	for _, e := range old {
		for e != nil {
			next := e.sameBucket
			x.link(e)
			e = next
		}
	}
}
