// Package faulttest checks that an operator reaches the same state when things go wrong.
//
// [Run] plays a scenario against a real API server, first without faults. Then it plays
// it again, in a fresh namespace, for each fault at each point: a crash after a write, a
// lost response, a conflict, a 429, a 500, a watch that lags, and one that has a gap.
// A run fails if it never settles, settles in another state, or breaks a rule of yours.
// It can also check that the operator writes nothing while nothing changes, that its RBAC
// roles are enough, and that it leaves nothing behind in a system [Outside] the cluster.
//
// The guide is https://github.com/vane/vane/blob/main/docs/guides/fault-testing.md.
package faulttest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
)

// Scenario is an operator and what happens to it. Setup and Steps are required.
//
// Its functions are called for many runs at once, and from other goroutines than the
// test's. They should return errors, and not call t.Fatal.
type Scenario struct {
	// Setup adds the controllers to a manager. It is called for each run, and again after
	// a crash, so whatever it makes is lost in one.
	Setup func(mgr manager.Manager) error

	// Options are the manager's, such as its Scheme. Those for servers and leader election
	// must be unset. Webhooks can be registered, but are not served. If the operator watches one
	// namespace, name it in Cache.DefaultNamespaces: each run's own then stands in for it.
	Options manager.Options

	// Steps are played in order. The operator settles after each.
	Steps []Step

	// Invariant, if set, must return nil after each of the operator's writes and calls of
	// the [Outside], and whenever it has settled. It must not write.
	Invariant Func

	// NoWritesAtRest adds the run "at_rest". After each step, the operator is made to reconcile
	// again with nothing changed, and is then restarted. The run fails if it sends any write
	// meanwhile, even an Event or one that changes nothing, or if it doesn't reconcile.
	// Dry runs don't count, nor do the kinds that Ignore lists whole. A call of the [Outside]
	// counts if it changes something.
	NoWritesAtRest bool

	// CRDPaths are files, or directories of files, with CRDs to install.
	CRDPaths []string

	// RBACPaths are files, or directories of files, with the operator's roles, such as controller-gen's
	// role.yaml or a rendered chart. If it is set, the operator has only those rights, and a request
	// that they don't allow fails the test with the rule to add. Steps and checks keep all rights.
	//
	// If the files bind roles to a ServiceAccount, those count, and otherwise all do. A Role counts in
	// its own namespace. Owner references need the rights that the admission plugin
	// OwnerReferencesPermissionEnforcement asks for, also if the cluster lacks it.
	RBACPaths []string

	// Config reaches a test cluster on which this operator doesn't already run. If it is
	// nil, Run starts a local one, with Kubernetes' own controllers, and stops it again.
	Config *rest.Config

	// Ignore lists what may differ after a fault: a kind, such as "Lease", or a field
	// with all that is under it, such as "Website.status.conditions[Degraded]".
	// A kind that it lists may also be written at rest. An entry such as "403 list nodes" names
	// a right that the operator is meant to do without: it gets that 403, and the run goes on.
	Ignore []string

	// Skip is a regular expression for the names of runs to leave out.
	Skip string

	// Patience is how long to wait for work that no queue shows, such as a goroutine's,
	// before a run fails. Timers that are due later are fired early. The default is 2 s.
	Patience time.Duration

	// Timeout limits each step, and the settling after it. The default is a minute.
	Timeout time.Duration

	// Parallel is the number of runs at a time: by default four for each CPU, and at most
	// 16. Set it to 1 if runs share something outside the cluster.
	Parallel int
}

// Step is something that a user, or the world, does to the cluster.
type Step struct {
	// Name describes the step in reports, as in "delete the site".
	Name string
	// Do makes the change. It need not wait for the operator.
	Do Func
	// Check, if set, must return nil once the operator has settled after the step.
	Check Func
}

// Func is a step, a check or an invariant.
type Func func(ctx context.Context, c Cluster) error

// Cluster is one run's access to the API server, free of caches and faults.
type Cluster struct {
	// Client takes an object or key without a namespace to be in Namespace, and lists
	// there unless it is given another.
	client.Client
	// Namespace is the run's own.
	Namespace string
	// Outside has the state that the operator's calls have left, and no faults. Only a Do may change it.
	Outside Outside
}

// Run plays the scenario, with one subtest for each faulty run.
func Run(t *testing.T, scenario Scenario) {
	t.Helper()
	began := time.Now()
	s, err := newSuite(scenario, t.Cleanup)
	if err != nil {
		t.Fatalf("faulttest: %v", err)
	}
	faults, err := s.plan(t.Context())
	if err != nil {
		t.Fatalf("%v\n%s", err, repeatLine(t.Name()))
	}

	var counts [inconclusive + 1]atomic.Int32
	s.each(faults, func(f fault) {
		t.Run(f.name(), func(t *testing.T) {
			v := s.try(t.Context(), f)
			counts[v.outcome].Add(1)
			switch v.outcome {
			case failed:
				t.Errorf("\n%s\n%s", v.report, repeatLine(t.Name()))
			case inconclusive:
				t.Logf("This run says nothing about the operator: %s.", v.report)
			}
		})
	})
	t.Logf("Faulty runs: %d passed, %d failed, %d inconclusive, in %s",
		counts[passed].Load(), counts[failed].Load(), counts[inconclusive].Load(), time.Since(began).Round(100*time.Millisecond))
}

// complete checks s, and fills in the defaults.
func (s *Scenario) complete() error {
	o := &s.Options
	switch {
	case s.Setup == nil:
		return errors.New("the Scenario has no Setup")
	case len(s.Steps) == 0:
		return errors.New("the Scenario has no Steps")
	case s.Patience < 0 || s.Timeout < 0 || s.Parallel < 0:
		return errors.New("the Scenario's Patience, Timeout and Parallel can't be negative")
	case o.LeaderElection:
		return errors.New("unset Options.LeaderElection: each run has one replica")
	case o.ShardByNamespace:
		return errors.New("unset Options.ShardByNamespace: each run has one replica")
	case o.WebhookServer != nil || listens(o.Metrics.BindAddress) || listens(o.HealthProbeBindAddress) ||
		listens(o.PprofBindAddress) || listens(o.InspectBindAddress):
		return errors.New("unset the WebhookServer and the addresses in Options: many managers run at once")
	case o.Cache.HTTPClient != nil || o.Client.HTTPClient != nil:
		return errors.New("unset the HTTPClient in Options: faults enter through the manager's own")
	case len(o.Cache.DefaultNamespaces) > 0 && s.home() == "":
		return errors.New("name at most one namespace in Options.Cache.DefaultNamespaces: each run has a namespace of its own, which stands in for it")
	}
	for _, entry := range s.Ignore {
		if strings.HasPrefix(entry, expectedDenial) && (len(s.RBACPaths) == 0 || len(strings.Split(entry, " ")) != 3) {
			return fmt.Errorf("to ignore %q, set RBACPaths, and name a verb and a resource, as in \"403 list nodes\"", entry)
		}
	}
	for i, step := range s.Steps {
		if step.Do == nil {
			return fmt.Errorf("step %d (%q) has no Do", i+1, step.Name)
		}
	}
	if s.Patience == 0 {
		s.Patience = 2 * time.Second
	}
	if s.Timeout == 0 {
		s.Timeout = time.Minute
	}
	if s.Parallel == 0 {
		s.Parallel = min(4*runtime.GOMAXPROCS(0), 16)
	}
	if s.Patience >= s.Timeout {
		return fmt.Errorf("the Scenario's Timeout (%s) must be longer than its Patience (%s)", s.Timeout, s.Patience)
	}
	return nil
}

// home returns the one namespace that the operator watches, or "".
func (s *Scenario) home() string {
	if names := slices.Collect(maps.Keys(s.Options.Cache.DefaultNamespaces)); len(names) == 1 {
		return names[0]
	}
	return ""
}

func listens(address string) bool { return address != "" && address != "0" }
