package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/observe/queuemetrics"
	"github.com/vane/vane/internal/observe/restmetrics"
	"github.com/vane/vane/pkg/metrics"
)

// The process-wide metrics are set up here and not in package metrics, so that
// a program which uses only Vane's client or cache keeps client-go's hooks for
// itself. It is done at init, since client-go reads its hooks without a lock.
func init() {
	restmetrics.Results.TurnOn(metrics.Registry, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "rest_client_requests_total",
		Help: "Requests to the API server, by status code, method and host.",
	}, []string{"code", "method", "host"}))
	restmetrics.Attach()

	metrics.Registry.MustRegister(
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll)),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	queuemetrics.ServeFrom(metrics.Registry)
	workqueue.SetProvider(queuemetrics.Provider)
}
