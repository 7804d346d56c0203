package informer

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/merge"
	"github.com/vane/vane/internal/encoding/raw"
)

// Filter is the selectors of a watch. Either may be nil.
type Filter struct {
	Labels labels.Selector
	Fields fields.Selector
}

// Empty reports whether it leaves nothing out.
func (f Filter) Empty() bool {
	return (f.Labels == nil || f.Labels.Empty()) && (f.Fields == nil || f.Fields.Empty())
}

func (f *Filter) String() string {
	var parts []string
	if f.Labels != nil && !f.Labels.Empty() {
		parts = append(parts, fmt.Sprintf("label selector %q", f.Labels))
	}
	if f.Fields != nil && !f.Fields.Empty() {
		parts = append(parts, fmt.Sprintf("field selector %q", f.Fields))
	}
	return strings.Join(parts, " and ")
}

// GetFiltered looks on the server for an object that the user's selectors keep out of the
// cache. If there is one, it replaces obj with it, untransformed, and returns those selectors.
// It returns nil if the object doesn't exist, or if only its event is late.
func (v *View) GetFiltered(ctx context.Context, key types.NamespacedName, obj runtime.Object) (*Filter, error) {
	p := v.filtering(key)
	if p == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, keyTimeout)
	defer cancel()
	watched := p.Endpoint
	filter := &Filter{watched.Labels, watched.Fields}
	whole := watched
	whole.Labels, whole.Fields = nil, nil

	// Only the server knows what a field selector means.
	selected, err := watched.Get(ctx, key)
	var hidden raw.Object
	if err == nil && selected.Data == nil {
		hidden, err = whole.Get(ctx, key)
	}
	if err == nil && hidden.Data != nil {
		err = v.Type.Decode(hidden, obj)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("checking whether the cache's %s hides it: %w", filter, err)
	case hidden.Data == nil:
		return nil, nil
	}
	merge.Remember(obj.(metav1.Object), v.Kind(), hidden)
	return filter, nil
}

// MayFilter reports whether an object of that key could exist, and not be watched.
func (v *View) MayFilter(key types.NamespacedName) bool { return v.filtering(key) != nil }

// filtering returns the partition of a key, if its selectors may keep that object out.
func (v *View) filtering(key types.NamespacedName) *Partition {
	partitions := v.partitions.Load().mayHold(store.Scope(key))
	if len(partitions) == 1 && !partitions[0].ByName && (partitions[0].filtered() || !partitions[0].fields.allows(store.Scope(key))) {
		return partitions[0]
	}
	return nil
}
