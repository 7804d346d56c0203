package election

import "github.com/prometheus/client_golang/prometheus"

// Metrics are the series in which an Elector reports.
type Metrics struct {
	Leading  prometheus.Gauge   // 1 while this replica leads
	SlowPath prometheus.Counter // renewals that had to read the record first
}
