// Package controllertest has stand-ins for tests of sources, handlers and controllers:
// an informer whose events the test sends, a queue without delays, and two odd objects.
package controllertest

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

// InformerOptions configure [NewFakeInformer].
type InformerOptions struct {
	// Synced makes the informer synced from the start.
	Synced bool
}

// InformerOption is an option of [NewFakeInformer].
type InformerOption interface {
	// Apply writes the option into the settings.
	Apply(*InformerOptions)
}

// Synced makes a new informer synced from the start.
var Synced = synced{}

type synced struct{}

func (synced) Apply(o *InformerOptions) { o.Synced = true }

// FakeInformer is a client-go informer whose events come from Add, Update and Delete.
// Those return once every handler has had the event.
//
// It keeps no objects, so a handler gets only the events that are sent after it was
// added. Its methods are safe for concurrent use.
type FakeInformer struct {
	// RunCount counts the calls of Run and RunWithContext.
	RunCount int

	mu            sync.Mutex
	synced        chan struct{}   // made by the first who needs it
	registrations []*registration // in the order of their adding
}

var _ toolscache.SharedIndexInformer = (*FakeInformer)(nil)

// registration is synced when its informer is, since there is no initial list to deliver.
type registration struct {
	informer *FakeInformer
	handler  toolscache.ResourceEventHandler
}

func (r *registration) HasSynced() bool                          { return r.informer.HasSynced() }
func (r *registration) HasSyncedChecker() toolscache.DoneChecker { return r.informer }

// NewFakeInformer returns an informer. Without the option [Synced], sources wait
// for it until [FakeInformer.Synced] is called.
func NewFakeInformer(opts ...InformerOption) *FakeInformer {
	var (
		f FakeInformer
		o InformerOptions
	)
	for _, opt := range opts {
		opt.Apply(&o)
	}
	if o.Synced {
		f.Synced()
	}
	return &f
}

// Add tells the handlers that obj was created.
func (f *FakeInformer) Add(obj metav1.Object) {
	for _, r := range f.registered() {
		r.handler.OnAdd(obj, false)
	}
}

// Update tells the handlers that oldObj has become newObj.
func (f *FakeInformer) Update(oldObj, newObj metav1.Object) {
	for _, r := range f.registered() {
		r.handler.OnUpdate(oldObj, newObj)
	}
}

// Delete tells the handlers that obj is gone.
func (f *FakeInformer) Delete(obj metav1.Object) {
	for _, r := range f.registered() {
		r.handler.OnDelete(obj)
	}
}

// registered returns a copy, so that handlers run without the lock and may call the informer.
func (f *FakeInformer) registered() []*registration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.registrations)
}

// AddEventHandler gives handler the events from now on.
func (f *FakeInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := &registration{informer: f, handler: handler}
	f.registrations = append(f.registrations, r)
	return r, nil
}

// AddEventHandlerWithResyncPeriod is AddEventHandler: there are no objects to resync.
func (f *FakeInformer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, _ time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return f.AddEventHandler(handler)
}

// AddEventHandlerWithOptions is AddEventHandler: nothing is resynced or logged.
func (f *FakeInformer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, _ toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return f.AddEventHandler(handler)
}

// RemoveEventHandler ends a registration. One that it doesn't have does no harm.
func (f *FakeInformer) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.registrations = slices.DeleteFunc(f.registrations, func(r *registration) bool { return r == handle })
	return nil
}

// Synced marks the informer and its registrations as synced, for good.
func (f *FakeInformer) Synced() {
	done := f.Done()
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-done:
	default:
		close(f.synced)
	}
}

// Done returns a channel that is closed once the informer is synced.
func (f *FakeInformer) Done() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.synced == nil {
		f.synced = make(chan struct{})
	}
	return f.synced
}

// HasSynced reports whether the informer is synced.
func (f *FakeInformer) HasSynced() bool { return toolscache.IsDone(f) }

// HasSyncedChecker returns the informer, which has Name and Done.
func (f *FakeInformer) HasSyncedChecker() toolscache.DoneChecker { return f }

// Name names the informer to those who wait for it.
func (*FakeInformer) Name() string { return "FakeInformer" }

// Informer returns f, as client-go's generated informers return theirs.
func (f *FakeInformer) Informer() toolscache.SharedIndexInformer { return f }

// Run adds one to RunCount, and returns.
func (f *FakeInformer) Run(<-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.RunCount++
}

// RunWithContext is Run.
func (f *FakeInformer) RunWithContext(context.Context) { f.Run(nil) }

// IsStopped is always false.
func (*FakeInformer) IsStopped() bool { return false }

// GetIndexer returns a new, empty indexer.
func (*FakeInformer) GetIndexer() toolscache.Indexer {
	return toolscache.NewIndexer(toolscache.DeletionHandlingMetaNamespaceKeyFunc, toolscache.Indexers{})
}

// GetStore returns nil.
func (*FakeInformer) GetStore() toolscache.Store { return nil }

// GetController returns nil.
func (*FakeInformer) GetController() toolscache.Controller { return nil }

// LastSyncResourceVersion returns "".
func (*FakeInformer) LastSyncResourceVersion() string { return "" }

// AddIndexers succeeds. There are no objects to index.
func (*FakeInformer) AddIndexers(toolscache.Indexers) error { return nil }

// SetTransform succeeds. Handlers still get the very objects that the test sends.
func (*FakeInformer) SetTransform(toolscache.TransformFunc) error { return nil }

// SetWatchErrorHandler succeeds. There is no watch that could fail.
func (*FakeInformer) SetWatchErrorHandler(toolscache.WatchErrorHandler) error { return nil }

// SetWatchErrorHandlerWithContext is like SetWatchErrorHandler.
func (*FakeInformer) SetWatchErrorHandlerWithContext(toolscache.WatchErrorHandlerWithContext) error {
	return nil
}
