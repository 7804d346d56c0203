// Package requestmetrics has the metrics that the webhook server and standalone
// admission webhooks share.
package requestmetrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/vane/vane/pkg/metrics"
)

var (
	latency = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:                            "controller_runtime_webhook_latency_seconds",
		Help:                            "Time taken to answer a webhook request.",
		Buckets:                         prometheus.ExponentialBuckets(1e-8, 10, 12),
		NativeHistogramBucketFactor:     1.1,
		NativeHistogramMaxBucketNumber:  100,
		NativeHistogramMinResetDuration: time.Hour,
	}, []string{"webhook"})
	requests = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "controller_runtime_webhook_requests_total",
		Help: "Webhook requests answered, by HTTP status.",
	}, []string{"webhook", "code"})
	inFlight = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "controller_runtime_webhook_requests_in_flight",
		Help: "Webhook requests being answered now.",
	}, []string{"webhook"})
)

// Instrument counts and times the requests to hook, labelled with its path.
func Instrument(path string, hook http.Handler) http.Handler {
	label := prometheus.Labels{"webhook": path}
	byCode := requests.MustCurryWith(label)
	// An error ratio needs both series from the start.
	byCode.WithLabelValues("200")
	byCode.WithLabelValues("500")

	hook = promhttp.InstrumentHandlerInFlight(inFlight.With(label), hook)
	hook = promhttp.InstrumentHandlerCounter(byCode, hook)
	return promhttp.InstrumentHandlerDuration(latency.MustCurryWith(label), hook)
}
