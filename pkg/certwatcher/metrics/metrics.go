// Package metrics has the counters that all certificate watchers share.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vane/vane/pkg/metrics"
)

// ReadCertificateTotal counts the attempts to read a certificate and its key.
var ReadCertificateTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "certwatcher_read_certificate_total",
	Help: "Attempts to read a certificate and its key from their files.",
})

// ReadCertificateErrors counts those of the attempts that failed.
var ReadCertificateErrors = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "certwatcher_read_certificate_errors_total",
	Help: "Attempts to read a certificate and its key that failed.",
})
