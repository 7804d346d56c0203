package readtrack

import (
	"iter"
	"slices"

	"github.com/vane/vane/internal/shrink"
)

// graph ties keys to their dependencies. It holds only keys that are running or
// depend on something, and is not safe for concurrent use.
type graph[K comparable] struct {
	readers shrink.Map[K, *reader[K]]
	edges   shrink.Map[ends[K], *edge[K]]
	visit   uint64 // counts the calls of dependents
}

// reader is a key that has read.
type reader[K comparable] struct {
	key     K
	edges   []*edge[K]
	running int
	runs    uint64 // begun so far
	visit   uint64 // the last that found it
}

type ends[K comparable] struct {
	reader     *reader[K]
	dependency *dependency[K]
}

type edge[K comparable] struct {
	ends[K]
	at  int    // in the dependency's edges
	run uint64 // the reader's last that made this read
}

// begin starts a run of key. What it read before stays in force until finish.
func (g *graph[K]) begin(key K) *reader[K] {
	r := g.readers.Get(key)
	if r == nil {
		r = &reader[K]{key: key}
		g.readers.Set(key, r)
	}
	r.running++
	r.runs++
	return r
}

// depend notes a read of r's current run.
func (g *graph[K]) depend(r *reader[K], d *dependency[K]) {
	l := g.edges.Get(ends[K]{r, d})
	if l == nil {
		l = &edge[K]{ends: ends[K]{r, d}, at: len(d.edges)}
		g.edges.Set(l.ends, l)
		r.edges, d.edges = append(r.edges, l), append(d.edges, l)
	}
	l.run = r.runs
}

// finish ends r's run of that number. One that succeeded keeps only what it has read itself.
func (g *graph[K]) finish(r *reader[K], run uint64, succeeded bool) {
	r.running--
	g.prune(r, func(l *edge[K]) bool { return succeeded && l.run < run })
}

// forget drops all that r has read.
func (g *graph[K]) forget(r *reader[K]) {
	g.prune(r, func(*edge[K]) bool { return true })
}

func (g *graph[K]) prune(r *reader[K], obsolete func(*edge[K]) bool) {
	r.edges = trimmed(slices.DeleteFunc(r.edges, func(l *edge[K]) bool {
		if !obsolete(l) {
			return false
		}
		g.unlink(l)
		return true
	}))
	if r.running == 0 && len(r.edges) == 0 {
		g.readers.Delete(r.key)
	}
}

func (g *graph[K]) unlink(l *edge[K]) {
	g.edges.Delete(l.ends)
	d := l.dependency
	last := len(d.edges) - 1
	d.edges[l.at] = d.edges[last]
	d.edges[l.at].at = l.at
	d.edges[last] = nil
	if d.edges = trimmed(d.edges[:last]); last == 0 {
		d.index.remove(d)
	}
}

// trimmed gives back the memory of a slice that was once much longer.
func trimmed[E any](s []E) []E {
	if cap(s) > 16 && cap(s) > 4*len(s) {
		return append([]E(nil), s...)
	}
	return s
}

// dependents appends, once each, the keys that have one of the dependencies.
func (g *graph[K]) dependents(keys []K, dependencies iter.Seq[*dependency[K]]) []K {
	g.visit++
	for d := range dependencies {
		for _, l := range d.edges {
			if l.reader.visit != g.visit {
				l.reader.visit = g.visit
				keys = append(keys, l.reader.key)
			}
		}
	}
	return keys
}
