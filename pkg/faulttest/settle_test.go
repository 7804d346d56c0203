package faulttest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

const (
	crashAfterChild = "step1_crash_after_create_ConfigMap"
	refusedChild    = "step1_500_on_create_ConfigMap"
)

func TestAPeriodicRequeueCountsAsARepairAndItsHeartbeatAsNoChange(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
		_ = o.ensure(ctx, childOf(w, ""))
		w.Status.Message = "checked at " + time.Now().Format(time.RFC3339Nano)
		return reconcile.Result{RequeueAfter: 24 * time.Hour}, o.Status().Update(ctx, w)
	}, onlySpecChanges), createWidget), refusedChild)
	all.expect(t, refusedChild, passed)
}

func TestAShortTimerIsWaitedFor(t *testing.T) {
	t.Parallel()
	var deadlines sync.Map
	all := mustExplore(t, scenario(t, operator(func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
		deadline, _ := deadlines.LoadOrStore(w.UID, time.Now().Add(time.Second))
		if left := time.Until(deadline.(time.Time)); left > 0 {
			return reconcile.Result{RequeueAfter: left}, nil
		}
		return reconcile.Result{}, o.ensure(ctx, childOf(w, ""))
	}), createWidget), crashAfterChild)
	all.expect(t, crashAfterChild, passed)
}

func TestAKeyThatKeepsFailingHasSettled(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if err := o.Get(ctx, client.ObjectKeyFromObject(w), &corev1.Secret{}); err != nil {
			return errors.Join(err, o.setPhase(ctx, w, "Waiting"))
		}
		return o.setPhase(ctx, w, "Ready")
	})), createWidget, createSecret), "step1_500_on_update_Widget_status", "step2_crash_after_update_Widget_status")
	all.expect(t, "step1_500_on_update_Widget_status", passed)
	all.expect(t, "step2_crash_after_update_Widget_status", passed)
}

// The write is a point for a fault only if the clean runs have waited for the handler.
func TestASlowHandlerOfAnotherCacheIsWaitedFor(t *testing.T) {
	t.Parallel()
	setup := func(mgr manager.Manager) error {
		secrets, err := cache.New(mgr.GetConfig(), cache.Options{})
		if err != nil {
			return err
		}
		slowly := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, s *corev1.Secret) []reconcile.Request {
			time.Sleep(time.Second)
			return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(s)}}
		})
		return errors.Join(mgr.Add(secrets), operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			if err := secrets.Get(ctx, client.ObjectKeyFromObject(w), &corev1.Secret{}); err != nil {
				return client.IgnoreNotFound(err)
			}
			return o.ensure(ctx, childOf(w, ""))
		}), func(b *builder.Builder) { b.WatchesRawSource(source.Kind(secrets, &corev1.Secret{}, slowly)) })(mgr))
	}
	const name = "step2_crash_after_create_ConfigMap"
	mustExplore(t, scenario(t, setup, createWidget, createSecret), name).expect(t, name, passed)
}

func TestWorkInAGoroutineRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	var background sync.WaitGroup
	defer background.Wait()
	s := scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		late := childOf(w, "-late")
		background.Go(func() {
			select {
			case <-time.After(time.Second):
				_ = o.Create(ctx, late)
			case <-ctx.Done():
			}
		})
		// A retry takes longer than the goroutine, so that this run overtakes the clean ones.
		err := o.ensure(ctx, childOf(w, ""))
		if err != nil {
			time.Sleep(2 * time.Second)
		}
		return err
	})), createWidget)
	s.Patience = 5 * time.Second
	mustExplore(t, s, refusedChild).expect(t, refusedChild, passed)
}

func TestWhatIsRandomRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		var children corev1.ConfigMapList
		if err := o.List(ctx, &children, client.InNamespace(w.Namespace)); err != nil {
			return err
		}
		for i := len(children.Items); i < 2; i++ {
			child := childOf(w, "-"+strings.ToLower(rand.Text()))
			child.Data = map[string]string{
				"index": fmt.Sprint(i), "password": rand.Text(), rand.Text(): "key", "owner": string(w.UID),
				"url": "http://w." + w.Namespace, "second": fmt.Sprint(time.Now().Unix()),
			}
			if err := o.Create(ctx, child); err != nil {
				return err
			}
		}
		return nil
	})), createWidget))
	all.expectNoFailure(t)
	all.expect(t, crashAfterChild+"_2", passed)
}

func TestAnOperatorThatNeverSettlesIsReported(t *testing.T) {
	t.Parallel()
	s := scenario(t, operator(func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
		w.Status.Replicas++
		return reconcile.Result{RequeueAfter: time.Hour}, o.Status().Update(ctx, w)
	}, onlySpecChanges), createWidget)
	s.Timeout = 10 * time.Minute
	expectRefusal(t, s, "fails without any fault", "never settles", `the last change: Widget "w": status.replicas is`, "and was")

	s.Ignore = []string{"Widget.status.replicas"}
	const name = "step1_500_on_update_Widget_status"
	mustExplore(t, s, name).expect(t, name, passed)
}

func TestAReconcileThatHangsIsReported(t *testing.T) {
	t.Parallel()
	s := scenario(t, operator(simply(func(ctx context.Context, _ widgetOperator, _ *testapi.Widget) error {
		<-ctx.Done()
		return ctx.Err()
	})), createWidget)
	s.Timeout = 15 * time.Second
	expectRefusal(t, s, "After step 1 (create the widget), it has not settled within 15s", `controller "widget" has a reconcile running`)
}

func TestCleanRunsThatDisagreeInNumbersAreReported(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	var counts sync.Map
	expectRefusal(t, scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) (err error) {
		count, _ := counts.LoadOrStore(w.Namespace, runs.Add(1))
		for i := range count.(int32) {
			err = errors.Join(err, o.ensure(ctx, childOf(w, fmt.Sprint(i))))
		}
		return err
	})), createWidget), "two runs without any fault have different numbers of objects", "ConfigMap: one run has")
}

// lateStarts wraps each runnable, and starts it after a delay.
type lateStarts struct{ manager.Manager }

func (m lateStarts) Add(r manager.Runnable) error {
	return m.Manager.Add(manager.RunnableFunc(func(ctx context.Context) error {
		backoff.Sleep(ctx, 2*time.Second)
		return r.Start(ctx)
	}))
}

// The write is a point for a fault only if the clean runs have waited for the controller.
func TestAWrappedControllerIsWaitedFor(t *testing.T) {
	t.Parallel()
	setup := operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		return o.ensure(ctx, childOf(w, ""))
	}))
	all := mustExplore(t, scenario(t, func(mgr manager.Manager) error { return setup(lateStarts{mgr}) }, createWidget), crashAfterChild)
	all.expect(t, crashAfterChild, passed)
}
