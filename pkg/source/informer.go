package source

import (
	"context"
	"errors"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// Informer is a [TypedInformer] for any kind of object and the usual keys.
type Informer = TypedInformer[client.Object, reconcile.Request]

// TypedInformer is a source of the events of an informer that you already have,
// Vane's or client-go's. It neither runs the informer nor waits for it to sync.
type TypedInformer[object any, request comparable] struct {
	Informer   cache.Informer
	Handler    handler.TypedEventHandler[object, request]
	Predicates []predicate.TypedPredicate[object]
}

// Start registers with the informer, until ctx ends.
func (s *TypedInformer[object, request]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[request]) error {
	if nilable.IsNil(s.Informer) {
		return errors.New("source.Informer needs an Informer")
	}
	if err := checkHandling(s.Handler, s.Predicates); err != nil {
		return fmt.Errorf("source.Informer %w", err)
	}
	ctx, controller := link.Open(ctx, queue)
	registration, err := newListener(ctx, controller, queue, s.Handler, s.Predicates).listenTo(s.Informer)
	if err != nil {
		return fmt.Errorf("registering with the informer: %w", err)
	}
	if ctx.Done() != nil {
		controller.Go(func() { unregisterWhenDone(ctx, s.Informer, registration) })
	}
	return nil
}

// String names the source in logs.
func (s *TypedInformer[object, request]) String() string {
	return fmt.Sprintf("informer source: %p", s.Informer)
}

// Context lets Vane's cache offer its leader's term to the source's controller.
func (l *listener) Context() context.Context { return l.ctx }

func unregisterWhenDone(ctx context.Context, informer cache.Informer, registration toolscache.ResourceEventHandlerRegistration) {
	<-ctx.Done()
	if err := informer.RemoveEventHandler(registration); err != nil {
		log.FromContext(ctx).Error(err, "Failed to remove a stopped source from its informer")
	}
}

// checkHandling returns an error that reads on from the name of the source.
func checkHandling[object any, request comparable](h handler.TypedEventHandler[object, request], predicates []predicate.TypedPredicate[object]) error {
	if h == nil {
		return errors.New("needs a handler")
	}
	for i, p := range predicates {
		if p == nil {
			return fmt.Errorf("was given nil as predicate %d", i+1)
		}
	}
	return nil
}
