package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/log"
)

// cachedReads is a client's CacheOptions, ready for use.
type cachedReads struct {
	Reader
	uncached     map[schema.GroupVersionKind]bool
	unstructured bool
	// wrapped says that Reader is not itself a cache of Vane's, so each read needs a receipt.
	wrapped bool
	// required says that the program has asked to read its own writes.
	required bool

	log    logr.Logger
	warned sync.Map // of the reads that checkAnswer has logged
}

func (c *client) useCache(options Options) error {
	o := options.Cache
	c.cache = &cachedReads{
		Reader: o.Reader, uncached: map[schema.GroupVersionKind]bool{}, unstructured: o.Unstructured,
		required: ptr.Deref(o.EnableReadYourWritesConsistency, false), log: options.Log,
	}
	if options.Log.IsZero() {
		c.cache.log = log.Log
	}
	for _, obj := range o.DisableFor {
		gvk, err := c.GroupVersionKindFor(obj)
		if err != nil {
			return fmt.Errorf("Cache.DisableFor: %w", err)
		}
		c.cache.uncached[gvk] = true
	}
	cache, bare := o.Reader.(hooks.Cache)
	c.cache.wrapped = !bare
	if !ptr.Deref(o.EnableReadYourWritesConsistency, true) {
		return nil
	}
	c.ownWrites = hooks.NewWriter(c.identity, options.Hooks)
	switch {
	case bare:
		return c.checkAnswer(&hooks.Answer{Cache: cache}, schema.GroupKind{})
	case c.cache.required && !c.ownWrites.HasCaches():
		return c.checkWrapper()
	}
	return nil
}

// checkWrapper finds out early about a Reader with no cache of Vane's behind it. Any kind
// serves for that, since each read is checked again.
func (c *client) checkWrapper() (err error) {
	answer := hooks.Probe(func(ctx context.Context) {
		err = c.cache.Get(ctx, ObjectKey{Name: hooks.ProbeName}, &corev1.Namespace{})
	})
	if answer == nil && errors.Is(err, context.Canceled) {
		return nil // The wrapper has stopped at the probe's context.
	}
	return c.checkAnswer(answer, schema.GroupKind{})
}

// isCached reports whether reads into obj go to the cache. An object whose kind
// can't be told is left to the live path, which reports that.
func (c *client) isCached(ctx context.Context, obj runtime.Object) bool {
	child := hooks.ChildReadFrom(ctx)
	if c.cache == nil || child != nil && child.Live {
		return false
	}
	if _, schemaless := obj.(runtime.Unstructured); schemaless && !c.cache.unstructured && child == nil {
		return false
	}
	if len(c.cache.uncached) == 0 {
		return true
	}
	gvk, err := c.itemKind(obj)
	return err == nil && !c.cache.uncached[gvk]
}

// readWrapped makes a read into obj through a wrapper, and checks each cache that it reaches.
func (c *client) readWrapped(ctx context.Context, key ObjectKey, obj runtime.Object, read func(context.Context) error) error {
	if ctx == nil { // as operators' tests pass it
		ctx = context.Background()
	}
	gvk, _ := c.itemKind(obj) // an unknown kind is empty
	kind := gvk.GroupKind()
	var answered atomic.Bool
	err := read(hooks.WithReceipt(ctx, func(answer hooks.Answer) error {
		if other, err := c.itemKind(answer.Object); err == nil && other.GroupKind() != kind {
			return nil // a read of the wrapper's own
		}
		answered.Store(true)
		return c.checkAnswer(&answer, kind)
	}))
	if answered.Load() {
		return err
	}
	c.noteUntracked(ctx, key, obj)
	if err != nil {
		return err // A wrapper may refuse a read by itself, which says nothing of where others go.
	}
	return c.checkAnswer(nil, kind)
}

// checkAnswer makes whoever answers the reads of a kind show the client's writes. If it can't,
// it returns an error or logs, as the options say. An empty kind stands for all.
func (c *client) checkAnswer(answer *hooks.Answer, kind schema.GroupKind) error {
	if c.ownWrites == nil {
		return nil
	}
	cause := "they don't reach a cache of Vane's with their context"
	if answer != nil {
		if answer.Cache == nil || c.ownWrites.ReadsFrom(answer.Cache, kind) {
			return nil
		}
		cause = fmt.Sprintf("the cache watches the cluster %s, and the client writes to %s", answer.Cache.Identity(), c.identity)
	}
	// With no cache of Vane's at all, one line tells of all kinds, and the manager may have logged it.
	reads, none := fmt.Sprintf("reads through %T", c.cache.Reader), !c.ownWrites.HasCaches()
	if !none && !kind.Empty() {
		reads += " of the kind " + kind.Kind
	}
	if c.cache.required {
		return fmt.Errorf("EnableReadYourWritesConsistency is true, but %s can't show the client's writes: %s", reads, cause)
	}
	_, warned := c.cache.warned.LoadOrStore(reads, nil)
	if !warned && none && c.cluster != nil {
		warned = c.cluster.WarnedOfCache.Swap(true)
	}
	if !warned {
		c.cache.log.Info("Warning: "+reads+" may miss the client's own writes until their events arrive", "cause", cause)
	}
	return nil
}

// noteUntracked tells a reconcile's tracker of a read into obj that no watch follows.
func (c *client) noteUntracked(ctx context.Context, key ObjectKey, obj runtime.Object) {
	child := hooks.ChildReadFrom(ctx)
	if child == nil && c.cache == nil {
		return // Whoever reads through a client without a cache, as GetAPIReader's, means a live read.
	}
	if child != nil && child.Live {
		return // The read of the cache before it was tracked.
	}
	if tracker := hooks.RunFrom(ctx).Tracker(child); tracker != nil {
		if kind, err := c.itemKind(obj); err == nil {
			tracker.Untracked(hooks.Read{Cluster: c.identity, Kind: kind, Key: key})
		}
	}
}
