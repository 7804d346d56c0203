package fleet

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/pkg/metrics"
)

var readyDesc = prometheus.NewDesc("vane_fleet_cluster_ready",
	"1 if the cluster answers promptly, its watches work and all controllers have synced with it, and otherwise 0.", []string{"cluster"}, nil)

// runningFleets has the Status method of each running *Fleet. Every program with a builder has
// the collector, and a direct call would link all of the fleet into it.
var runningFleets sync.Map

func init() { metrics.Registry.MustRegister(collector{}) }

type collector struct{}

func (collector) Describe(descs chan<- *prometheus.Desc) { descs <- readyDesc }

func (collector) Collect(out chan<- prometheus.Metric) {
	ready := map[string]float64{} // Two fleets may use one name.
	for _, status := range runningFleets.Range {
		for _, s := range status.(func() []Status)() {
			if s.Err != nil {
				ready[s.Name] = 0
			} else if _, seen := ready[s.Name]; !seen {
				ready[s.Name] = 1
			}
		}
	}
	for name, value := range ready {
		out <- prometheus.MustNewConstMetric(readyDesc, prometheus.GaugeValue, value, name)
	}
}
