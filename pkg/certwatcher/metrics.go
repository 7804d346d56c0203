package certwatcher

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vane/vane/pkg/metrics"
)

var (
	reads = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "certwatcher_read_certificate_total",
		Help: "Attempts to read a certificate and its key from their files.",
	})
	readErrors = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "certwatcher_read_certificate_errors_total",
		Help: "Attempts to read a certificate and its key that failed.",
	})
)
