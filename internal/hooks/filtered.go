package hooks

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
)

// CauseFiltered is among the causes of a NotFound from a cache whose selectors may hide the object.
const CauseFiltered metav1.CauseType = "CacheSelector"

// FilteredRead rides on the context of a Get for an object that exists, although a cache has
// denied it. A cache that misses it again, and has selectors, asks the server for it without them.
type FilteredRead struct {
	// Kind and Name tell this read from those that a wrapper makes for its own purposes.
	Kind schema.GroupKind
	Name string
	// Filter is set by the cache if its selectors hide the object.
	Filter atomic.Pointer[informer.Filter]
}

type filteredReadKey struct{}

// Into returns the context for the read.
func (r *FilteredRead) Into(ctx context.Context) context.Context {
	if ctx == nil { // as operators' tests pass it
		ctx = context.Background()
	}
	return context.WithValue(ctx, filteredReadKey{}, r)
}

// FilteredReadFrom returns nil unless ctx has a FilteredRead for that object. ctx may be nil.
func FilteredReadFrom(ctx context.Context, kind schema.GroupKind, name string) *FilteredRead {
	if ctx != nil {
		if r, ok := ctx.Value(filteredReadKey{}).(*FilteredRead); ok && r.Kind == kind && r.Name == name {
			return r
		}
	}
	return nil
}
