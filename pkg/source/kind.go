package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

var retries = backoff.Doubling{First: 100 * time.Millisecond, Limit: 2 * time.Second}

// optionalHint ends the error of a source whose kind the server doesn't have.
const optionalHint = "; install its CRD, or pass builder.Optional to run without it"

// Kind is [TypedKind] for the usual keys.
func Kind[object client.Object](
	cache cache.Cache,
	obj object,
	handler handler.TypedEventHandler[object, reconcile.Request],
	predicates ...predicate.TypedPredicate[object],
) SyncingSource {
	return newKind(cache, obj, handler, predicates)
}

// TypedKind returns a source of the creates, updates and deletes of obj's kind in
// a cache. An event reaches the handler if all predicates let it through.
//
// While the kind is unknown to the server or forbidden, the source keeps trying.
// The events of an object that doesn't decode into its Go type skip the predicates
// that run your code, and carry only the object's metadata, in a form that the server
// refuses to store. Once it is mended, it must pass the predicates.
//
// A key that was queued only because predicates were skipped doesn't run once the object is mended
// or gone, unless that event passes them. The delete of such an object has the last version that
// decoded, if there is one, and is then marked DeleteStateUnknown.
func TypedKind[object client.Object, request comparable](
	cache cache.Cache,
	obj object,
	handler handler.TypedEventHandler[object, request],
	predicates ...predicate.TypedPredicate[object],
) TypedSyncingSource[request] {
	return newKind(cache, obj, handler, predicates)
}

func newKind[object client.Object, request comparable](
	c cache.Cache, obj object, h handler.TypedEventHandler[object, request], predicates []predicate.TypedPredicate[object],
) *kind[object, request] {
	k := &kind[object, request]{origin: origin{cache: c, obj: obj}, handler: h, predicates: predicates, latest: map[string]*subscription{}}
	k.announce()
	return k
}

type kind[object client.Object, request comparable] struct {
	origin
	handler    handler.TypedEventHandler[object, request]
	predicates []predicate.TypedPredicate[object]

	mu     sync.Mutex
	latest map[string]*subscription // of the last Start in each cluster of a fleet, or outside any
}

// subscription is the progress of one Start.
type subscription struct {
	stopped    <-chan struct{}
	synced     chan struct{}
	markSynced func()        // closes synced, once
	refused    chan struct{} // closed when the obstacle is one that no retry will pass
	// foreign says that the informer is not Vane's, so that only its cache knows whether it can be read.
	foreign atomic.Bool

	mu       sync.Mutex
	obstacle error // why there is no informer yet
}

func (k *kind[object, request]) String() string {
	if nilable.IsNil(k.obj) {
		return "kind source: unknown type"
	}
	if gvk := k.obj.GetObjectKind().GroupVersionKind(); gvk.Kind != "" {
		return fmt.Sprintf("kind source: %T[%s %s]", k.obj, gvk.GroupVersion(), gvk.Kind)
	}
	return fmt.Sprintf("kind source: %T", k.obj)
}

func (k *kind[object, request]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[request]) error {
	if nilable.IsNil(k.obj) {
		return errors.New("source.Kind needs an object of the kind to watch, such as &corev1.Pod{}")
	}
	if nilable.IsNil(k.cache) {
		return errors.New("source.Kind needs a cache")
	}
	if err := checkHandling(k.handler, k.predicates); err != nil {
		return fmt.Errorf("source.Kind %w", err)
	}
	k.Claim()
	ctx, controller := link.Open(ctx, queue)
	s := &subscription{stopped: ctx.Done(), synced: make(chan struct{}), refused: make(chan struct{})}
	s.markSynced = sync.OnceFunc(func() { close(s.synced) })
	k.remember(ctx, s)

	l := newListener(ctx, controller, queue, k.handler, k.predicates)
	controller.Go(func() { k.run(ctx, s, l) })
	return nil
}

// remember keeps s for WaitForSync.
func (k *kind[object, request]) remember(ctx context.Context, s *subscription) {
	cluster, _ := hooks.MemberFrom(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.latest[cluster] = s; cluster == "" {
		return
	}
	context.AfterFunc(ctx, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.latest[cluster] == s {
			delete(k.latest, cluster)
		}
	})
}

// run registers l, trying again until it can, and keeps it there until ctx ends.
func (k *kind[object, request]) run(ctx context.Context, s *subscription, l *listener) {
	for attempt := 0; ; attempt++ {
		inf, registration, err := k.register(ctx, l)
		if err == nil {
			s.setObstacle(nil)
			l.controller.Hindered(nil)
			_, ours := registration.(change.Replayer)
			s.foreign.Store(!ours)
			if awaitInitialList(ctx, inf, registration) {
				s.markSynced()
			}
			if ctx.Done() != nil {
				unregisterWhenDone(ctx, inf, registration)
			}
			return
		}
		if ctx.Err() != nil {
			return
		}
		switch news := s.setObstacle(err); {
		case errors.Is(err, informer.ErrOnlyNames):
			log.FromContext(ctx).Error(err, "Can't watch a kind", "source", k.String())
			close(s.refused)
			return
		case k.mayLack(err):
			l.controller.Hindered(nil)
			if s.markSynced(); news {
				log.FromContext(ctx).Info("An optional kind is not installed; its watch begins when it is", "source", k.String())
			}
		case news:
			l.controller.Hindered(err)
			log.FromContext(ctx).Error(err, "Can't watch a kind yet; will keep trying", "source", k.String())
		}
		if !backoff.Sleep(ctx, retries.Delay(attempt)) {
			return
		}
	}
}

func (k *kind[object, request]) register(ctx context.Context, l *listener) (cache.Informer, toolscache.ResourceEventHandlerRegistration, error) {
	informer, err := k.cache.GetInformer(ctx, k.obj)
	if err != nil {
		return nil, nil, err
	}
	registration, err := l.listenTo(informer)
	return informer, registration, err
}

// awaitInitialList reports whether the handler got its initial list before ctx ended.
func awaitInitialList(ctx context.Context, informer cache.Informer, registration toolscache.ResourceEventHandlerRegistration) bool {
	var checker toolscache.DoneChecker
	if registration != nil {
		checker = registration.HasSyncedChecker()
	} else {
		// Fake informers return no registration.
		checker = informer.HasSyncedChecker()
	}
	select {
	case <-checker.Done():
		return true
	case <-ctx.Done():
		return false
	}
}

// setObstacle reports whether err is news.
func (s *subscription) setObstacle(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	news := err != nil && (s.obstacle == nil || s.obstacle.Error() != err.Error())
	s.obstacle = err
	return news
}

func (k *kind[object, request]) WaitForSync(ctx context.Context) error {
	cluster, _ := hooks.MemberFrom(ctx)
	k.mu.Lock()
	s := k.latest[cluster]
	k.mu.Unlock()
	if s == nil {
		return fmt.Errorf("%s can't sync before its Start is called", k)
	}
	select {
	case <-s.synced:
	case <-s.refused:
		return k.obstacle(ctx, s)
	case <-s.stopped:
	case <-ctx.Done():
	}
	select {
	case <-s.synced:
		if s.foreign.Load() && !k.cache.WaitForCacheSync(ctx) {
			return cmp.Or(ctx.Err(), errors.New("cache did not sync"))
		}
		return nil
	default:
	}
	if ctx.Err() == nil {
		return fmt.Errorf("%s was stopped before it synced", k)
	}
	if obstacle := k.obstacle(ctx, s); meta.IsNoMatchError(obstacle) {
		return fmt.Errorf("%s has not synced (%w): %w%s", k, ctx.Err(), obstacle, optionalHint)
	} else if obstacle != nil {
		return fmt.Errorf("%s has not synced (%w): %w", k, ctx.Err(), obstacle)
	}
	return fmt.Errorf("%s has not synced: %w", k, ctx.Err())
}

// obstacle returns what keeps s from syncing, if that is known.
func (k *kind[object, request]) obstacle(ctx context.Context, s *subscription) error {
	s.mu.Lock()
	err := s.obstacle
	s.mu.Unlock()
	if err == nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		// The cache may be retrying by itself. It tells why to a caller whose time is up.
		_, err = k.cache.GetInformer(ctx, k.obj)
	}
	return err
}
