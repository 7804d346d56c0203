package controller_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestAThousandUnmanagedControllersLeaveNoGoroutineMemoryOrSeries(t *testing.T) {
	o := newOperator(t)
	check(t, o.outsider.Create(t.Context(), &corev1.Secret{ObjectMeta: o.meta("s")}))
	background(t, o.Start)

	// A controller's reconciler is collected only when nothing holds the controller,
	// its queue or its event handler.
	var alive atomic.Int32
	cycle := func() {
		ctx, stop := context.WithCancel(t.Context())
		alive.Add(1)
		r := &stopper{stop}
		runtime.AddCleanup(r, func(n *atomic.Int32) { n.Add(-1) }, &alive)
		c, err := controller.NewUnmanaged(o.name, controller.Options{Reconciler: r, Logger: logr.Discard()})
		check(t, err)
		check(t, c.Watch(source.Kind[client.Object](o.GetCache(), &corev1.Secret{}, &handler.EnqueueRequestForObject{})))
		check(t, c.Start(ctx))
	}
	cycle() // starts the informer, which stays
	before := runtime.NumGoroutine()
	for range 1000 {
		cycle()
	}

	testenv.Eventually(t, "all controllers to be collected", func() bool {
		runtime.GC()
		return alive.Load() == 0
	})
	testenv.Eventually(t, "their goroutines to end", func() bool { return runtime.NumGoroutine() <= before })
	for _, metric := range []string{"controller_runtime_reconcile_total", "workqueue_adds_total"} {
		if _, series := metrictest.Sum(t, metric, "controller="+o.name); series > 0 {
			t.Errorf("%d series of %s are left", series, metric)
		}
	}
}

type stopper struct{ stop context.CancelFunc }

func (s *stopper) Reconcile(context.Context, reconcile.Request) (reconcile.Result, error) {
	s.stop()
	return reconcile.Result{}, nil
}
