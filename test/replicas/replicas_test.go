//go:build unix

package replicas

import (
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/test/replicas/operator"
)

func TestMain(m *testing.M) {
	RunIfAsked()
	log.SetLogger(logr.Discard())
	testenv.SideBySide(4)
	testenv.Main(m)
}

// role tells a failure's victim.
type role string

const (
	follower role = "a follower"
	leader   role = "the leader"
)

func (d *Deployment) pick(r role) *Process {
	leading := d.Leader()
	return d.Live[slices.IndexFunc(d.Live, func(p *Process) bool { return (p == leading) == (r == leader) })]
}

func (d *Deployment) kill(r role) { d.Kill(d.pick(r)) }

// strand keeps a replica from working, in the middle of a reconcile, until the others have
// taken over its keys. Then it lets the reconcile go on, which must find its write refused.
func (d *Deployment) strand(how string, r role, disable func(*Process) (enable func())) {
	t, p, since := d.t, d.pick(r), time.Now()
	how += " " + string(r)
	p.tell(operator.HoldCommand)
	d.retire(p)
	controllers := map[role]int{follower: 1, leader: 2}[r]
	d.Await("reconciles to be held", func() bool { return len(p.since(since, operator.Held)) >= controllers })
	enable := disable(p)
	defer enable()
	d.AwaitWork(how)
	p.tell(operator.ResumeCommand)
	enable()

	var stranded []turn
	d.Await("the held reconciles to end", func() bool {
		stranded = slices.DeleteFunc(d.turnsOf(p), func(run turn) bool { return !run.steps[operator.Held].At.After(since) })
		return !slices.ContainsFunc(stranded, func(run turn) bool { return !run.did(operator.Ended) })
	})
	for _, run := range stranded {
		if run.did(operator.Sent) || !run.did(operator.Refused) {
			t.Errorf("%s: the write of %s was not refused", how, run)
		}
	}
	// A replica that has lost only its slots joins again, and a leader fails.
	if d.Live = append(d.Live, p); r == leader {
		testenv.Eventually(t, "the leader to exit", p.hasExited)
	}
	d.AwaitWork("the return from " + how)
}

func cutOff(p *Process) (mend func()) { return p.proxy.cutOff() }

// deploy starts three replicas, one after the other, while the objects change. Each test
// has its own, since most of its time goes into waiting for Leases to run out.
func deploy(t *testing.T) (d *Deployment, stopChanging func()) {
	t.Parallel()
	d = NewDeployment(t, operator.Timing{LeaseDuration: 6 * time.Second, RenewDeadline: 5 * time.Second, RetryPeriod: time.Second})
	stopChanging = d.KeepChanging()
	d.Start(Pod{})
	d.AwaitWork("the first start")
	d.Start(Pod{})
	d.Start(Pod{})
	d.AwaitWork("two joins")
	return d, stopChanging
}

func TestReplicasThatStopInOrderHandOverTheirKeys(t *testing.T) {
	d, stopChanging := deploy(t)
	for _, r := range []role{follower, leader} {
		d.HandOver(d.pick(r))
		d.AwaitWork("a clean stop of " + string(r))
		d.Start(Pod{})
		d.AwaitWork("a join")
	}
	for _, old := range slices.Clone(d.Live) {
		d.Start(Pod{})
		d.Stop(old)
	}
	d.AwaitWork("a rolling restart")

	// The last changes meet a crash, so that nothing but the take-over brings them about.
	d.kill(leader)
	since := time.Now()
	d.Await("changes after the crash", func() bool { return len(d.Live[0].since(since, operator.Stored)) > shardedKeys/2 })
	stopChanging()
	d.AwaitConvergence()
	d.Finish()
}

func TestKeysOfAReplicaThatCrashesMove(t *testing.T) {
	d, stopChanging := deploy(t)
	for _, r := range []role{follower, leader} {
		d.kill(r)
		d.Start(Pod{})
		d.AwaitWork("SIGKILL of " + string(r))
	}
	stopChanging()
	d.AwaitConvergence()
	d.Finish()
}

func TestAReplicaThatIsPausedOrCutOffLosesItsKeysAndItsWrites(t *testing.T) {
	t.Parallel()
	for how, disable := range map[string]func(*Process) func(){"pausing": (*Process).Pause, "cutting off": cutOff} {
		t.Run(how, func(t *testing.T) {
			d, stopChanging := deploy(t)
			d.strand(how, follower, disable)
			d.strand(how, leader, disable)
			stopChanging()
			d.AwaitConvergence()
			d.Finish()
		})
	}
}
