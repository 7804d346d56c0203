// Package namespaces gives informers a partition for each namespace that matches a label
// selector, as namespaces come and go. It is what a cache's NamespaceSelector runs on.
package namespaces

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
)

// generation counts the changes of a Selection, from 1.
type generation uint64

// Selection is the changing set of namespaces that an informer of Namespaces holds.
// The informers of other kinds follow it, each at its own pace.
type Selection struct {
	source   *informer.View
	selector labels.Selector
	member   string
	known    <-chan struct{} // closed when joined holds the first list

	mu sync.Mutex
	// joined tells when each namespace last joined. By that a follower notices one that
	// has left and come back, and lists it again: the reconciles that failed in between
	// have ended for good, and only new events bring them back.
	joined  map[string]generation
	current generation
	changed chan struct{} // closed when current grows
}

// Select tracks source, which has the Namespaces that match selector. The caller runs it.
// member is the name of its cluster, if that is in a fleet.
func Select(source *informer.View, selector labels.Selector, member string) (*Selection, error) {
	s := &Selection{source: source, selector: selector, member: member, joined: map[string]generation{}, current: 1, changed: make(chan struct{})}
	listener, err := source.Subscribe(s)
	if err != nil {
		return nil, err
	}
	s.known = listener.HasSyncedChecker().Done()
	return s, nil
}

// OnChange takes an event of the source.
func (s *Selection) OnChange(e change.Event) {
	if e.Old != nil && e.New != nil {
		return
	}
	name := e.Latest().Key().Name
	if e.New == nil {
		s.source.Logger().Info("A namespace has left the cache", "namespace", name)
	} else if !e.InitialList {
		s.source.Logger().Info("A namespace has joined the cache", "namespace", name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current++
	if e.New == nil {
		delete(s.joined, name)
	} else {
		s.joined[name] = s.current
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Selection) snapshot() (joined map[string]generation, current generation, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.joined), s.current, s.changed
}

func (s *Selection) generation() generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Partitioner returns one for a single informer, which repeats template in each selected
// namespace. Those partitions are best-effort, since a namespace may get its Role late or never.
func (s *Selection) Partitioner(template informer.PartitionConfig) informer.Partitioner {
	template.BestEffort = true
	f := &follower{selection: s, template: template}
	f.progress.Store(&progress{next: make(chan struct{})})
	return f
}

type follower struct {
	selection *Selection
	template  informer.PartitionConfig
	progress  atomic.Pointer[progress]
}

// progress is how far a follower has got.
type progress struct {
	applied generation
	next    chan struct{} // closed when this is replaced
}

func (f *follower) Run(ctx context.Context, inf *informer.Informer) {
	var covered map[string]generation
	for changed := f.selection.known; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		joined, current, next := f.selection.snapshot()
		var remove []*informer.Partition
		for _, p := range inf.Partitions() {
			if namespace := p.Selector.Namespace; joined[namespace] != covered[namespace] {
				remove = append(remove, p)
			}
		}
		var add []informer.PartitionConfig
		for namespace := range joined {
			if joined[namespace] != covered[namespace] {
				config := f.template
				config.Selector = informer.Selector{Namespace: namespace}
				add = append(add, config)
			}
		}
		if _, err := inf.Repartition(add, remove); err != nil {
			inf.Logger().Error(err, "The cache can't follow its NamespaceSelector")
		} else {
			covered = joined
			close(f.progress.Swap(&progress{applied: current, next: make(chan struct{})}).next)
		}
		changed = next
	}
}

// catchUp waits until Run has applied the selection as it is now.
func (f *follower) catchUp(ctx context.Context, inf *informer.Informer) error {
	wanted := f.selection.generation()
	for p := f.progress.Load(); p.applied < wanted; p = f.progress.Load() {
		if err := inf.WaitFor(ctx, p.next); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) Ready(ctx context.Context, inf *informer.Informer) error {
	if err := f.selection.source.Ready(ctx); err != nil {
		return fmt.Errorf("finding the namespaces for %s by NamespaceSelector: %w", inf.Kind().Kind, err)
	}
	return f.catchUp(ctx, inf)
}

func (f *follower) Await(ctx context.Context, inf *informer.Informer, orFailed bool) bool {
	source := f.selection.source
	if !source.Await(ctx, orFailed) {
		return false
	}
	if !toolscache.IsDone(source.HasSyncedChecker()) {
		return true // it has failed or stopped
	}
	// catchUp also fails when the informer stops, which leaves nothing to wait for.
	return f.catchUp(ctx, inf) == nil || ctx.Err() == nil
}

func (f *follower) Explain(err *informer.NotCoveredError) error {
	return &unselectedError{err, f.selection.selector, f.selection.member}
}

// unselectedError is the error of a read in a namespace that is not selected.
type unselectedError struct {
	cause    *informer.NotCoveredError
	selector labels.Selector
	member   string
}

func (e *unselectedError) Error() string {
	return fmt.Sprintf("can't read %s in namespace %q: the namespace has left the cache or never joined it, since it is gone or doesn't match the NamespaceSelector %q",
		e.cause.Kind, e.cause.Read.Namespace, e.selector)
}

func (e *unselectedError) Unwrap() error { return e.cause }

// IsUnselected reports whether err says that the given namespace is outside a cache's selection, in
// that member of a fleet or, given none, outside any. If it joins again, handlers get a create for each of its objects.
func IsUnselected(err error, member, namespace string) bool {
	unselected, ok := errors.AsType[*unselectedError](err)
	return ok && namespace != "" && unselected.cause.Read.Namespace == namespace && unselected.member == member
}
