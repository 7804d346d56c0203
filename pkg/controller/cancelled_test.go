package controller_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestOnlyTheCancellationOfAStoppedRunIsNoFailure(t *testing.T) {
	signal, full := errors.New("terminated signal received"), errors.New("the disk is full")
	for name, c := range map[string]struct {
		err     error
		timeout time.Duration
		fails   bool
	}{
		"bare":                {err: context.Canceled},
		"wrapped":             {err: fmt.Errorf("saving: %w", context.Canceled)},
		"wrapped as text":     {err: errors.New("rpc error: code = Canceled desc = context canceled")},
		"with a sentinel":     {err: fmt.Errorf("%w: %w", errors.New("can't save"), context.Canceled)},
		"the cause":           {err: &url.Error{Op: "Get", URL: "/", Err: signal}},
		"joined with another": {err: errors.Join(context.Canceled, signal)},
		"a real error":        {err: full, fails: true},
		"joined with one":     {err: errors.Join(full, context.Canceled), fails: true},
		"aggregated with one": {err: utilerrors.NewAggregate([]error{full, context.Canceled}), fails: true},
		"a timeout before it": {err: context.DeadlineExceeded, timeout: time.Second, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			spans := tracetest.NewSpanRecorder()
			otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
			defer otel.SetTracerProvider(noop.NewTracerProvider())
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithCancelCause(t.Context())
				var logs logbook
				var counted float64
				options := controller.Options{Logger: logs.logger(), ReconciliationTimeout: c.timeout, MaxConcurrentReconciles: 2}
				options.Reconciler = reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
					if req.Name == "scrape" { // The series go when the controller has stopped.
						time.Sleep(time.Hour)
						counted, _ = metrictest.Sum(t, "controller_runtime_reconcile_errors_total", "controller="+t.Name())
						return reconcile.Result{}, nil
					}
					time.Sleep(time.Minute)
					stop(signal)
					return reconcile.Result{}, c.err
				})
				ctrl, err := controller.NewUnmanaged(t.Name(), options)
				check(t, err)
				check(t, ctrl.Watch(source.Func(func(_ context.Context, q requests) error {
					q.Add(named("scrape"))
					q.Add(named("stopped"))
					return nil
				})))
				check(t, ctrl.Start(ctx))

				span := spans.Ended()[0]
				for what, got := range map[string]bool{
					"logged as an error":      len(logs.containing("Reconciler error")) == 1,
					"not logged as cancelled": len(logs.containing("Reconcile cancelled")) == 0,
					"counted as an error":     counted == 1,
					"traced as an error":      span.Status().Code == codes.Error,
					"not traced as cancelled": !slices.Contains(span.Attributes(), attribute.Bool("vane.cancelled", true)),
				} {
					if got != c.fails {
						t.Errorf("%s: %t", what, got)
					}
				}
			})
		})
	}
}

func TestCancellationOfTheReconcilersOwnIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs logbook
		runAlone(t, controller.Options{Logger: logs.logger()}, func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, context.Canceled
		}).Add(named("a"))
		time.Sleep(time.Second)
		if n := len(logs.containing("Reconciler error")); n < 2 {
			t.Errorf("%d failures were logged, want the first and its retries", n)
		}
	})
}
