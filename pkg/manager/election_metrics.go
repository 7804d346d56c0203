package manager

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/replica/election"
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

// elections counts, by name, the managers that have not stopped.
var elections = struct {
	sync.Mutex
	named map[string]int
}{named: map[string]int{}}

// electionMetrics returns the series of a name. They go when its last user calls release.
func electionMetrics(name string) (_ election.Metrics, release func()) {
	elections.Lock()
	defer elections.Unlock()
	elections.named[name]++
	return election.Metrics{Leading: leading.WithLabelValues(name), SlowPath: slowRenewals.WithLabelValues(name)}, func() {
		elections.Lock()
		defer elections.Unlock()
		if elections.named[name]--; elections.named[name] == 0 {
			delete(elections.named, name)
			leading.DeleteLabelValues(name)
			slowRenewals.DeleteLabelValues(name)
		}
	}
}
