package hooks

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
)

// Read is a Get or a List that is about to be made.
type Read struct {
	Cluster *Identity
	Kind    schema.GroupVersionKind
	Topic   change.Topic

	// Key has no name for a List, and then no namespace for all of them.
	Key    types.NamespacedName
	Labels labels.Selector
	Fields fields.Selector
}

// Tracker hears of the reads of one reconcile. It is safe for concurrent use.
type Tracker interface {
	// Track calls read, which makes the read that r describes, and returns its error.
	Track(r Read, read func() error) error
	// Untracked tells of a read that has gone past Vane's caches. It has no Topic.
	Untracked(r Read)
}

// TrackWith makes t hear of the reads. Call it before the reconciler.
func (r *Run) TrackWith(t Tracker) { r.tracker.Store(&t) }

// Tracker returns nil unless r is a running reconcile whose reads are tracked.
func (r *Run) Tracker() Tracker {
	if r != nil {
		if t := r.tracker.Load(); t != nil {
			return *t
		}
	}
	return nil
}
