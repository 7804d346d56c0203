package election

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/backoff"
)

// Replicas of different releases read each other's reservations, so this text must stay readable.
const storedReservation = `{"version":1,"renewed":1000001,"controllers":["a","b"]}`

func TestReservationHoldsOnlyForItsOwnRenewal(t *testing.T) {
	r, controllers := *heldBy("a", 30, released.RenewTime.Time), []string{"a", "b"}
	if text := writeReservation(r, controllers); text != storedReservation || !slices.Equal(readReservation(r, text), controllers) {
		t.Errorf("wrote %s, and read %v", text, readReservation(r, text))
	}
	if readReservation(*heldBy("a", 30, r.RenewTime.Add(time.Microsecond)), storedReservation) != nil {
		t.Error("it is trusted after another elector has renewed the Lease")
	}
	if readReservation(r, strings.Replace(storedReservation, `"version":1`, `"version":2`, 1)) != nil {
		t.Error("one in an unknown format is trusted")
	}
}

func FuzzReservation(f *testing.F) {
	for _, text := range []string{storedReservation, "", "null", `{"version":1,"renewed":1000001,"controllers":[1]}`} {
		f.Add(text)
	}
	r := *heldBy("a", 30, released.RenewTime.Time)
	f.Fuzz(func(t *testing.T, text string) {
		read := readReservation(r, text)
		if again := readReservation(r, writeReservation(r, read)); !slices.Equal(read, again) {
			t.Fatalf("%q is read as %v, and that as %v", text, read, again)
		}
	})
}

// storedLease is like memory, but keeps annotations too.
type storedLease struct {
	mu    sync.Mutex
	lease *coordinationv1.Lease
	count int
}

type storedLeaseClient struct {
	coordinationclient.LeaseInterface
	*storedLease
	network network
}

func (s *storedLease) lock(name string, n network) *resourcelock.LeaseLock {
	return &resourcelock.LeaseLock{Client: storedLeaseClient{storedLease: s, network: n}, LockConfig: resourcelock.ResourceLockConfig{Identity: name}}
}

func (c storedLeaseClient) Leases(string) coordinationclient.LeaseInterface { return c }

// request stores lease, unless that is nil, and returns what is stored.
func (c storedLeaseClient) request(ctx context.Context, lease *coordinationv1.Lease) (answer *coordinationv1.Lease, _ error) {
	err := c.network(ctx, "", func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case lease == nil && c.lease == nil:
			return apierrors.NewNotFound(leases, "test")
		case lease == nil:
		case c.lease != nil && lease.ResourceVersion != c.lease.ResourceVersion:
			return apierrors.NewConflict(leases, "test", errors.New("stale"))
		default:
			c.count++
			c.lease = lease.DeepCopy()
			c.lease.ResourceVersion = strconv.Itoa(c.count)
		}
		answer = c.lease.DeepCopy()
		return nil
	})
	return answer, err
}

func (c storedLeaseClient) Get(ctx context.Context, _ string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	return c.request(ctx, nil)
}

func (c storedLeaseClient) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return c.request(ctx, lease)
}

func (c storedLeaseClient) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return c.request(ctx, lease)
}

func (storedLeaseClient) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, errDown
}

// slotHolders notes until when each replica of a release would work on slots, and fails
// the test if a replica of another release begins to lead before that.
type slotHolders struct {
	*leaders
	until map[string]time.Time // under the leaders' lock
	turns int                  // how often a replica that didn't lead has begun to hold slots
}

// Replicas of one release have the same first letter.
func sameRelease(a, b string) bool { return a != "" && b != "" && a[0] == b[0] }

func (h *slotHolders) take(name string) {
	h.leaders.take(name)
	h.mu.Lock()
	defer h.mu.Unlock()
	for other, until := range h.until {
		if !sameRelease(name, other) && time.Now().Before(until) {
			h.t.Errorf("%s began to lead %s before the slots of %s closed", name, time.Until(until), other)
		}
	}
}

// renew is a member's renewal. Only a leader gives out slots.
func (h *slotHolders) renew(name string, until time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if holds := time.Now().Before(h.until[name]); until.After(h.until[name]) && (holds || sameRelease(h.holder, name)) {
		if h.until[name] = until; !holds && h.holder != name {
			h.turns++
		}
	}
}

// leave gives up the slots of one replica, and reports whether its release has none left.
func (h *slotHolders) leave(name string) (idle bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.until, name)
	for other, until := range h.until {
		if sameRelease(name, other) && time.Now().Before(until) {
			return false
		}
	}
	return true
}

// shard is the life of one sharded replica, which ends in a crash or in order.
func (h *slotHolders) shard(ctx context.Context, e *Elector, controller string, crashes bool) {
	name, reservedUntil := e.Identity(), e.Reserve(controller)
	alive, end := context.WithCancel(ctx)
	var member sync.WaitGroup
	member.Go(func() {
		for backoff.Sleep(alive, e.candidate.timing.RetryPeriod/4) {
			h.renew(name, reservedUntil())
		}
	})
	if e.Acquire(ctx) {
		h.take(name)
		e.Hold(ctx, func(error) { h.leaders.leave(name) })
		h.leaders.leave(name)
	}
	end()
	member.Wait()
	if h.leave(name); !crashes {
		// After a failure the lease is left to run out.
		_ = e.Release(context.Background())
		_ = e.EndReservation(context.Background(), func(context.Context) (bool, error) { return h.leave(name), nil })
	}
}

func TestNoOtherReleaseLeadsWhileSlotsAreOpen(t *testing.T) {
	for _, timing := range []Timing{
		defaults,
		{LeaseDuration: 2 * time.Second, RenewDeadline: 1900 * time.Millisecond, RetryPeriod: 200 * time.Millisecond},
	} {
		slow := Timing{LeaseDuration: 2 * timing.LeaseDuration, RenewDeadline: 2 * timing.RenewDeadline, RetryPeriod: 2 * timing.RetryPeriod}
		for seed := range uint64(3) {
			t.Run(fmt.Sprintf("%s seed %d", timing.LeaseDuration, seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), 300*timing.LeaseDuration)
					defer cancel()
					var stored storedLease
					h := &slotHolders{leaders: &leaders{t: t, terms: map[string]int{}}, until: map[string]time.Time{}}
					var replicas sync.WaitGroup
					for i, r := range []struct {
						name, controller string
						timing           Timing
					}{{"a1", "a", timing}, {"a2", "a", timing}, {"a3", "a", timing}, {"renamed", "b", timing}, {"slow", "a", slow}} {
						random, n := rand.New(rand.NewPCG(seed, uint64(i))), unreliable(seed, uint64(i), r.timing)
						some := func() time.Duration { return time.Duration(random.Int64N(int64(8 * timing.LeaseDuration))) }
						replicas.Go(func() {
							for backoff.Sleep(ctx, some()) {
								life, end := context.WithTimeout(ctx, some())
								h.shard(life, newElector(t, stored.lock(r.name, n), r.timing), r.controller, random.IntN(2) == 0)
								end()
							}
						})
					}
					replicas.Go(func() {
						seizeWithClientGo(ctx, stored.lock("client-go", perfect), timing, func() {
							h.take("client-go")
							h.leaders.leave("client-go")
						})
					})
					replicas.Wait()
					synctest.Wait()
					if len(h.terms) != 6 || h.turns == 0 {
						t.Errorf("the terms were %v, and standbys got slots %d times", h.terms, h.turns)
					}
				})
			})
		}
	}
}

func TestPeersTakeOverAsSoonAsEverAndOthersLater(t *testing.T) {
	for _, c := range []struct {
		controller string
		released   bool
		want       time.Duration
	}{{"a", false, 15 * time.Second}, {"a", true, 0}, {"b", false, 30 * time.Second}, {"b", true, 30 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			var stored storedLease
			leader, standby := newElector(t, stored.lock("leader", perfect), defaults), newElector(t, stored.lock("standby", perfect), defaults)
			leader.Reserve("a")
			standby.Reserve(c.controller)
			if leader.Acquire(t.Context()); c.released {
				if err := leader.Release(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			began := time.Now()
			if standby.Acquire(t.Context()); time.Since(began) != c.want {
				t.Errorf("%+v: took over after %s", c, time.Since(began))
			}
		})
	}
}

func TestStoppingStandbyStillLearnsOfRenewals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored storedLease
		leader, standby := newElector(t, stored.lock("leader", perfect), defaults), newElector(t, stored.lock("standby", perfect), defaults)
		leader.Reserve("a")
		reservedUntil := standby.Reserve("a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		leader.Acquire(ctx)
		go leader.Hold(ctx, func(err error) { t.Error(err) })
		if standby.Follow(ctx); time.Until(reservedUntil()) < defaults.RenewDeadline {
			t.Errorf("its slots close in %s", time.Until(reservedUntil()))
		}
	})
}

func TestRenewalThatIsSeenLateCountsFromTheReadBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored storedLease
		leader, standby := newElector(t, stored.lock("leader", perfect), defaults), newElector(t, stored.lock("standby", perfect), defaults)
		leader.Reserve("a")
		reservedUntil, began := standby.Reserve("a"), time.Now()
		leader.Acquire(t.Context())
		if err := standby.read(t.Context()); err != nil || !reservedUntil().IsZero() {
			t.Fatalf("a renewal of unknown age reserves until %s, %v", reservedUntil(), err)
		}
		ctx, crash := context.WithTimeout(t.Context(), 3*time.Second)
		defer crash()
		leader.Hold(ctx, func(err error) { t.Error(err) })
		time.Sleep(20 * time.Second)
		if err := standby.read(t.Context()); err != nil || reservedUntil().Sub(began) != 25*time.Second {
			t.Errorf("reserved for %s after the first read, %v", reservedUntil().Sub(began), err)
		}
	})
}
