package cache

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
)

// ErrCacheNotStarted is the error of a read before Start.
type ErrCacheNotStarted struct{}

func (*ErrCacheNotStarted) Error() string {
	return "the cache is not started, can not read objects: before the manager starts, read through its GetAPIReader"
}

// ErrResourceNotCached is the error, under ReaderFailOnMissingInformer, of a read of
// a kind that has no informer. Reads return a pointer to it.
type ErrResourceNotCached struct {
	GVK schema.GroupVersionKind
}

func (e ErrResourceNotCached) Error() string {
	return fmt.Sprintf("%s is not cached: watch it, or call GetInformer first", e.GVK)
}

// UndecodableError says that an object exists, but doesn't fit the Go type that reads
// it. Get returns a pointer to one. A List returns the other items, together with an
// error that wraps one for each of the first ten objects that it left out.
//
// Its fields are Kind, Key and Cause, which names the field of the object.
type UndecodableError = informer.UndecodableError
