package twin

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/test/twin/scenario"
)

const (
	// pollInterval is the least time between two looks at the state.
	pollInterval = 500 * time.Millisecond
	// patience is how many looks Vane has to recover from a round. No back-off of a watch is that long.
	patience = 150
	// headStart is for how many looks controller-runtime is waited for once Vane has recovered.
	headStart = 30
	// maxOvertime is how much longer than planned a slow machine may make a round's faults last.
	maxOvertime = 10 * time.Second
)

// twin is one side's copy of a scenario, in a namespace of its own.
type twin struct {
	scenario.Scenario
	user    client.Client
	network *network
	pods    []*pod
	log     string
}

func newTwin(t *testing.T, name string, s side, program string, admin client.Client) *twin {
	namespace := testenv.Namespace(t)
	tw := &twin{
		Scenario: scenario.All[name], user: client.NewNamespacedClient(admin, namespace),
		network: newNetwork(t), log: filepath.Join(t.ArtifactDir(), s.String()+".log"),
	}
	log, err := os.Create(tw.log)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = log.Close() })
	for range 1 + tw.Standbys {
		command := []string{program, "--scenario", name, "--namespace", namespace}
		tw.pods = append(tw.pods, &pod{command: command, kubeconfig: tw.network.kubeconfig, log: log})
	}
	return tw
}

// start runs the operator until the test ends.
func (tw *twin) start(t *testing.T) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, p := range tw.pods {
		running.Go(func() {
			if err := p.run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

// strike carries out the faults that take no time.
func (tw *twin) strike(r round) {
	for _, f := range r.faults {
		switch f.kind {
		case cut:
			tw.network.hit(cut, tw.network.tap.Cut(f.resources()...))
		case crash, restart:
			for _, p := range tw.pods {
				if p.end(f.kind) {
					tw.network.hit(f.kind, 1)
				}
			}
		}
	}
}

// play takes both twins through the rounds in step, until one of them doesn't recover.
func play(t *testing.T, twins both[*twin], rounds []round) (m match) {
	for i, r := range rounds {
		if i == 0 {
			begin(t, twins, r)
		} else {
			disturb(t, twins, r)
		}
		wrong, took := awaitRecovery(t.Context(), twins)
		t.Logf("%s, round %d, %s: controller-runtime %s, Vane %s", path.Base(t.Name()), i, r, describe(wrong[reference], took[reference]), describe(wrong[vane], took[vane]))
		m.rounds = append(m.rounds, r)
		m.sides[reference].wrong, m.sides[vane].wrong = wrong[reference], wrong[vane]
		if wrong[reference] != nil || wrong[vane] != nil {
			break
		}
	}
	for s, tw := range twins {
		result := &m.sides[s]
		result.requests, result.hits = tw.network.requests(), tw.network.hitsSoFar()
		for _, p := range tw.pods {
			result.reads = append(result.reads, p.readsSoFar()...)
		}
	}
	return m
}

func describe(wrong error, took time.Duration) string {
	if wrong != nil {
		return fmt.Sprintf("is wrong after %.1fs (%v)", took.Seconds(), wrong)
	}
	return fmt.Sprintf("is right after %.1fs", took.Seconds())
}

// begin makes the changes of the first round, and starts the operators under its faults.
func begin(t *testing.T, twins both[*twin], r round) {
	for _, tw := range twins {
		// Changes may cancel out, so there are more until the operator has work to do.
		for i := 0; i < len(r.changes) || tw.Check(t.Context(), tw.user) == nil; i++ {
			if i == 10*len(r.changes) {
				t.Fatal("the scenario's check passes without its operator")
			}
			tw.change(t, r.changes[0]+uint64(i))
		}
	}
	defer impose(twins, r)()
	for _, tw := range twins {
		tw.start(t)
	}
	for _, tw := range twins {
		testenv.Eventually(t, "the operator's first request", func() bool { return len(tw.network.tap.Requests()) > 0 })
	}
	time.Sleep(r.length)
}

// impose makes the faults of a round hold for both twins, until lift is called.
func impose(twins both[*twin], r round) (lift func()) {
	liftTheirs, liftOurs := twins[reference].network.impose(r), twins[vane].network.impose(r)
	lift = func() {
		liftTheirs()
		liftOurs()
	}
	time.AfterFunc(r.length+maxOvertime, lift)
	return lift
}

func (tw *twin) change(t *testing.T, seed uint64) {
	testenv.Must(t, tw.Change(t.Context(), tw.user, rand.New(rand.NewPCG(seed, 0))))
}

// disturb plays the faults and changes of a round.
func disturb(t *testing.T, twins both[*twin], r round) {
	defer impose(twins, r)()
	for i, seed := range r.changes {
		for _, tw := range twins {
			if i == len(r.changes)/3 {
				tw.strike(r)
			}
			tw.change(t, seed)
		}
		time.Sleep(r.length / time.Duration(len(r.changes)))
	}
}

// awaitRecovery waits until both twins are right at two looks in a row. It returns what is
// wrong with each when it gives up, and for how long each was wrong.
//
// It counts looks and not seconds, and pauses for longer than a look has taken. So a slow
// machine gets more time, and the looks don't make it slower.
func awaitRecovery(ctx context.Context, twins both[*twin]) (wrong both[error], took both[time.Duration]) {
	var rightFor both[int]
	for began, looks := time.Now(), 1; ; looks++ {
		look := time.Now()
		for s, tw := range twins {
			rightFor[s]++
			if wrong[s] = tw.Check(ctx, tw.user); wrong[s] != nil {
				took[s], rightFor[s] = time.Since(began), 0
			}
		}
		if min(rightFor[reference], rightFor[vane]) == 2 || looks >= patience || rightFor[vane] >= headStart {
			return wrong, took
		}
		time.Sleep(max(pollInterval, 2*time.Since(look)))
	}
}
