package controller_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// census counts the values that have not been collected.
type census struct{ alive atomic.Int64 }

func enroll[T any](c *census, value *T) {
	c.alive.Add(1)
	runtime.AddCleanup(value, func(c *census) { c.alive.Add(-1) }, c)
}

func (c *census) expectAtMost(t *testing.T, n int64, what string) {
	t.Helper()
	for range 50 {
		if runtime.GC(); c.alive.Load() <= n {
			return
		}
	}
	t.Errorf("%d %s are still in memory", c.alive.Load(), what)
}

// decoded is a version as another library's informer has it.
type decoded struct{ widget *testapi.Widget }

func (d decoded) Key() types.NamespacedName         { return client.ObjectKeyFromObject(d.widget) }
func (d decoded) UID() types.UID                    { return d.widget.UID }
func (d decoded) ResourceVersion() string           { return d.widget.ResourceVersion }
func (d decoded) Metadata() apiruntime.Object       { return d.widget }
func (d decoded) Whole() (apiruntime.Object, error) { return d.widget, nil }

func TestKeptContextKeepsNothingOfItsReconcileOrOfLaterWrites(t *testing.T) {
	o := newOperator(t)
	var bodies, objects census
	patch := func(ctx context.Context) error {
		body := fmt.Appendf(nil, `{"status":{"message":%q}}`, strings.Repeat("x", 1000))
		enroll(&bodies, &body[0])
		return o.Status().Patch(ctx, &testapi.Widget{ObjectMeta: o.meta("w")}, client.RawPatch(types.MergePatchType, body))
	}
	kept := make(chan context.Context, 1)
	c, err := controller.New(o.name, o.Manager, controller.Options{Reconciler: reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if o.runs.Add(1); req.Name != "w" {
			return reconcile.Result{}, nil
		}
		kept <- ctx
		return reconcile.Result{}, errors.Join(patch(ctx), patch(ctx))
	})})
	check(t, err)
	var keys *link.Queue[reconcile.Request]
	check(t, c.Watch(source.Func(func(_ context.Context, q requests) error {
		keys = q.(*link.Queue[reconcile.Request])
		return nil
	})))
	check(t, o.outsider.Create(t.Context(), &testapi.Widget{ObjectMeta: o.meta("w")}))
	background(t, o.Start)
	testenv.Eventually(t, "the workers", func() bool { return len(o.book.containing("Starting workers")) > 0 })
	for i, name := range []string{"other", "w", "other"} {
		w := &testapi.Widget{ObjectMeta: o.meta(name)}
		enroll(&objects, w)
		keys.Wake(named(name), schedule.Cause{Change: change.Event{New: decoded{w}}})
		testenv.Eventually(t, "a run", func() bool { return o.runs.Load() > int64(i) })
	}

	ctx := <-kept
	for range 150 {
		check(t, patch(ctx))
	}
	// The first patch is remembered for a moment, in case its event comes.
	bodies.expectAtMost(t, 1, "patch bodies")
	objects.expectAtMost(t, 0, "objects of events")
	log.FromContext(ctx).Info("Still here")
	if lines := o.book.containing("Still here"); len(lines) != 1 || !strings.Contains(lines[0], string(controller.ReconcileIDFromContext(ctx))) {
		t.Errorf("the kept context logged %v", lines)
	}
}

// editWhileRunning edits the widget so many times while its key runs, and leaves it running.
func (o *operator) editWhileRunning(times int, value func() string, seen func(client.Object)) {
	var events atomic.Int64
	reads := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		seen(e.ObjectNew)
		events.Add(1)
		return true
	}}
	o.run(o.widgets(controller.Options{}).WithEventFilter(reads), func(ctx context.Context, _ *testapi.Widget) (reconcile.Result, error) {
		<-ctx.Done()
		return reconcile.Result{}, nil
	})
	testenv.Eventually(o.t, "the run", func() bool { return o.runs.Load() > 0 })
	for range times {
		check(o.t, annotate(o.t.Context(), o.outsider, &testapi.Widget{ObjectMeta: o.meta("w")}, "value", value()))
	}
	testenv.Eventually(o.t, "the events", func() bool { return events.Load() == int64(times) })
}

func TestEventsOfARunningKeyKeepNoDecodedObjects(t *testing.T) {
	var objects census
	newOperator(t).editWhileRunning(100, rand.Text, func(obj client.Object) { enroll(&objects, obj.(*testapi.Widget)) })
	objects.expectAtMost(t, 2, "decoded objects")
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEventsOfARunningKeyKeepFewBytes(t *testing.T) {
	o := newOperator(t)
	before := liveHeap()
	o.editWhileRunning(100, func() string {
		noise := make([]byte, 150_000)
		_, _ = rand.Read(noise)
		return base64.StdEncoding.EncodeToString(noise)
	}, func(client.Object) {})
	if grown := liveHeap() - before; grown > 16<<20 {
		t.Errorf("20 MB of edits have left %d MiB in memory", grown>>20)
	}
}
