package fleet_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

// returns fails the test unless work does.
func returns(t *testing.T, what string, work func()) {
	t.Helper()
	var done atomic.Bool
	go func() {
		work()
		done.Store(true)
	}()
	testenv.Eventually(t, what+" to return", done.Load)
}

func TestOptionsThatHangForOneClusterHoldUpNoOther(t *testing.T) {
	t.Parallel()
	entered, released := make(chan struct{}), make(chan struct{})
	defer close(released)
	r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
		if o.Name == "far" { // as a MapperProvider or a NewCache does that asks the server
			close(entered)
			<-released
		}
	}})
	config := testenv.Config(t)
	r.create(r.join("old", config), r.configMap("db", ""))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	go func() { _ = r.Add("far", config) }() // The manager may have stopped by its end.
	<-entered

	r.start()
	returns(t, "Remove and Add", func() {
		r.Remove("old")
		if err := r.Add("new", config); err != nil {
			t.Error(err)
		}
	})
	r.awaitRuns("new/db", 1)
}

// lateCache waits for something before it starts.
type lateCache struct {
	cache.Cache
	released <-chan struct{}
}

func (c lateCache) Start(ctx context.Context) error {
	select {
	case <-c.released:
	case <-ctx.Done():
	}
	return c.Cache.Start(ctx)
}

func TestAWrappedCacheThatStartsLateHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
		if o.Name == "late" {
			o.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
				c, err := cache.New(config, options)
				return lateCache{c, released}, err
			}
		}
	}})
	r.create(r.join("late", testenv.Config(t)), r.configMap("db", ""))
	r.join("prompt", testenv.Config(t))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("prompt/db", 1)
	close(released)
	r.awaitRuns("late/db", 1)
}

func TestALogSinkMayAskForTheStatus(t *testing.T) {
	t.Parallel()
	var (
		f     atomic.Pointer[fleet.Fleet]
		shown atomic.Bool
	)
	mgr, err := manager.New(testenv.Config(t), manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Logger: funcr.New(func(_, _ string) {
			if f := f.Load(); f != nil {
				for _, s := range f.Status() {
					shown.CompareAndSwap(false, s.Err != nil && s.Err.Error() != "it has yet to answer")
				}
			}
		}, funcr.Options{}),
	})
	testenv.Must(t, err)
	r := &rig{t: t, mgr: mgr}
	r.Fleet, err = fleet.New(mgr, fleet.Options{})
	testenv.Must(t, err)
	f.Store(r.Fleet)
	network := newRelay(t, testenv.Config(t))
	network.set(resetting)
	testenv.Must(t, r.Add("down", network.Config))
	r.start()
	testenv.Eventually(t, "the sink to see the outage", shown.Load)
}

// hiding passes on only the methods that a Runnable is known by.
type hiding struct{ manager.Manager }

type hidden struct{ inner manager.Runnable }

func (m hiding) Add(r manager.Runnable) error { return m.Manager.Add(hidden{r}) }

func (h hidden) Start(ctx context.Context) error { return h.inner.Start(ctx) }

func (h hidden) NeedLeaderElection() bool {
	r, says := h.inner.(manager.LeaderElectionRunnable)
	return !says || r.NeedLeaderElection()
}

func TestTheFleetOfAWrappedManagerRunsOnAStandby(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	leader, standby := newReplica(t, namespace, fleet.Options{}, electing(namespace)), newReplica(t, namespace, fleet.Options{}, electing(namespace))
	var err error
	standby.Fleet, err = fleet.New(hiding{standby.mgr}, fleet.Options{})
	testenv.Must(t, err)
	standby.join("eu", testenv.Config(t))
	leader.start()
	<-leader.mgr.Elected()
	standby.start()
	standby.awaitStatus("eu", "")
}
