// Package metrics holds the Prometheus registry that a manager's metrics
// server exposes. Register an operator's own collectors in [Registry].
//
// Importing this package changes nothing outside it: client-go's metric hooks
// are taken by the metrics server's package, or by [RegisterRESTClientMetrics].
package metrics

import "github.com/prometheus/client_golang/prometheus"

// RegistererGatherer is a registry that can be both added to and read.
type RegistererGatherer interface {
	prometheus.Registerer
	prometheus.Gatherer
}

// Registry holds every metric of Vane, and is what the metrics server serves. A server
// takes the value that it has at Start. Vane's metrics stay in the first one.
var Registry RegistererGatherer = prometheus.NewRegistry()

// The work queue metrics are named WorkQueueSubsystem + "_" + key.
const (
	WorkQueueSubsystem         = "workqueue"
	DepthKey                   = "depth"
	AddsKey                    = "adds_total"
	QueueLatencyKey            = "queue_duration_seconds"
	WorkDurationKey            = "work_duration_seconds"
	UnfinishedWorkKey          = "unfinished_work_seconds"
	LongestRunningProcessorKey = "longest_running_processor_seconds"
	RetriesKey                 = "retries_total"
)
