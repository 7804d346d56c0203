package manager

import (
	"cmp"
	"context"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/election"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/leaderelection"
	"github.com/vane/vane/pkg/metrics"
)

// leadership is the manager's side of leader election. Only Start's goroutine
// calls its methods.
type leadership struct {
	elector *election.Elector // nil without leader election: this replica always leads
	release bool
	log     logr.Logger

	elected chan struct{}
	// completed is closed when all work has returned in order.
	completed chan struct{}
	// lost ends when leadership is lost. Its cause is what Start returns.
	lost context.Context
	lose context.CancelCauseFunc

	dropMetrics  func()
	stopRenewing context.CancelFunc
	renewalsOver chan struct{} // nil until the campaign is over
}

func newLeadership(c cluster.Cluster, o *Options) (*leadership, error) {
	e := &leadership{
		release:      o.LeaderElectionReleaseOnCancel,
		log:          o.Logger.WithName("leaderelection"),
		elected:      make(chan struct{}),
		completed:    make(chan struct{}),
		stopRenewing: func() {},
		dropMetrics:  func() {},
	}
	e.lost, e.lose = context.WithCancelCause(context.Background())
	if !o.LeaderElection {
		return e, nil
	}

	timing := o.leaseTiming()
	if err := timing.Validate(); err != nil {
		return nil, err
	}
	var err error
	lock := o.LeaderElectionResourceLockInterface
	if lock == nil {
		// Events about a Lease in another cluster would dangle in this one.
		events := c
		if o.LeaderElectionConfig != nil && hooks.Identify(o.LeaderElectionConfig, nil).Compare(hooks.Identify(c.GetConfig(), nil)) == hooks.Different {
			events = nil
		}
		lock, err = leaderelection.NewResourceLock(cmp.Or(o.LeaderElectionConfig, c.GetConfig()), events, leaderelection.Options{
			LeaderElection:             true,
			LeaderElectionResourceLock: o.LeaderElectionResourceLock,
			LeaderElectionNamespace:    o.LeaderElectionNamespace,
			LeaderElectionID:           o.LeaderElectionID,
			LeaderLabels:               o.LeaderElectionLabels,
		})
		if err != nil {
			return nil, err
		}
	}
	var series election.Metrics
	series, e.dropMetrics = electionMetrics(cmp.Or(o.LeaderElectionID, lock.Describe()))
	e.elector, err = election.NewElector(lock, timing, series, e.log)
	return e, err
}

func (o *Options) leaseTiming() election.Timing {
	return election.Timing{LeaseDuration: *o.LeaseDuration, RenewDeadline: *o.RenewDeadline, RetryPeriod: *o.RetryPeriod}
}

// win waits for leadership, and reports whether to begin the leader's work. It
// stops campaigning when ctx ends; until stopRenewing it renews a lease that it
// won, and follows one that it didn't.
func (e *leadership) win(ctx context.Context) bool {
	if e.elector == nil {
		return ctx.Err() == nil
	}
	won := e.elector.Acquire(ctx)
	var renewing context.Context
	renewing, e.stopRenewing = context.WithCancel(context.WithoutCancel(ctx))
	e.renewalsOver = make(chan struct{})
	go func() {
		defer close(e.renewalsOver)
		if !won {
			e.elector.Follow(renewing)
			return
		}
		e.elector.Hold(renewing, func(cause error) {
			e.log.Error(cause, "Lost the lease")
			e.lose(lostError{cause})
		})
	}()
	return won && ctx.Err() == nil
}

// lostError keeps the cause out of its text. controller-runtime has no
// value for this error, so programs know it by these exact words.
type lostError struct{ cause error }

func (lostError) Error() string   { return "leader election lost" }
func (e lostError) Unwrap() error { return e.cause }

// completion returns what lifts the fence for the program's clean-up, unless the lease is
// uncertain by now. Call it when the leader's work has returned, and before resign.
func (e *leadership) completion() (complete func()) {
	if e.elector == nil || e.elector.Fence().Check() != nil {
		return func() {}
	}
	return sync.OnceFunc(func() { close(e.completed) })
}

// resign ends this replica's leadership. Its work must have returned.
func (e *leadership) resign(ctx context.Context, caches []handover.Cache, slotsIdle func(context.Context) (bool, error)) {
	if e.elector == nil {
		return
	}
	select {
	case <-e.elected:
	default:
		caches = nil // They have not caught up with the last leader, so they vouch for nothing.
	}
	if e.renewalsOver != nil {
		e.stopRenewing()
		select {
		case <-e.renewalsOver:
		case <-ctx.Done():
			return
		}
	}
	if e.release {
		if err := e.elector.Release(ctx, caches...); err != nil {
			e.log.Error(err, "Could not release the lease; the next leader will wait for it to run out")
		}
	}
	if err := e.elector.EndReservation(ctx, slotsIdle); err != nil {
		e.log.Error(err, "Could not end the lease's reservation; a leader with other sharded controllers will wait for it to run out")
	}
}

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
