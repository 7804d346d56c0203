package informer

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// errLeft ends a wait for a shard whose namespace has left. Its successor, if any, is
// in place by then.
var errLeft = errors.New("the namespace has left the cache")

// shardSet is the shards of an informer at one time. It is immutable.
type shardSet struct {
	all         []*shard
	byNamespace map[string]*shard
	rest        *shard // for the namespaces that have none of their own; may be nil

	generation generation    // of the selection that it follows, or zero
	replaced   chan struct{} // closed when the informer has another set
}

func newShardSet(shards []*shard, g generation) *shardSet {
	set := &shardSet{all: shards, byNamespace: map[string]*shard{}, generation: g, replaced: make(chan struct{})}
	for _, s := range shards {
		if s.Endpoint.Namespace == "" {
			set.rest = s
		} else {
			set.byNamespace[s.Endpoint.Namespace] = s
		}
	}
	return set
}

func (set *shardSet) find(namespace string) *shard {
	if s := set.byNamespace[namespace]; s != nil {
		return s
	}
	return set.rest
}

func (inf *Informer) currentShards() []*shard { return inf.shards.Load().all }

// shardFor returns the shard that holds a namespace, or nil.
func (inf *Informer) shardFor(namespace string) *shard { return inf.shards.Load().find(namespace) }

// shardToRead returns the shard of a key or namespace, prepared for a read of it.
func (inf *Informer) shardToRead(ctx context.Context, read types.NamespacedName, opts ReadOptions) (s *shard, err error) {
	for {
		if s = inf.shardFor(read.Namespace); s == nil {
			if s, err = inf.missingShard(ctx, read.Namespace); err != nil {
				return nil, err
			}
		}
		if err = s.prepare(ctx, read, opts, &patience{strict: opts.Strict}); err == nil || !s.hasLeft() {
			return s, err
		}
	}
}

// missingShard returns a shard that was about to be added, or says why there is none.
func (inf *Informer) missingShard(ctx context.Context, namespace string) (*shard, error) {
	if inf.opts.Namespaces == nil {
		// Operators look for these words, to fall back on a live read.
		return nil, fmt.Errorf("can't read %s in %q because of unknown namespace for the cache: add it to the cache's options, or read from the API server",
			inf.Kind().Kind, namespace)
	}
	set, err := inf.selection(ctx)
	if err != nil {
		return nil, err
	}
	if s := set.find(namespace); s != nil {
		return s, nil
	}
	selector := inf.opts.Namespaces.source.opts.Scopes[0].Endpoint.Labels
	return nil, &unselectedError{kind: inf.Kind().Kind, namespace: namespace, selector: selector.String()}
}

// shardsToRead returns the shards, prepared for a read of all that they hold. A selected
// namespace that can't be read is left out, and its error is among the gaps.
func (inf *Informer) shardsToRead(ctx context.Context, opts ReadOptions) (shards []*shard, gaps []error, err error) {
	p := &patience{strict: opts.Strict}
	if inf.opts.Namespaces == nil {
		shards = inf.currentShards()
		for _, s := range shards {
			if err := s.prepare(ctx, types.NamespacedName{}, opts, p); err != nil {
				return nil, nil, err
			}
		}
		return shards, nil, nil
	}
	set, err := inf.selection(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range set.all {
		switch err := s.prepare(ctx, types.NamespacedName{}, opts, p); {
		case s.hasLeft():
			return inf.shardsToRead(ctx, opts)
		case err != nil:
			gaps = append(gaps, err)
		default:
			shards = append(shards, s)
		}
	}
	return shards, gaps, nil
}
