package election

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/backoff"
)

// unreliable returns a network with delays, lost answers and long outages.
func unreliable(seed, stream uint64, timing Timing) network {
	random := rand.New(rand.NewPCG(seed, stream))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	var downUntil time.Time
	return func(ctx context.Context, _ string, serve func() error) error {
		if random.IntN(25) == 0 {
			downUntil = time.Now().Add(upTo(3 * timing.LeaseDuration))
		}
		if !backoff.Sleep(ctx, upTo(timing.RetryPeriod/8)) || time.Now().Before(downUntil) {
			return errDown
		}
		err := serve()
		delay := upTo(timing.RetryPeriod / 8)
		if random.IntN(10) == 0 {
			delay = upTo(timing.LeaseDuration)
		}
		if !backoff.Sleep(ctx, delay) {
			return errDown
		}
		return err
	}
}

// leaders notes who leads, and fails the test if a second replica begins to.
type leaders struct {
	t      *testing.T
	mu     sync.Mutex
	holder string
	terms  map[string]int
}

func (th *leaders) take(name string) {
	th.mu.Lock()
	defer th.mu.Unlock()
	if th.holder != "" {
		th.t.Errorf("%s began to lead while %s still did", name, th.holder)
	}
	th.holder = name
	th.terms[name]++
}

func (th *leaders) leave(name string) {
	th.mu.Lock()
	defer th.mu.Unlock()
	if th.holder == name {
		th.holder = ""
	}
}

// standAgainAndAgain is a replica that restarts whenever it has lost the lease.
func standAgainAndAgain(ctx context.Context, th *leaders, m *memory, name string, timing Timing, n network) {
	for ctx.Err() == nil {
		e := m.elector(th.t, name, timing, n)
		if e.Acquire(ctx) {
			th.take(name)
			e.Hold(ctx, func(error) { th.leave(name) })
			th.leave(name)
			backoff.Sleep(ctx, 2*timing.LeaseDuration)
		}
	}
}

// seizeWithClientGo runs client-go's elector as the most eager of standbys. It
// steps down as soon as it has won.
func seizeWithClientGo(ctx context.Context, lock resourcelock.Interface, timing Timing, lead func()) {
	for ctx.Err() == nil {
		term, stepDown := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
		leaderelection.RunOrDie(term, leaderelection.LeaderElectionConfig{
			Lock:          lock,
			LeaseDuration: timing.LeaseDuration, RenewDeadline: timing.RenewDeadline, RetryPeriod: timing.RetryPeriod / 4,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) {
					lead()
					stepDown()
				},
				OnStoppedLeading: stepDown,
			},
		})
		backoff.Sleep(ctx, 3*timing.LeaseDuration)
	}
}

func TestNeverTwoLeadersOnAnUnreliableNetwork(t *testing.T) {
	for _, timing := range []Timing{
		defaults,
		{LeaseDuration: 2 * time.Second, RenewDeadline: 1900 * time.Millisecond, RetryPeriod: 200 * time.Millisecond},
		{LeaseDuration: 2900 * time.Millisecond, RenewDeadline: 2800 * time.Millisecond, RetryPeriod: 2 * time.Second},
		{LeaseDuration: time.Second, RenewDeadline: 800 * time.Millisecond, RetryPeriod: 200 * time.Millisecond},
	} {
		for seed := range uint64(5) {
			t.Run(fmt.Sprintf("%s seed %d", timing.LeaseDuration, seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), 200*timing.LeaseDuration)
					defer cancel()
					var m memory
					th := &leaders{t: t, terms: map[string]int{}}
					var replicas sync.WaitGroup
					for i, name := range []string{"a", "b"} {
						replicas.Go(func() { standAgainAndAgain(ctx, th, &m, name, timing, unreliable(seed, uint64(i), timing)) })
					}
					replicas.Go(func() {
						seizeWithClientGo(ctx, &memoryLock{memory: &m, name: "client-go", network: perfect}, timing, func() {
							th.take("client-go")
							th.leave("client-go")
						})
					})
					replicas.Wait()
					synctest.Wait()
					if len(th.terms) != 3 {
						t.Errorf("not every replica got to lead: %v", th.terms)
					}
				})
			})
		}
	}
}

func TestAnyValidTimingKeepsItsLeaderOnAGoodNetwork(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var timing Timing
		timing.RetryPeriod = time.Duration(20+random.IntN(3000)) * time.Millisecond
		timing.RenewDeadline = timing.RetryPeriod*6/5 + time.Duration(1+random.IntN(2000))*time.Millisecond
		timing.LeaseDuration = timing.RenewDeadline + time.Duration(1+random.IntN(1000))*time.Millisecond
		if err := timing.Validate(); err != nil {
			t.Fatal(err)
		}
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			var m memory
			if _, lost := lead(t, m.elector(t, "a", timing, perfect), 10*timing.LeaseDuration); lost != nil {
				t.Errorf("%+v: %v", timing, lost)
			}
		})
	}
}
