package informer

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/cache/store"
)

// follow keeps one partition for each selected namespace, until ctx ends.
func (inf *Informer) follow(ctx context.Context) {
	namespaces := inf.opts.Namespaces
	for changed := namespaces.known; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		joined, current, next := namespaces.snapshot()
		inf.cover(ctx, joined, current)
		changed = next
	}
}

// cover replaces the partitions with those of the given namespaces, and uses up the map.
// Handlers hear nothing of a namespace that leaves, since its objects still exist.
func (inf *Informer) cover(ctx context.Context, joined map[string]generation, current generation) {
	inf.layout.Lock()
	defer inf.layout.Unlock()
	old := inf.partitions.Load()
	var partitions, leaving []*Partition
	for _, s := range old.all {
		if joined[s.Endpoint.Namespace] == s.joined {
			partitions = append(partitions, s)
			delete(joined, s.Endpoint.Namespace)
		} else {
			leaving = append(leaving, s)
		}
	}

	inf.mu.Lock()
	defer inf.mu.Unlock()
	starts := make([]func(), 0, len(joined))
	for namespace, at := range joined {
		s := inf.selectedPartition(namespace, at)
		ctx, stop := context.WithCancel(ctx)
		s.stop = stop
		partitions, starts = append(partitions, s), append(starts, func() { s.run(ctx) })
	}
	set := newPartitionSet(partitions, current)
	inf.partitions.Store(set)
	close(old.replaced)
	// A write that has missed a partition is in its list, which begins only now.
	for _, start := range starts {
		inf.running.Go(start)
	}
	for _, s := range leaving {
		close(s.left)
		s.stop()
	}
	for _, v := range inf.currentViews() {
		v.undecodable.drop(func(r *store.Record) bool { return set.find(r.Key().Namespace) == nil })
	}
	inf.checkSynced()
}

// selectedPartition returns an empty partition with every index. The caller holds layout.
func (inf *Informer) selectedPartition(namespace string, joined generation) *Partition {
	scope := inf.opts.Scopes[0]
	scope.Endpoint.Namespace = namespace
	s := newPartition(inf, scope)
	s.joined, s.left = joined, make(chan struct{})
	for _, v := range inf.currentViews() {
		for _, index := range v.indexes {
			s.store.AddIndex(index)
		}
	}
	return s
}

// excused reports whether the informer syncs without a partition that has failed with err.
// A selected namespace may get its Role late or never, and the others must go on.
func (s *Partition) excused(err error) bool {
	return s.inf.opts.Namespaces != nil && apierrors.IsForbidden(err) || s.mayLack(err)
}

// selection returns the partitions of the namespaces that are selected now. It fails at once
// if the server refuses the watch of Namespaces.
func (inf *Informer) selection(ctx context.Context) (*partitionSet, error) {
	if err := inf.opts.Namespaces.source.Ready(ctx); err != nil {
		return nil, fmt.Errorf("finding the namespaces for %s by NamespaceSelector: %w", inf.Kind().Kind, err)
	}
	return inf.catchUp(ctx)
}

// catchUp waits for follow, so that no kind denies a namespace that another has shown.
func (inf *Informer) catchUp(ctx context.Context) (*partitionSet, error) {
	for wanted := inf.opts.Namespaces.generation(); ; {
		set := inf.partitions.Load()
		if set.generation >= wanted {
			return set, nil
		}
		if err := inf.waitFor(ctx, set.replaced); err != nil {
			return nil, err
		}
	}
}
