package election

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/backoff"
)

func heldBy(name string, seconds int, renewed time.Time) *leaseSpec {
	return &leaseSpec{HolderIdentity: name, LeaseDurationSeconds: seconds, RenewTime: metav1.NewTime(renewed), LeaderTransitions: 4}
}

func TestRenewalCostsOneRequestAndKeepsTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		requests := map[string]int{}
		began := time.Now()
		_, lost := lead(t, m.elector(t, "a", defaults, func(_ context.Context, verb string, serve func() error) error {
			requests[verb]++
			return serve()
		}), 21*time.Second)
		if lost != nil {
			t.Fatal(lost)
		}
		if diff := cmp.Diff(map[string]int{"get": 1, "create": 1, "update": 10}, requests); diff != "" {
			t.Error(diff)
		}
		want := leaseSpec{HolderIdentity: "a", LeaseDurationSeconds: 15, AcquireTime: metav1.NewTime(began), RenewTime: metav1.NewTime(began.Add(20 * time.Second))}
		if diff := cmp.Diff(want, m.get()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestStandbyTimesALeaseByItsOwnClock(t *testing.T) {
	for name, skew := range map[string]time.Duration{"holder's clock behind": -time.Hour, "holder's clock ahead": time.Hour} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				m := memory{spec: heldBy("crashed", 40, began.Add(skew))}
				m.elector(t, "a", defaults, perfect).Acquire(t.Context())
				if waited := time.Since(began); waited != 40*time.Second {
					t.Errorf("took over after %s, want the Lease's 40s", waited)
				}
				if got := m.get().LeaderTransitions; got != 5 {
					t.Errorf("transitions = %d, want 5", got)
				}
			})
		})
	}
}

func TestStandbyWaitsOutTheHolderOfADeletedLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		m := memory{spec: heldBy("b", 15, began)}
		time.AfterFunc(time.Second, func() { m.set(nil) })
		m.elector(t, "a", defaults, perfect).Acquire(t.Context())
		if waited := time.Since(began); waited != 15*time.Second {
			t.Errorf("took over after %s, want 15s", waited)
		}
	})
}

func TestLeaderRecreatesADeletedLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		time.AfterFunc(3*time.Second, func() { m.set(nil) })
		e := m.elector(t, "a", defaults, perfect)
		if _, lost := lead(t, e, time.Minute); lost != nil {
			t.Fatal(lost)
		}
		if holder, slow := m.get().HolderIdentity, testutil.ToFloat64(e.metrics.SlowPath); holder != "a" || slow != 1 {
			t.Errorf("holder %q after %v slow renewals, want a after 1", holder, slow)
		}
	})
}

func TestStalledRenewalIsRetriedInTime(t *testing.T) {
	tight := Timing{LeaseDuration: 4 * time.Second, RenewDeadline: 2500 * time.Millisecond, RetryPeriod: 2 * time.Second}
	for _, timing := range []Timing{defaults, tight} {
		for _, landed := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				var m memory
				updates := 0
				e := m.elector(t, "a", timing, func(ctx context.Context, verb string, serve func() error) error {
					if verb == "update" {
						updates++
					}
					if verb != "update" || updates%3 != 0 {
						return serve()
					}
					if landed {
						_ = serve()
					}
					<-ctx.Done()
					return ctx.Err()
				})
				if _, lost := lead(t, e, time.Minute); lost != nil || updates < 9 {
					t.Errorf("%+v, landed %t: %d updates, lost: %v", timing, landed, updates, lost)
				}
			})
		}
	}
}

func TestLeaderBearsAnswersThatTakeNearlyHalfOfTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		if after, lost := lead(t, m.elector(t, "a", defaults, func(ctx context.Context, _ string, serve func() error) error {
			if !backoff.Sleep(ctx, 4900*time.Millisecond) {
				return ctx.Err()
			}
			return serve()
		}), time.Minute); lost != nil {
			t.Errorf("lost after %s: %v", after, lost)
		}
	})
}

func TestLeadershipEndsAtTheDeadlineWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		began := time.Now()
		e := m.elector(t, "a", defaults, func(_ context.Context, _ string, serve func() error) error {
			if time.Since(began) > 3*time.Second {
				return errDown
			}
			return serve()
		})
		after, cause := lead(t, e, time.Minute)
		if after != 12*time.Second || !errors.Is(cause, errDown) {
			t.Errorf("lost after %s with %v, want 10s after the renewal at 2s, with the network's error", after, cause)
		}
		if testutil.ToFloat64(e.metrics.Leading) != 0 {
			t.Error("still reported as leading")
		}
	})
}

func TestDeadlineHoldsWhenTheLockIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		after, cause := lead(t, m.elector(t, "a", defaults, func(_ context.Context, verb string, serve func() error) error {
			if verb == "update" {
				time.Sleep(30 * time.Second)
			}
			return serve()
		}), time.Hour)
		if after != defaults.RenewDeadline || cause == nil {
			t.Errorf("lost after %s with %v, want after %s", after, cause, defaults.RenewDeadline)
		}
	})
}

func TestLeaderYieldsToARivalAndDoesNotReleaseItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		time.AfterFunc(3*time.Second, func() { m.set(heldBy("b", 15, time.Now())) })
		e := m.elector(t, "a", defaults, perfect)
		after, cause := lead(t, e, time.Minute)
		if after != 4*time.Second || cause == nil || !strings.Contains(cause.Error(), "held by b") {
			t.Errorf("lost after %s with %v, want at the next renewal, naming b", after, cause)
		}
		if err := e.Release(t.Context()); err != nil || m.get().HolderIdentity != "b" {
			t.Errorf("Release = %v and left %+v", err, m.get())
		}
	})
}

func TestReleaseVacatesAClaimWhoseAnswerNeverCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		ctx, stop := context.WithCancel(t.Context())
		e := m.elector(t, "a", defaults, func(_ context.Context, verb string, serve func() error) error {
			err := serve()
			if verb == "create" {
				stop()
				return context.Canceled
			}
			return err
		})
		if e.Acquire(ctx) {
			t.Fatal("acquired without an answer")
		}
		if err := e.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		m.elector(t, "b", defaults, perfect).Acquire(t.Context())
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the successor waited %s", waited)
		}
	})
}

func TestWrittenDurationNeverFallsShort(t *testing.T) {
	for duration, want := range map[time.Duration]int{500 * time.Millisecond: 2, 2 * time.Second: 2, 2100 * time.Millisecond: 3, time.Minute: 60} {
		if got := (Timing{LeaseDuration: duration}).leaseSeconds(); got != want {
			t.Errorf("%s is written as %d s, want %d", duration, got, want)
		}
	}
}
