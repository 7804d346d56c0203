package manager_test

import (
	"errors"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/manager"
)

// briefly sets timings under which a lease runs out during a test, but not while
// a busy machine holds up a request.
func briefly(o *manager.Options) {
	o.LeaseDuration, o.RenewDeadline, o.LeaderElectionReleaseOnCancel = new(6*time.Second), new(5*time.Second), false
	o.RetryPeriod = new(500 * time.Millisecond)
}

func expiring(ns string) manager.Options {
	opts := electing(ns)
	briefly(&opts)
	return opts
}

// These wait out real Leases, so they run side by side. They run apart from the other tests,
// whose load could cost a leader its short lease.
func TestWithLeasesThatRunOut(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"leadership passes to client-go":                          passLeadership(vaneReplica, clientGoReplica, expiring, 7*time.Second),
		"leadership passes from client-go":                        passLeadership(clientGoReplica, vaneReplica, expiring, 7*time.Second),
		"a leader survives one stalled request but not an outage": leaderSurvivesOneStalledRequestButNotAnOutage,
		"a leader keeps its lease on a slow server":               leaderKeepsItsLeaseOnASlowServer,
		"slots close before a Lease that nobody renews runs out":  slotsCloseBeforeALeaseThatNobodyRenewsRunsOut,
		"slots outlive a leader that crashes":                     slotsOutliveALeaderThatCrashes,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func leaderSurvivesOneStalledRequestButNotAnOutage(t *testing.T) {
	ns := testenv.Namespace(t)
	var stalls atomic.Int32
	m := newManager(t, stalling(t, func(req *http.Request) bool {
		return strings.Contains(req.URL.Path, "/leases/") && stalls.Add(-1) >= 0
	}), expiring(ns))
	run := start(t, m)
	await(t, "the election", m.Elected())

	stalls.Store(1)
	awaitRenewals(t, ns, 2*time.Second)
	if closed(run.done) {
		t.Fatalf("Start = %v", run.err)
	}
	stalls.Store(1 << 20)
	wantError(t, errors.Unwrap(run.wait(t)), "not renewed within the RenewDeadline")
}

func leaderKeepsItsLeaseOnASlowServer(t *testing.T) {
	ns := testenv.Namespace(t)
	opts := expiring(ns)
	// A request has half of the RenewDeadline, so this leaves a busy machine 1.5 s for each.
	opts.LeaseDuration, opts.RenewDeadline = new(11*time.Second), new(10*time.Second)
	opts.LeaderElectionConfig = testenv.Config(t)
	requests := faultproxy.New(opts.LeaderElectionConfig)
	m := newManager(t, testenv.Config(t), opts)
	run := start(t, m)
	await(t, "the election", m.Elected())

	// client-go's elector bears up to half of the RenewDeadline.
	var answers atomic.Int32
	requests.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if !backoff.Sleep(req.Context(), *opts.RenewDeadline*35/100) {
			return nil, req.Context().Err()
		}
		answers.Add(1)
		return server.RoundTrip(req)
	})
	testenv.Eventually(t, "three renewals", func() bool { return answers.Load() >= 3 || closed(run.done) })
	must(t, run.stop(t))
}

func slotsCloseBeforeALeaseThatNobodyRenewsRunsOut(t *testing.T) {
	r := newRollout(t)
	// The second replica can renew its own Lease, but can't become the leader.
	first := r.deploy(shardedRelease, briefly)
	first.awaitNote("saw " + r.high)
	second := r.deploy(shardedRelease, briefly, func(o *manager.Options) {
		faultproxy.New(o.LeaderElectionConfig).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if req.Method == http.MethodPut && path.Base(req.URL.Path) == leaseName {
				return nil, errors.New("cut off")
			}
			return server.RoundTrip(req)
		})
	})
	second.awaitNote("saw " + r.high)
	next := r.deploy(plainRelease, briefly)
	must(t, first.stop(t))
	await(t, "the next release to lead", next.Elected()) // Until then the second may keep its slots.
	r.expect(next, next, second)
}

func slotsOutliveALeaderThatCrashes(t *testing.T) {
	r := newRollout(t)
	first, second := r.deployAll(shardedRelease, briefly, slowToClaim)
	next := r.deploy(plainRelease, briefly)
	must(t, first.stop(t))
	awaitRenewalsAfter(t, r.ns, holder(t, r.ns))
	if closed(next.Elected()) {
		t.Fatal("the next release leads while a replica of the last holds slots")
	}
	r.expect(second, second, next)
	second.wantNoNote("holds no slots")
}

func awaitRenewalsAfter(t *testing.T, ns, leader string) {
	t.Helper()
	testenv.Eventually(t, "another holder", func() bool { return holder(t, ns) != leader })
	awaitRenewalsOfNewLeader(t, ns)
}
