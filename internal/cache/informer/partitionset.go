package informer

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// errLeft ends a wait for a partition whose namespace has left. Its successor, if any, is
// in place by then.
var errLeft = errors.New("the namespace has left the cache")

// partitionSet is the partitions of an informer at one time. It is immutable.
type partitionSet struct {
	all         []*Partition
	byNamespace map[string]*Partition
	rest        *Partition // for the namespaces that have none of their own; may be nil

	generation generation    // of the selection that it follows, or zero
	replaced   chan struct{} // closed when the informer has another set
}

func newPartitionSet(partitions []*Partition, g generation) *partitionSet {
	set := &partitionSet{all: partitions, byNamespace: map[string]*Partition{}, generation: g, replaced: make(chan struct{})}
	for _, s := range partitions {
		if s.Endpoint.Namespace == "" {
			set.rest = s
		} else {
			set.byNamespace[s.Endpoint.Namespace] = s
		}
	}
	return set
}

func (set *partitionSet) find(namespace string) *Partition {
	if s := set.byNamespace[namespace]; s != nil {
		return s
	}
	return set.rest
}

// Partitions returns the current partitions. The caller must not change the slice.
func (inf *Informer) Partitions() []*Partition { return inf.partitions.Load().all }

// partitionFor returns the partition that holds a namespace, or nil.
func (inf *Informer) partitionFor(namespace string) *Partition {
	return inf.partitions.Load().find(namespace)
}

// partitionToRead returns the partition of a key or namespace, prepared for a read of it.
func (inf *Informer) partitionToRead(ctx context.Context, read types.NamespacedName, opts ReadOptions) (s *Partition, err error) {
	for {
		if s = inf.partitionFor(read.Namespace); s == nil {
			if s, err = inf.missingPartition(ctx, read.Namespace); err != nil {
				return nil, err
			}
		}
		if err = s.prepare(ctx, read, opts, &patience{strict: opts.Strict}); err == nil || !s.hasLeft() {
			return s, err
		}
	}
}

// missingPartition returns a partition that was about to be added, or says why there is none.
func (inf *Informer) missingPartition(ctx context.Context, namespace string) (*Partition, error) {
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

// partitionsToRead returns the partitions, prepared for a read of all that they hold. A selected
// namespace that can't be read is left out, and its error is among the gaps.
func (inf *Informer) partitionsToRead(ctx context.Context, opts ReadOptions) (partitions []*Partition, gaps []error, err error) {
	p := &patience{strict: opts.Strict}
	if inf.opts.Namespaces == nil {
		partitions = inf.Partitions()
		for _, s := range partitions {
			if err := s.prepare(ctx, types.NamespacedName{}, opts, p); err != nil {
				return nil, nil, err
			}
		}
		return partitions, nil, nil
	}
	set, err := inf.selection(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range set.all {
		switch err := s.prepare(ctx, types.NamespacedName{}, opts, p); {
		case s.hasLeft():
			return inf.partitionsToRead(ctx, opts)
		case err != nil:
			gaps = append(gaps, err)
		default:
			partitions = append(partitions, s)
		}
	}
	return partitions, gaps, nil
}
