package sharding

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/election"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// process is a Group that divides namespaces on the real server. It is its own Share and Handler.
type process struct {
	*Group
	t    *testing.T
	stop context.CancelFunc

	mu           sync.Mutex
	held, listed slots.Set
	slow         bool // lists don't finish
	lastList     slots.Set
	log          []string

	// replaying is taken by Gained.
	replaying sync.Mutex
}

// deployment starts processes, of which the first leads.
type deployment struct {
	t         *testing.T
	namespace string
	list      func(context.Context) ([]string, error)
	led       bool
}

func newDeployment(t *testing.T) *deployment {
	return &deployment{t: t, namespace: testenv.Namespace(t), list: func(context.Context) ([]string, error) { return numbered("tenant", tenants), nil }}
}

func (d *deployment) start(slow bool) *process {
	t := d.t
	config := testenv.Config(t)
	config.QPS = -1
	client, err := coordinationclient.NewForConfig(config)
	testenv.Must(t, err)

	ctx, stop := context.WithCancel(t.Context())
	p := &process{t: t, stop: stop, slow: slow}
	p.Group = NewGroup(Config{
		Leases: client.Leases(d.namespace), Namespace: d.namespace, ElectionID: "shop", Identity: "replica",
		ByNamespace: &Namespaces{Share: p, ListTimeout: time.Hour, List: d.list},
		Timing:      election.Timing{LeaseDuration: time.Hour, RenewDeadline: time.Hour / 2, RetryPeriod: 200 * time.Millisecond},
		Caches:      func() []handover.Cache { return nil },
		Log:         funcr.New(func(_, line string) { p.with(func() { p.log = append(p.log, line) }) }, funcr.Options{}),
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	run := func(f func() error) {
		running.Go(func() {
			if err := f(); err != nil {
				t.Error(err)
			}
		})
	}
	run(func() error { return p.Serve(ctx, p) })
	if !d.led {
		d.led = true
		var term atomic.Pointer[hooks.Term]
		term.Store(&hooks.Term{Fence: hooks.NewFence("shop", time.Now().Add(time.Hour))})
		run(func() error { return p.Assign(hooks.WithTerm(t.Context(), &term)) })
	}
	return p
}

func (p *process) with(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *process) Hold(s slots.Set) { p.with(func() { p.held, p.listed = s, p.listed.Within(s) }) }

func (p *process) Await(ctx context.Context) error {
	for done := false; !done && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		p.with(func() {
			if !p.slow && p.listed != p.held {
				p.listed, p.lastList = p.held, p.held.Without(p.listed)
			}
			done = p.listed == p.held
		})
	}
	return ctx.Err()
}

func (p *process) Gained(_ context.Context, gained slots.Set) {
	p.replaying.Lock()
	defer p.replaying.Unlock()
	p.with(func() {
		if missing := gained.Without(p.listed); !missing.Empty() {
			p.t.Errorf("the slots %s opened before they were listed", missing)
		}
	})
}

func (p *process) Lost() {}

func (p *process) holds() (held slots.Set) {
	p.with(func() { held = p.held })
	return held
}

// awaitTenants waits until p holds that many, and has opened all that it holds.
func (p *process) awaitTenants(n int) {
	p.t.Helper()
	c := newCensus(numbered("tenant", tenants))
	testenv.Eventually(p.t, "a share", func() bool { return c.weigh(p.Open()) == n && p.holds() == p.Open() })
}

func TestALostNamespaceIsFreedWhenItsLastReconcileHasReturned(t *testing.T) {
	d := newDeployment(t)
	leader := d.start(false)
	leader.awaitTenants(tenants)
	slot := newCensus(numbered("tenant", tenants))[0]
	_, exit := leader.Enter(slot)
	exit = sync.OnceFunc(exit)
	defer exit()

	joiner := d.start(false)
	joiner.awaitTenants(tenants/2 - 1)
	busy := slots.Of(slots.Range{First: slot, Last: slot})
	testenv.Eventually(t, "the idle slots to be freed", func() bool { return leader.holds() == leader.Open().With(busy) })
	if leader.Open().Has(slot) || joiner.holds().Has(slot) {
		t.Fatalf("the slot %d is busy, with %s open, and the joiner holds %s", slot, leader.Open(), joiner.holds())
	}

	exit()
	joiner.awaitTenants(tenants / 2)
	leader.awaitTenants(tenants / 2)

	joiner.stop()
	leader.awaitTenants(tenants)
	testenv.Eventually(t, "all slots to be freed", func() bool { return joiner.holds().Empty() })
}

func TestSlotsThatAreTakenBackDuringTheirListAreDropped(t *testing.T) {
	d := newDeployment(t)
	slow := d.start(true)
	testenv.Eventually(t, "a list", func() bool { return slow.holds() == slots.All })

	joiner := d.start(false)
	joiner.awaitTenants(tenants / 2)
	testenv.Eventually(t, "a narrower list", func() bool { return slow.holds() == slots.All.Without(joiner.Open()) })
	if open := slow.Open(); !open.Empty() {
		t.Errorf("the slots %s are open", open)
	}
	slow.with(func() { slow.slow = false })
	slow.awaitTenants(tenants / 2)
}

func TestASlotThatLeftAndCameBackUnnoticedIsListedAgain(t *testing.T) {
	d := newDeployment(t)
	leader := d.start(true)
	leader.replaying.Lock()
	resume := sync.OnceFunc(leader.replaying.Unlock)
	defer resume()
	leader.with(func() { leader.slow = false })
	leader.awaitTenants(tenants)

	joiner := d.start(false)
	joiner.awaitTenants(tenants / 2)
	away := joiner.Open()
	joiner.stop()
	testenv.Eventually(t, "the slots to come back", func() (back bool) {
		leader.member.Load().with(func(s *slotState) { back = s.granted == slots.All })
		return back
	})
	resume()
	leader.awaitTenants(tenants)
	leader.with(func() {
		if leader.lastList != away {
			t.Errorf("the slots %s were away, and the last list was of %s", away, leader.lastList)
		}
	})
}

func TestALeaderThatMayNotListNamespacesSaysSoOnceAndGoesByWidth(t *testing.T) {
	d := newDeployment(t)
	var lists atomic.Int32
	d.list = func(context.Context) ([]string, error) {
		lists.Add(1)
		return nil, apierrors.NewForbidden(corev1.Resource("namespaces"), "", errors.New("no rule"))
	}
	leader := d.start(false)
	testenv.Eventually(t, "all slots", func() bool { return leader.Open() == slots.All })
	joiner := d.start(false)
	testenv.Eventually(t, "a share", func() bool { return !joiner.Open().Empty() && lists.Load() > 1 })
	if part := float64(joiner.Open().Len()) / float64(slots.All.Len()); part < 0.49 || part > 0.51 {
		t.Errorf("the joiner has %.2f of the slots", part)
	}
	leader.with(func() {
		if said := slices.DeleteFunc(slices.Clone(leader.log), func(line string) bool { return !strings.Contains(line, "resources: [namespaces]") }); len(said) != 1 {
			t.Errorf("the log has %q", leader.log)
		}
	})
}

func TestAListOfNamespacesThatHangsDoesNotKeepSlotsBack(t *testing.T) {
	d := newDeployment(t)
	d.list = func(ctx context.Context) ([]string, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	leader := d.start(false)
	testenv.Eventually(t, "all slots", func() bool { return leader.Open() == slots.All })
}
