// Package metrics has the counter that all admission webhooks share.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vane/vane/pkg/metrics"
)

// WebhookPanics counts the calls of a handler that panicked. It has no labels.
var WebhookPanics = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "controller_runtime_webhook_panics_total",
	Help: "Admission handlers that panicked.",
}, nil)

// The series begins at zero, so that the first panic shows as an increase.
func init() { WebhookPanics.WithLabelValues() }
