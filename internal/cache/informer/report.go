package informer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// Stats describe an informer.
type Stats struct {
	Objects, Undecodable int
	// Silence is the longest time that one of its watches has heard nothing.
	Silence time.Duration
}

// Stats returns the current figures.
func (inf *Informer) Stats() (stats Stats) {
	for _, s := range inf.Partitions() {
		stats.Objects += s.store.Len()
		stats.Silence = max(stats.Silence, s.silence())
	}
	stats.Undecodable = len(inf.undecodableInAnyView())
	return stats
}

// undecodableInAnyView returns sorted keys, each once.
func (inf *Informer) undecodableInAnyView() (keys []types.NamespacedName) {
	for _, v := range inf.currentViews() {
		keys = append(keys, v.undecodableKeys()...)
	}
	slices.SortFunc(keys, compareKeys)
	return slices.Compact(keys)
}

// Report describes an informer for a person.
type Report struct {
	Stats
	Kind   schema.GroupVersionKind
	Form   raw.Form
	Synced bool
	// Err is why one of its watches is failing.
	Err error
	// UndecodableKeys are sorted.
	UndecodableKeys []types.NamespacedName
}

// Report returns the current state.
func (inf *Informer) Report() Report {
	r := Report{Stats: inf.Stats(), Kind: inf.Kind(), Form: inf.opts.Type.Form(), Synced: closed(inf.synced)}
	for _, s := range inf.Partitions() {
		if err := s.health.Load().err; err != nil {
			r.Err = s.explain(err)
			break
		}
	}
	r.UndecodableKeys = inf.undecodableInAnyView()
	return r
}

// Bytes returns the size of the records, which it has to visit.
func (inf *Informer) Bytes() int {
	var scale compress.Scale
	for _, s := range inf.Partitions() {
		s.store.Weigh(&scale)
	}
	return scale.Bytes
}
