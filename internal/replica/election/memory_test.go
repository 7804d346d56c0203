package election

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	defaults = Timing{LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second}
	leases   = coordinationv1.Resource("leases")
	errDown  = errors.New("connection refused")
)

// memory stands in for the server where a test controls time. The manager's
// tests hold the same elections on a real one.
type memory struct {
	mu      sync.Mutex
	spec    *leaseSpec
	version int
}

func (m *memory) get() leaseSpec {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *m.spec
}

func (m *memory) set(r *leaseSpec) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spec = r
	m.version++
}

// A network carries one request: it may delay it, drop it, or drop its answer.
type network func(ctx context.Context, verb string, serve func() error) error

func perfect(_ context.Context, _ string, serve func() error) error { return serve() }

type memoryLock struct {
	*memory
	name    string
	network network
	seen    int
}

func (l *memoryLock) request(ctx context.Context, verb string, serve func() error) error {
	var version int
	err := l.network(ctx, verb, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		err := serve()
		version = l.version
		return err
	})
	if err == nil {
		l.seen = version
	}
	return err
}

func (l *memoryLock) Get(ctx context.Context) (*leaseSpec, []byte, error) {
	var r leaseSpec
	err := l.request(ctx, "get", func() error {
		if l.spec == nil {
			return apierrors.NewNotFound(leases, "test")
		}
		r = *l.spec
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	raw, err := json.Marshal(r)
	return &r, raw, err
}

func (l *memoryLock) Create(ctx context.Context, r leaseSpec) error {
	return l.request(ctx, "create", func() error {
		if l.spec != nil {
			return apierrors.NewAlreadyExists(leases, "test")
		}
		l.spec, l.version = &r, l.version+1
		return nil
	})
}

func (l *memoryLock) Update(ctx context.Context, r leaseSpec) error {
	return l.request(ctx, "update", func() error {
		if l.spec == nil {
			return apierrors.NewNotFound(leases, "test")
		}
		if l.seen != l.version {
			return apierrors.NewConflict(leases, "test", errors.New("stale"))
		}
		l.spec, l.version = &r, l.version+1
		return nil
	})
}

func (*memoryLock) RecordEvent(string) {}
func (l *memoryLock) Identity() string { return l.name }
func (*memoryLock) Describe() string   { return "default/test" }

func (m *memory) elector(t *testing.T, name string, timing Timing, n network) *Elector {
	t.Helper()
	return newElector(t, &memoryLock{memory: m, name: name, network: n}, timing)
}

func newElector(t *testing.T, lock resourcelock.Interface, timing Timing) *Elector {
	t.Helper()
	e, err := NewElector(lock, timing, Metrics{
		Leading:  prometheus.NewGauge(prometheus.GaugeOpts{Name: "leading"}),
		SlowPath: prometheus.NewCounter(prometheus.CounterOpts{Name: "slow"}),
	}, logr.Discard())
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// lead acquires the lease and holds it for d. It returns when and why
// leadership was lost, if it was.
func lead(t *testing.T, e *Elector, d time.Duration) (after time.Duration, cause error) {
	t.Helper()
	if !e.Acquire(t.Context()) {
		t.Fatal("the lease was not acquired")
	}
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	began := time.Now()
	e.Hold(ctx, func(err error) { after, cause = time.Since(began), err })
	return after, cause
}
