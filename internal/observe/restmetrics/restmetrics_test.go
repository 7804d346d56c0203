package restmetrics

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	hooks "k8s.io/client-go/tools/metrics"
)

// library is another user of client-go's hooks.
type library struct {
	calls int
	next  hooks.ResultMetric
}

func (l *library) Increment(ctx context.Context, code, method, host string) {
	l.calls++
	if l.next != nil {
		l.next.Increment(ctx, code, method, host)
	}
}

func TestEachRequestIsCountedOnceByUsAndByAnotherLibrary(t *testing.T) {
	replace := func(l *library) { hooks.RequestResult = l }
	wrap := func(l *library) { l.next, hooks.RequestResult = hooks.RequestResult, l }
	for name, initialize := range map[string]func(*library){
		"it comes first":       func(l *library) { replace(l); Attach() },
		"it replaces our hook": func(l *library) { Attach(); replace(l) },
		"it wraps our hook":    func(l *library) { Attach(); wrap(l) },
	} {
		t.Run(name, func(t *testing.T) {
			original := hooks.RequestResult
			defer func() { hooks.RequestResult = original }()
			ours := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "requests"}, []string{"code", "method", "host"})
			Results.vector.Store(ours)

			var other library
			initialize(&other)
			Attach()
			Attach()
			hooks.RequestResult.Increment(t.Context(), "200", "GET", "server")

			if got := testutil.ToFloat64(ours.WithLabelValues("200", "GET", "server")); got != 1 || other.calls != 1 {
				t.Errorf("we counted %v and the other library %d, want 1 each", got, other.calls)
			}
		})
	}
}

// Register works once in a process, so this is remembered for -count=2.
var registered library

func TestAttachLeavesRegisterToOthers(t *testing.T) {
	Attach()
	hooks.Register(hooks.RegisterOpts{RequestResult: &registered})
	before := registered.calls
	hooks.RequestResult.Increment(t.Context(), "200", "GET", "server")
	if registered.calls != before+1 {
		t.Error("Register had no effect after Attach")
	}
}
