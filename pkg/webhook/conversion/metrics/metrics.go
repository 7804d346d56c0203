// Package metrics has the counter that all conversion webhooks share.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vane/vane/pkg/metrics"
)

// WebhookPanics counts the conversions that panicked. It has no labels.
var WebhookPanics = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "controller_runtime_conversion_webhook_panics_total",
	Help: "Conversions that panicked.",
}, nil)

// The series begins at zero, so that the first panic shows as an increase.
func init() { WebhookPanics.WithLabelValues() }
