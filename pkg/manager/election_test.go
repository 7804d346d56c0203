package manager_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	clientelection "k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/leaderelection"
	"github.com/vane/vane/pkg/manager"
)

const leaseName = "operator"

// electing returns options under which a lease never runs out during a test.
func electing(ns string) manager.Options {
	return manager.Options{
		LeaderElection: true, LeaderElectionNamespace: ns, LeaderElectionID: leaseName, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: new(time.Hour), RenewDeadline: new(30 * time.Minute), RetryPeriod: new(50 * time.Millisecond),
	}
}

func direct(t *testing.T) client.Client {
	t.Helper()
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	return c
}

// readLease is polled, so it spares the server the discovery of a new client.
func readLease(t *testing.T, ns string) *coordinationv1.Lease {
	t.Helper()
	lease, err := coordinationclient.NewForConfigOrDie(testenv.Config(t)).Leases(ns).Get(t.Context(), leaseName, metav1.GetOptions{})
	must(t, err)
	return lease
}

func holder(t *testing.T, ns string) string {
	t.Helper()
	return *readLease(t, ns).Spec.HolderIdentity
}

// awaitRenewals waits until one holder has kept the lease renewed for d.
func awaitRenewals(t *testing.T, ns string, d time.Duration) {
	t.Helper()
	first := readLease(t, ns).Spec
	testenv.Eventually(t, "the lease is renewed", func() bool {
		now := readLease(t, ns).Spec
		if *now.HolderIdentity != *first.HolderIdentity {
			t.Fatalf("the lease went from %q to %q", *first.HolderIdentity, *now.HolderIdentity)
		}
		return now.RenewTime.Sub(first.RenewTime.Time) > d
	})
}

func newLock(t *testing.T, ns string) resourcelock.Interface {
	t.Helper()
	lock, err := leaderelection.NewResourceLock(testenv.Config(t), nil, leaderelection.Options{
		LeaderElection: true, LeaderElectionNamespace: ns, LeaderElectionID: leaseName,
	})
	must(t, err)
	return lock
}

// clientGoReplica runs work under client-go's elector, with a manager's options.
func clientGoReplica(t *testing.T, opts manager.Options, work *job) manager.Runnable {
	elector, err := clientelection.NewLeaderElector(clientelection.LeaderElectionConfig{
		Lock:          newLock(t, opts.LeaderElectionNamespace),
		LeaseDuration: *opts.LeaseDuration, RenewDeadline: *opts.RenewDeadline, RetryPeriod: *opts.RetryPeriod,
		ReleaseOnCancel: opts.LeaderElectionReleaseOnCancel,
		Callbacks: clientelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { _ = work.Start(ctx) },
			OnStoppedLeading: func() {},
		},
	})
	must(t, err)
	return manager.RunnableFunc(func(ctx context.Context) error {
		elector.Run(logr.NewContext(ctx, logr.Discard()))
		return nil
	})
}

func vaneReplica(t *testing.T, opts manager.Options, work *job) manager.Runnable {
	return newManager(t, testenv.Config(t), opts, work)
}

// replica returns a Vane or client-go replica that runs work when it leads.
type replica func(t *testing.T, opts manager.Options, work *job) manager.Runnable

// passLeadership has a first replica lead for some time beside a second, and then stop.
func passLeadership(first, second replica, options func(ns string) manager.Options, held time.Duration) func(*testing.T) {
	return func(t *testing.T) {
		ns := testenv.Namespace(t)
		opts, oldWork, newWork := options(ns), newJob(), newJob()
		old := start(t, first(t, opts, oldWork))
		await(t, "the first leader", oldWork.started)
		start(t, second(t, opts, newWork))
		awaitRenewals(t, ns, held)
		if closed(newWork.started) {
			t.Fatal("two leaders")
		}

		last := readLease(t, ns).Spec.RenewTime.Time
		must(t, old.stop(t))
		await(t, "the second leader", newWork.started)
		spec := readLease(t, ns).Spec
		if *spec.LeaseTransitions != 1 {
			t.Errorf("transitions = %d, want 1", *spec.LeaseTransitions)
		}
		if gap := spec.AcquireTime.Sub(last); !opts.LeaderElectionReleaseOnCancel && gap < *opts.RenewDeadline {
			t.Errorf("taken over %s after a renewal, within the old leader's deadline", gap)
		}
	}
}

func TestLeadershipPassesBetweenVaneAndClientGoByRelease(t *testing.T) {
	t.Parallel()
	t.Run("to client-go", passLeadership(vaneReplica, clientGoReplica, electing, time.Second/2))
	t.Run("from client-go", passLeadership(clientGoReplica, vaneReplica, electing, time.Second/2))
}

type warmingJob struct {
	*job
	warmup *job
}

func (w warmingJob) Warmup(ctx context.Context) error { return w.warmup.Start(ctx) }

func TestStandbyWarmsUpButNeverLeadsOnceStopped(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	first := newManager(t, testenv.Config(t), electing(ns))
	leader := start(t, first)
	await(t, "the leader", first.Elected())

	work := warmingJob{newJob(), newJob()}
	shared, finish := slowJob(t)
	second := newManager(t, testenv.Config(t), electing(ns), work, everywhere{shared})
	standby := start(t, second)
	await(t, "the warm-up", work.warmup.started)
	await(t, "the work of every replica", shared.started)

	// The lease falls vacant while the standby is still stopping.
	standby.cancel()
	await(t, "the standby to begin stopping", shared.cancelled)
	must(t, leader.stop(t))
	third := newManager(t, testenv.Config(t), electing(ns))
	start(t, third)
	await(t, "the next leader", third.Elected())
	finish()
	must(t, standby.wait(t))

	if transitions := *readLease(t, ns).Spec.LeaseTransitions; closed(work.started) || closed(second.Elected()) || transitions != 1 {
		t.Errorf("work started %t, elected %t, %d transitions", closed(work.started), closed(second.Elected()), transitions)
	}
}

func TestEnableWarmupListsOnAStandbyAndReconcilesOnceElected(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	first := newManager(t, testenv.Config(t), electing(ns))
	leader := start(t, first)
	await(t, "the leader", first.Elected())

	var listed atomic.Bool
	opts := electing(ns)
	opts.Controller.EnableWarmup, opts.Controller.SkipNameValidation = new(true), new(true)
	standby := newManager(t, stalling(t, func(req *http.Request) bool {
		listed.CompareAndSwap(false, req.URL.Path == "/api/v1/namespaces")
		return false
	}), opts)
	reconciles := control(t, standby, &corev1.Namespace{})
	start(t, standby)
	testenv.Eventually(t, "the standby lists", listed.Load)
	awaitRenewals(t, ns, 200*time.Millisecond)
	if n := reconciles.Load(); n != 0 {
		t.Errorf("the standby reconciled %d times", n)
	}
	must(t, leader.stop(t))
	testenv.Eventually(t, "the new leader reconciles", func() bool { return reconciles.Load() > 0 })
}

func TestLeaderRenewsUntilItsWorkHasReturnedAndThenReleases(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	work, finish := slowJob(t)
	run := start(t, newManager(t, testenv.Config(t), electing(ns), work))
	await(t, "the work", work.started)
	run.cancel()
	await(t, "the work to be cancelled", work.cancelled)
	awaitRenewals(t, ns, 300*time.Millisecond)
	finish()
	must(t, run.wait(t))
	if got := holder(t, ns); got != "" {
		t.Errorf("still held by %s", got)
	}
}

func TestLeaseIsKeptWhenWorkOutlastsTheShutdownTimeout(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	opts := electing(ns)
	opts.GracefulShutdownTimeout = new(50 * time.Millisecond)
	work, _ := slowJob(t)
	run := start(t, newManager(t, testenv.Config(t), opts, work))
	await(t, "the work", work.started)
	err := run.stop(t)
	wantError(t, err, "still running: *manager_test.job")
	if !errors.Is(err, context.DeadlineExceeded) || holder(t, ns) == "" {
		t.Errorf("Start = %v, and the holder is %q", err, holder(t, ns))
	}
}

func TestLostLeadershipFailsStartWithoutWaitingForWork(t *testing.T) {
	t.Parallel()
	for name, stopping := range map[string]bool{"while running": false, "while stopping": true} {
		t.Run(name, func(t *testing.T) {
			ns := testenv.Namespace(t)
			opts := electing(ns)
			opts.GracefulShutdownTimeout = new(time.Duration(-1))
			work, _ := slowJob(t)
			run := start(t, newManager(t, testenv.Config(t), opts, work))
			await(t, "the work", work.started)
			if stopping {
				run.cancel()
				await(t, "the work to be cancelled", work.cancelled)
			}
			must(t, direct(t).Patch(t.Context(), readLease(t, ns), client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"holderIdentity":"rival"}}`))))

			err := run.wait(t)
			if err == nil || err.Error() != "leader election lost" {
				t.Errorf("got %v, want exactly the text that programs compare with", err)
			}
			wantError(t, errors.Unwrap(err), "now held by rival")
			await(t, "the work to be cancelled", work.cancelled)
			if got := holder(t, ns); got != "rival" {
				t.Errorf("the holder is %q", got)
			}
		})
	}
}

func TestContradictoryTimingsAreRefusedByNew(t *testing.T) {
	for want, change := range map[string]func(*manager.Options){
		"must be longer than RenewDeadline": func(o *manager.Options) { o.LeaseDuration = o.RenewDeadline },
		"1.2 times RetryPeriod":             func(o *manager.Options) { o.RetryPeriod = new(25 * time.Minute) },
		"must all be positive":              func(o *manager.Options) { o.RetryPeriod = new(time.Duration(0)) },
	} {
		opts := electing("default")
		change(&opts)
		_, err := manager.New(testenv.Config(t), opts)
		wantError(t, err, want)
	}
}

func TestElectionShowsInLabelsEventsAndMetrics(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	opts := electing(ns)
	opts.LeaderElectionID, opts.LeaderElectionLabels, opts.Metrics.BindAddress = "shown", map[string]string{"zone": "a"}, freeAddress()
	m := newManager(t, testenv.Config(t), opts)
	leader := start(t, m)
	await(t, "the election", m.Elected())

	var leases coordinationv1.LeaseList
	must(t, m.GetAPIReader().List(t.Context(), &leases, client.InNamespace(ns), client.MatchingLabels{"zone": "a"}))
	if len(leases.Items) != 1 {
		t.Errorf("%d leases have the label", len(leases.Items))
	}
	testenv.Eventually(t, "the event is recorded", func() bool {
		var events corev1.EventList
		must(t, m.GetAPIReader().List(t.Context(), &events, client.InNamespace(ns)))
		return len(events.Items) == 1 && strings.HasSuffix(events.Items[0].Message, "became leader")
	})
	testenv.Eventually(t, "the metric is served", func() bool {
		_, body := get(opts.Metrics.BindAddress, "/metrics")
		return strings.Contains(body, `leader_election_master_status{name="shown"} 1`)
	})

	opts.Metrics.BindAddress = "0"
	for i, last := range []*running{start(t, newManager(t, testenv.Config(t), opts)), leader} {
		must(t, last.stop(t))
		for _, metric := range []string{"leader_election_master_status", "leader_election_slowpath_total"} {
			if _, series := metrictest.Sum(t, metric, "name=shown"); series != 1-i {
				t.Errorf("after %d of two managers have stopped, %s has %d series", i+1, metric, series)
			}
		}
	}
}

func TestOwnLockReplacesTheLeaseOfTheOptions(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	lock := newLock(t, ns)
	m := newManager(t, testenv.Config(t), manager.Options{LeaderElection: true, LeaderElectionResourceLockInterface: lock})
	start(t, m)
	await(t, "the election", m.Elected())
	if spec := readLease(t, ns).Spec; *spec.HolderIdentity != lock.Identity() || *spec.LeaseDurationSeconds != 15 {
		t.Errorf("got %v", &spec)
	}
}
