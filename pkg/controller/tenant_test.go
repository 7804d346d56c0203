package controller_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/priorityqueue"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

func TestOnlyTheControllersOwnPriorityQueueTakesTurns(t *testing.T) {
	newQueue := func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		return priorityqueue.New[reconcile.Request]("")
	}
	for name, c := range map[string]struct {
		options controller.Options
		want    string
	}{
		"default":          {controller.Options{}, "adbec"},
		"UsePriorityQueue": {controller.Options{UsePriorityQueue: new(false)}, "abcde"},
		"NewQueue":         {controller.Options{NewQueue: newQueue}, "abcde"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runs := make(chan string)
				q := runAlone(t, c.options, func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
					runs <- req.Name
					return reconcile.Result{}, nil
				})
				q.Add(named("occupies the worker"))
				synctest.Wait()
				for _, key := range []string{"shop/a", "shop/b", "shop/c", "bank/d", "bank/e"} {
					namespace, name, _ := strings.Cut(key, "/")
					q.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}})
				}
				<-runs
				if got := <-runs + <-runs + <-runs + <-runs + <-runs; got != c.want {
					t.Errorf("the order is %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestANewObjectWaitsForOneOfAnotherNamespacesThousands(t *testing.T) {
	const backlog, writers = 2000, 8
	o, quiet := newOperator(t), testenv.Namespace(t)
	o.manage(testenv.Config(t), func(options *manager.Options) { options.Cache = cache.Options{} })
	create := func(namespace, name string) {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		if err := o.outsider.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}); err != nil {
			t.Error(err)
		}
	}
	// A source handles its events in order, so once it shows a mark, all before that are queued.
	var marks atomic.Int64
	ours := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool {
		namespace, isMark := e.Object.GetNamespace(), strings.HasPrefix(e.Object.GetName(), "mark")
		if namespace == quiet && isMark {
			marks.Add(1)
		}
		return !isMark && (namespace == o.name || namespace == quiet)
	}}
	awaitEvents := func() {
		before := marks.Load()
		create(quiet, fmt.Sprint("mark", before))
		testenv.Eventually(t, "the events", func() bool { return marks.Load() > before })
	}

	// Each run of the one worker lasts until the test ends it, and those of the busy namespace then fail.
	began, end := make(chan string, 1), make(chan struct{})
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(&corev1.ConfigMap{}, builder.WithPredicates(ours)).Complete(
		reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			began <- req.Namespace
			select {
			case <-end:
			case <-ctx.Done():
			}
			if req.Namespace == quiet {
				return reconcile.Result{}, nil
			}
			return reconcile.Result{}, errors.New("failure")
		})))
	next := func() (namespace string) {
		end <- struct{}{}
		return <-began
	}
	background(t, o.Start)
	testenv.Eventually(t, "the workers", func() bool { return len(o.book.containing("Starting workers")) > 0 })

	var creating sync.WaitGroup
	for w := range writers {
		creating.Go(func() {
			for i := w; i < backlog; i += writers {
				create(o.name, fmt.Sprint("busy", i))
			}
		})
	}
	creating.Wait()
	awaitEvents()
	<-began

	// First the backlog is of new objects, and then of their retries.
	for _, name := range []string{"behind-creates", "behind-retries"} {
		create(quiet, name)
		awaitEvents()
		turns := 0
		for next() != quiet {
			turns++
		}
		if turns > 1 {
			t.Errorf("%s has waited for %d turns of the busy namespace", name, turns)
		}
		for range backlog {
			next()
		}
	}
}
