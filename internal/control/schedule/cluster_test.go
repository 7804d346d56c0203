package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/queuemetrics"
)

// depthMeter lets a test read the gauges.
type depthMeter struct {
	keyqueue.Meter
	inspect func(func(keyqueue.Gauges))
}

func (m *depthMeter) Start(inspect func(func(keyqueue.Gauges))) func() {
	m.inspect = inspect
	return func() {}
}

func (m *depthMeter) depth() (byPriority string) {
	m.inspect(func(g keyqueue.Gauges) { byPriority = fmt.Sprint(g.Depth) })
	return byPriority
}

// newFleetScheduler returns a scheduler of keys such as "cluster/name".
func newFleetScheduler(t *testing.T, o keyqueue.Options[string]) (*Scheduler[string], *depthMeter) {
	meter := &depthMeter{Meter: queuemetrics.New("")}
	o.Meter, o.TenantOf = meter, func(key string) keyqueue.Tenant {
		cluster, _, _ := strings.Cut(key, "/")
		return keyqueue.Tenant{Cluster: cluster}
	}
	s := New(Options[string]{Queue: o, OnCause: func(string, Cause, Decision) {}})
	t.Cleanup(s.Close)
	return s, meter
}

func TestHeldKeysKeepTheirCausesOrderAndPriority(t *testing.T) {
	s, meter := newFleetScheduler(t, keyqueue.Options[string]{})
	listed := change.Event{InitialList: true}
	s.Limit("eu", 0)
	for _, key := range []string{"eu/listed", "us/listed"} {
		s.Add(key, Cause{Change: listed}, keyqueue.AddOpts{Priority: PriorityOf(listed)})
	}
	s.Add("eu/b", Cause{}, keyqueue.AddOpts{})
	s.Add("eu/a", Cause{}, keyqueue.AddOpts{})
	if got := meter.depth(); got != "map[-100:2 0:2]" {
		t.Errorf("the depth is %s", got)
	}
	for _, want := range []string{"us/listed -100 [initial list]", "eu/b 0 [request]", "eu/a 0 [request]", "eu/listed -100 [initial list]"} {
		run, _ := s.Next()
		if got := fmt.Sprint(run.Key, " ", run.Priority, run.Causes); got != want {
			t.Errorf("the run is %s, want %s", got, want)
		}
		s.Skip(&run)
		s.Limit("eu", keyqueue.Unlimited)
	}
}

func TestDroppedClusterLeavesNothing(t *testing.T) {
	limiter := func() workqueue.TypedRateLimiter[string] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Hour, time.Hour)
	}
	for name, o := range map[string]keyqueue.Options[string]{
		"default": {}, "RateLimiter": {RateLimiter: limiter()}, "IgnorePriorities": {RateLimiter: limiter(), IgnorePriorities: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { testDrop(t, o) })
		})
	}
}

func testDrop(t *testing.T, o keyqueue.Options[string]) {
	s, meter := newFleetScheduler(t, o)
	s.Add("eu/wrote", Cause{}, keyqueue.AddOpts{})
	run, _ := s.Next()
	s.Finish(&run, End{Ended: time.Now(), Writes: []hooks.Write{{UID: "1", Version: "2", Outcome: change.Created}}})
	e := s.own.Lock("eu/wrote")
	expiry := e.State.history.expiry
	s.own.Unlock(e)

	s.Limit("eu", 0)
	for _, cluster := range []string{"eu", "us"} {
		s.Add(cluster+"/queued", Cause{}, keyqueue.AddOpts{})
		s.Add(cluster+"/delayed", Cause{}, keyqueue.AddOpts{After: time.Minute})
		s.Add(cluster+"/failing", Cause{}, keyqueue.AddOpts{RateLimited: true})
	}
	dropped := s.DropCluster("eu")

	if slices.Sort(dropped); fmt.Sprint(dropped) != "[eu/delayed eu/failing eu/queued eu/wrote]" || known(s) != 3 {
		t.Errorf("%v are dropped, and %d keys are left", dropped, known(s))
	}
	if eu, us := s.Queue().NumRequeues("eu/failing"), s.Queue().NumRequeues("us/failing"); eu != 0 || us != 1 {
		t.Errorf("the failures are %d in the dropped cluster, and %d in the other", eu, us)
	}
	if expiry.Stop() {
		t.Error("the timer of a key's history was still set")
	}
	time.Sleep(2 * time.Hour)
	if got := meter.depth(); got != "map[-100:0 0:3]" {
		t.Errorf("once all is due, the depth is %s", got)
	}
	s.Add("eu/again", Cause{}, keyqueue.AddOpts{})
	for range 4 {
		s.Next() // deadlocks if the name is still held
	}
}

func TestDropLeavesRunningKeysAlone(t *testing.T) {
	custom := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]())
	for name, o := range map[string]Options[string]{"own queue": {}, "the user's": {Custom: custom}} {
		t.Run(name, func(t *testing.T) {
			o.OnlyExceptions, o.Queue.Meter = true, queuemetrics.New("")
			s := New(o)
			defer s.Close()
			s.Add("running", Cause{}, keyqueue.AddOpts{})
			run, _ := s.Next()
			s.Add("failing", Cause{}, keyqueue.AddOpts{RateLimited: true})
			s.Add("stays", Cause{}, keyqueue.AddOpts{After: time.Hour})

			dropped := s.Drop(func(key string) bool { return key != "stays" })
			if failures := s.Queue().NumRequeues("failing"); fmt.Sprint(dropped) != "[failing]" || failures != 0 || known(s) != 2 {
				t.Errorf("%v are dropped, and %d keys and %d failures are left", dropped, known(s), failures)
			}
			s.Finish(&run, End{Ended: time.Now()})
		})
	}
}
