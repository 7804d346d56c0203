package manager

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/lease"
	"github.com/vane/vane/pkg/metrics"
)

var (
	leading = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "leader_election_master_status",
		Help: "1 if this process holds the named lease, and 0 if it stands by.",
	}, []string{"name"})
	slowRenewals = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "leader_election_slowpath_total",
		Help: "Renewals of the named lease that had to read it before writing.",
	}, []string{"name"})
)

func init() { metrics.Registry.MustRegister(leading, slowRenewals) }

func electionMetrics(name string) lease.Metrics {
	return lease.Metrics{Leading: leading.WithLabelValues(name), SlowPath: slowRenewals.WithLabelValues(name)}
}
