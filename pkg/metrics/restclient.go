package metrics

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/observe/restmetrics"
)

// RESTClientMetric is a metric of client-go's requests that is off by default,
// because it has many series. rest_client_requests_total is always on.
type RESTClientMetric int

// The metrics that [RegisterRESTClientMetrics] turns on.
const (
	MetricRequestLatency       = iota + 1 // rest_client_request_duration_seconds
	MetricDNSResolutionLatency            // rest_client_dns_resolution_duration_seconds
	MetricRequestSize                     // rest_client_request_size_bytes
	MetricResponseSize                    // rest_client_response_size_bytes
	MetricRateLimiterLatency              // rest_client_rate_limiter_duration_seconds
	MetricRequestRetry                    // rest_client_request_retries_total
)

// RESTClientMetricsOptions configure [RegisterRESTClientMetricsWithOptions].
type RESTClientMetricsOptions struct {
	// DurationBuckets are the bounds, in seconds and rising, of the duration
	// histograms. The default is Kubernetes' own, from 5 ms to a minute.
	DurationBuckets []float64
}

// RegisterRESTClientMetrics turns metrics on. One that is on stays as it is.
func RegisterRESTClientMetrics(metrics ...RESTClientMetric) {
	RegisterRESTClientMetricsWithOptions(RESTClientMetricsOptions{}, metrics...)
}

// RegisterRESTClientMetricsWithOptions is [RegisterRESTClientMetrics] with
// options. Like Prometheus's MustRegister, it panics if it is misused.
func RegisterRESTClientMetricsWithOptions(opts RESTClientMetricsOptions, metrics ...RESTClientMetric) {
	seconds := slices.Clone(opts.DurationBuckets)
	if len(seconds) == 0 {
		seconds = []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60}
	}
	// Prometheus would find this out only inside some later request.
	for i := 1; i < len(seconds); i++ {
		if seconds[i] <= seconds[i-1] {
			panic(fmt.Sprintf("metrics: DurationBuckets must rise, but are %v", seconds))
		}
	}
	bytes := append([]float64{64, 256, 512}, prometheus.ExponentialBuckets(1024, 4, 8)...)

	for _, metric := range metrics {
		switch metric {
		case MetricRequestLatency:
			restmetrics.Latency.TurnOn(Registry, histogram("request_duration_seconds", "Time that a request to the API server took.", seconds, "verb", "host"))
		case MetricDNSResolutionLatency:
			restmetrics.ResolverLatency.TurnOn(Registry, histogram("dns_resolution_duration_seconds", "Time that resolving the API server's name took.", seconds, "host"))
		case MetricRequestSize:
			restmetrics.RequestSize.TurnOn(Registry, histogram("request_size_bytes", "Size of a request's body.", bytes, "verb", "host"))
		case MetricResponseSize:
			restmetrics.ResponseSize.TurnOn(Registry, histogram("response_size_bytes", "Size of a response's body.", bytes, "verb", "host"))
		case MetricRateLimiterLatency:
			restmetrics.RateLimiterLatency.TurnOn(Registry, histogram("rate_limiter_duration_seconds", "Time that a request waited for the client's rate limiter.", seconds, "verb", "host"))
		case MetricRequestRetry:
			restmetrics.Retries.TurnOn(Registry, prometheus.NewCounterVec(prometheus.CounterOpts{
				Name: "rest_client_request_retries_total",
				Help: "Requests to the API server that were retries.",
			}, []string{"code", "verb", "host"}))
		default:
			panic(fmt.Sprintf("metrics: %d is not a RESTClientMetric", metric))
		}
	}
	restmetrics.Attach()
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Subsystem: "rest_client", Name: name, Help: help, Buckets: buckets,

		NativeHistogramBucketFactor:     1.1,
		NativeHistogramMaxBucketNumber:  100,
		NativeHistogramMinResetDuration: time.Hour,
	}, labels)
}
