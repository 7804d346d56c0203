package election

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/replica/mirror"
)

const (
	// watchLifetime bounds the time for which a watch that has gone silent is trusted.
	watchLifetime = 5 * time.Minute
	// forbiddenPause is how soon a permission to watch that is granted later takes effect.
	forbiddenPause = time.Minute
)

var errReleased = errors.New("it was released")

// Metrics are the series in which an Elector reports.
type Metrics struct {
	Leading  prometheus.Gauge   // 1 while this replica leads
	SlowPath prometheus.Counter // renewals that had to read the Lease first
}

// Elector carries out a candidate's decisions on a lock. It serves one term:
// Acquire, Hold or Follow, Release and EndReservation are called in that order,
// and never concurrently.
type Elector struct {
	lock    resourcelock.Interface
	metrics Metrics
	log     logr.Logger

	candidate candidate
	// claimSent says that we may be the holder, even if no answer ever came.
	claimSent bool

	// lease is nil for a lock of another type, which is polled and carries no annotations.
	lease       *resourcelock.LeaseLock
	annotations annotations

	// These are shared with other goroutines.
	mu      sync.Mutex
	sharded []string // sorted
	holder  string
	limit   slotLimit

	// These are set when Acquire succeeds.
	fence     *hooks.Fence
	succeeds  bool // the lease had a holder before
	inherited handover.Versions
}

// NewElector returns an Elector that has not yet touched lock. The timing must be valid.
func NewElector(lock resourcelock.Interface, timing Timing, metrics Metrics, log logr.Logger) (*Elector, error) {
	if lock.Identity() == "" {
		return nil, fmt.Errorf("the lock %s has no identity for this replica", lock.Describe())
	}
	e := &Elector{
		lock:      lock,
		metrics:   metrics,
		log:       log.WithValues("lock", lock.Describe()),
		candidate: candidate{identity: lock.Identity(), timing: timing},
	}
	if lease, ok := lock.(*resourcelock.LeaseLock); ok {
		e.lease, e.lock = lease, withAnnotations(lease, &e.annotations)
	}
	return e, nil
}

// Identity names this replica in the lock.
func (e *Elector) Identity() string { return e.lock.Identity() }

// Describe names the lock. For a Lease that is namespace/name.
func (e *Elector) Describe() string { return e.lock.Describe() }

// Holder returns who led when the lock was last read or written, or "" if nobody did.
// It may be called at any time.
func (e *Elector) Holder() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.holder
}

// Fence returns the fence of the term, or nil if none has begun.
func (e *Elector) Fence() *hooks.Fence { return e.fence }

// Inherited reports whether the term succeeds another, and what that one's holder has
// told of its writes, if anything.
func (e *Elector) Inherited() (written handover.Versions, succeeds bool) {
	return e.inherited, e.succeeds
}

// Acquire campaigns until this replica leads, or returns false when ctx ends.
func (e *Elector) Acquire(ctx context.Context) bool {
	c := &e.candidate
	e.metrics.Leading.Set(0)
	e.log.Info("Attempting to acquire leader lease", "identity", c.identity)

	var changed <-chan struct{} // nil until there is a reason to watch
	var announced string
	for ctx.Err() == nil {
		err := e.read(ctx)
		e.succeeds = e.succeeds || c.exists
		if err == nil && c.blockedFor(time.Now()) == 0 && ctx.Err() == nil {
			err = e.takeOver(ctx)
		}
		switch {
		case err == nil && c.leads(time.Now()):
			e.fence = hooks.NewFence(e.lock.Describe(), c.deadline)
			e.metrics.Leading.Set(1)
			e.lock.RecordEvent("became leader")
			e.log.Info("Successfully acquired lease")
			return true
		case err == nil && c.rival() != announced:
			announced = c.rival()
			e.log.Info("Standing by", "leader", announced)
		case err != nil && ctx.Err() == nil && !lostRace(err):
			e.log.Error(err, "Could not acquire the lease; trying again")
		}
		if changed == nil && e.lease != nil {
			lease, stop := e.watchLease(ctx)
			defer stop()
			changed = lease.Changed()
		}
		news := changed
		if err != nil && !lostRace(err) {
			news = nil // A claim that was stored in spite of its error would wake the next at once.
		}
		select {
		case <-ctx.Done():
		case <-news:
		case <-time.After(c.untilRead(time.Now(), rand.Float64())):
		}
	}
	return false
}

// watchLease tells a standby of each change of the Lease. That only brings its next read
// forward, so a watch that lags, fails or is forbidden costs time, never safety.
func (e *Elector) watchLease(ctx context.Context) (_ *mirror.Mirror, stop func()) {
	meta := e.lease.LeaseMeta
	var advise sync.Once
	return mirror.Start(ctx, mirror.Config{
		// The election has no permission to list. A watch from version 0 begins with the Lease as it is.
		List: func(context.Context) (*coordinationv1.LeaseList, error) {
			return &coordinationv1.LeaseList{ListMeta: metav1.ListMeta{ResourceVersion: "0"}}, nil
		},
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", meta.Name).String()
			return e.lease.Client.Leases(meta.Namespace).Watch(ctx, opts)
		},
		Relist: watchLifetime,
		Retry:  e.candidate.timing.RetryPeriod,
		Failed: func(ctx context.Context, err error) {
			if !apierrors.IsForbidden(err) {
				e.log.V(1).Info("Could not watch the lease; polling meanwhile", "error", err)
				return
			}
			advise.Do(func() { e.log.Info("Polling the lease; grant \"watch\" on leases for a faster hand-over") })
			backoff.Sleep(ctx, forbiddenPause)
		},
		Log: e.log,
	})
}

func (e *Elector) takeOver(ctx context.Context) error {
	e.inherited = nil
	// A note lacks what replicas wrote in their slots. Only peers catch up with that, so
	// one that was left for them is of no use to others.
	if e.candidate.vacant() {
		e.inherited = readNote(e.candidate.last, e.annotations.read[noteAnnotation])
	}
	return e.write(ctx)
}

// Hold renews the lease until ctx ends or leadership is lost. In the second
// case it closes the fence and calls lost, once: at the deadline at the latest, and
// from another goroutine if the lock is blocking this one.
func (e *Elector) Hold(ctx context.Context, lost func(cause error)) {
	c := &e.candidate
	defer e.lock.RecordEvent("stopped leading")
	defer e.metrics.Leading.Set(0)

	var once sync.Once
	lose := func(cause error) {
		once.Do(func() {
			e.fence.Close(cause)
			e.metrics.Leading.Set(0)
			lost(cause)
		})
	}
	var lastErr atomic.Pointer[error]
	late := fmt.Errorf("the lease %s was not renewed within the RenewDeadline of %s", e.lock.Describe(), c.timing.RenewDeadline)
	expire := func() {
		if err := lastErr.Load(); err != nil {
			lose(fmt.Errorf("%w: %w", late, *err))
		}
		lose(late)
	}
	expiry := time.AfterFunc(time.Until(c.deadline), expire)
	defer expiry.Stop()

	for began := c.seenAt; backoff.Sleep(ctx, c.untilRenewal(began, time.Now())); {
		began = time.Now()
		if !c.leads(began) {
			expire()
			return
		}
		err := e.renew(ctx)
		switch {
		case c.rival() != "":
			lose(fmt.Errorf("the lease %s is now held by %s", e.lock.Describe(), c.rival()))
			return
		case err == nil:
			if !expiry.Stop() || !e.fence.Extend(c.deadline) {
				expire() // The answer came too late: a term that has ended stays ended.
				return
			}
			lastErr.Store(nil)
			expiry.Reset(time.Until(c.deadline))
		case ctx.Err() == nil:
			lastErr.Store(&err)
			e.log.Error(err, "Could not renew the lease", "timeLeft", max(0, time.Until(c.deadline)))
		}
	}
}

// renew costs one request, unless our last write may have failed or been overwritten.
func (e *Elector) renew(ctx context.Context) error {
	if e.candidate.wroteLast {
		if err := e.write(ctx); !lostRace(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	e.metrics.SlowPath.Inc()
	if err := e.read(ctx); err != nil || e.candidate.rival() != "" {
		return err
	}
	return e.write(ctx)
}

// Release closes the fence, and vacates the Lease if it names this replica. It
// tells the successor what the caches, if any, know of the term's writes.
func (e *Elector) Release(ctx context.Context, caches ...handover.Cache) error {
	if !e.claimSent {
		return nil
	}
	var written handover.Versions
	if e.fence != nil {
		e.fence.Close(errReleased)
		if e.lease != nil {
			written = handover.Written(ctx, caches, e.fence.Unseen())
		}
	}
	c := &e.candidate
	c.deadline = time.Time{}
	ctx, cancel := context.WithTimeout(ctx, c.requestLimit(time.Now()))
	defer cancel()
	for {
		if err := e.read(ctx); err != nil || !c.exists || c.last.HolderIdentity != c.identity {
			return err
		}
		vacancy := c.release(time.Now())
		e.annotations.send = map[string]string{
			noteAnnotation: writeNote(vacancy, written), reservationAnnotation: writeReservation(vacancy, c.sharded),
		}
		// A renewal that was cancelled may still land between the read and this.
		err := e.lock.Update(ctx, vacancy)
		if err == nil {
			e.publish("")
			e.log.Info("Released the lease")
			return nil
		}
		if !lostRace(err) || !backoff.Sleep(ctx, c.timing.RetryPeriod/100) {
			return fmt.Errorf("writing the lease: %w", err)
		}
	}
}

func (e *Elector) read(ctx context.Context) error {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, e.candidate.requestLimit(sent))
	defer cancel()
	var reserved []string
	r, fingerprint, err := e.lock.Get(ctx)
	switch {
	case apierrors.IsNotFound(err):
		r = nil
	case err != nil:
		return fmt.Errorf("reading the lease: %w", err)
	case r != nil:
		reserved = readReservation(*r, e.annotations.read[reservationAnnotation])
	}
	e.candidate.sharded = e.shardedControllers()
	e.candidate.observe(r, string(fingerprint), reserved, sent, time.Now())
	e.publish(e.candidate.last.HolderIdentity)
	return nil
}

// write sends a claim. The lock makes it conditional on what it last saw.
func (e *Elector) write(ctx context.Context) error {
	now := time.Now()
	ctx, cancel := context.WithTimeout(ctx, e.candidate.requestLimit(now))
	defer cancel()
	send := e.lock.Update
	if !e.candidate.exists {
		send = e.lock.Create
	}
	e.candidate.sharded = e.shardedControllers()
	r := e.candidate.claim(now)
	e.annotations.send = map[string]string{reservationAnnotation: writeReservation(r, e.candidate.sharded)}
	e.claimSent = true
	if err := send(ctx, r); err != nil {
		return fmt.Errorf("writing the lease: %w", err)
	}
	e.candidate.claimed(r)
	e.publish(e.candidate.last.HolderIdentity)
	return nil
}

// publish shows other goroutines what the candidate has learnt.
func (e *Elector) publish(holder string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.holder, e.limit = holder, e.candidate.slotLimit()
}

// lostRace reports whether a write failed only because the Lease had changed.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
