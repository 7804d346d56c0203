package source

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/redeliver"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics"
)

var (
	panicsTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "vane_source_panics_total",
		Help: "Panics of predicates, handlers and map functions, by the kind of the event's object.",
	}, []string{"kind"})
	abandonedTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "vane_source_abandoned_events_total",
		Help: "Events given up because their predicate or handler kept panicking.",
	}, []string{"kind"})
)

func init() {
	metrics.Registry.MustRegister(panicsTotal, abandonedTotal)
}

func reportPanic(ctx context.Context, kind string, key types.NamespacedName, p redeliver.Panic) {
	panicsTotal.WithLabelValues(kind).Inc()
	message := "A predicate or handler panicked; the event will be delivered again"
	if p.GivenUp {
		abandonedTotal.WithLabelValues(kind).Inc()
		message = "A predicate or handler keeps panicking; giving up on the event"
	}
	log.FromContext(ctx).Error(fmt.Errorf("panic: %v", p.Value), message,
		"kind", kind, "object", key, "attempt", p.Attempt, "stacktrace", string(p.Stack))
}
