package sharding

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/replica/mirror"
)

var (
	errLeaseDeleted = errors.New("it was deleted")
	errLeft         = errors.New("this replica has given up its slots")
)

// Serve keeps this replica in the group until ctx ends, and returns when it has given
// back its slots. After losing its Lease it waits for its reconciles, and joins anew.
func (g *Group) Serve(ctx context.Context, handler Handler) error {
	// A drain waits for the slots to be given back, which must come before the election's Lease is.
	drain := hooks.DrainFrom(ctx)
	if !drain.Enter() {
		return nil
	}
	defer drain.Exit()
	if err := g.checkPermissions(ctx); err != nil {
		return err
	}
	source, stop := g.startMirror(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + g.assignmentName})
	defer stop()
	g.mirror.Store(source)
	for ctx.Err() == nil {
		a, err := g.assignmentIn(source)
		if err == nil && (a.ID == "" || !g.mayHoldSlots()) {
			// The leader, if there is one, is not known to shard this controller.
			select {
			case <-source.Changed():
			case <-time.After(g.config.Timing.RetryPeriod / 10):
			case <-ctx.Done():
			}
			continue
		}
		if err == nil {
			err = g.serveOnce(ctx, a.ID, source, handler)
		}
		if err != nil && ctx.Err() == nil {
			g.config.Log.Error(err, "This replica holds no slots; it will try to join again")
			backoff.Sleep(ctx, g.config.Timing.RetryPeriod)
		}
	}
	return nil
}

// membership is the life of one member's Lease. Its name is never used again, so
// nothing that was decided about it can apply to a later one.
type membership struct {
	group   *Group
	name    string
	fence   *hooks.Fence
	changed chan struct{} // the report may have changed
	granted chan struct{} // slots may have come or gone

	mu    sync.Mutex
	slots slotState

	latest report    // only for Serve's goroutine
	cached slots.Set // what the Share was last given; only for openSlots, while that runs
}

func (m *membership) with(f func(*slotState)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(&m.slots)
}

func (g *Group) serveOnce(ctx context.Context, assignmentID string, source *mirror.Mirror, handler Handler) error {
	name := g.assignmentName + "-" + strings.ToLower(rand.Text()[:16])
	m := &membership{
		group: g, name: name, slots: slotState{name: name, assignment: assignment{Version: g.format, ID: assignmentID}},
		fence:   hooks.NewFence(g.config.Namespace+"/"+name, g.deadline(time.Now())),
		changed: make(chan struct{}, 1), granted: make(chan struct{}, 1),
	}
	// Also after a failed join: a request whose answer was lost may have made the Lease.
	defer m.release(context.WithoutCancel(ctx))
	if err := m.join(ctx); err != nil {
		return err
	}
	g.member.Store(m)
	defer g.member.Store(nil)

	working, unbind := m.fence.Bind(ctx)
	var opening sync.WaitGroup
	opening.Go(func() { m.openSlots(working, handler) })
	m.hold(working, source)
	unbind()
	opening.Wait()
	m.cache(slots.Set{})
	handler.Lost()
	return m.fence.Check()
}

// report returns what the member has to say, and whether that has changed. It ties the
// fence to this replica's term as the leader before it says so.
func (m *membership) report(ctx context.Context) (_ report, changed bool) {
	var st status
	var yielding bool
	m.with(func(s *slotState) { st, yielding = s.status() })
	st.Reserved = m.group.config.ReservedUntil != nil
	if term := m.group.term.Load(); term != nil {
		m.fence.Within(term)
		st.Leader = true
	}
	if st == m.latest.status {
		return m.latest, false
	}
	m.latest = report{status: st}
	if yielding {
		config := m.group.config
		// The wait for the caches delays a renewal, so it is short.
		ctx, cancel := context.WithTimeout(ctx, config.Timing.RetryPeriod/2)
		defer cancel()
		m.latest.Written = handover.Written(ctx, config.Caches(), m.fence.Unseen())
	}
	return m.latest, true
}

// hold follows the assignment and renews the Lease. When ctx or the reservation ends, it lets
// no more reconciles begin, and returns after the last one.
func (m *membership) hold(ctx context.Context, source *mirror.Mirror) {
	config, ended := m.group.config, ctx.Done()
	lasting := context.WithoutCancel(ctx)
	var due time.Time
	for {
		a, _ := m.group.assignmentIn(source) // Serve reports an unusable one.
		over := ctx.Err() != nil || !m.group.mayHoldSlots()
		m.with(func(s *slotState) {
			s.follow(a)
			if over {
				s.leave()
			}
		})
		signal(m.granted)
		r, changed := m.report(lasting)
		if r.left() {
			return
		}
		if now := time.Now(); changed || !now.Before(due) {
			due = now.Add(config.Timing.RetryPeriod)
			if err := m.renew(lasting, r); err != nil {
				config.Log.Error(err, "Could not renew this replica's Lease", "lease", m.name)
				due = now.Add(config.Timing.RetryPeriod / 4)
			}
		}
		select {
		case <-ended:
			ended = nil
		case <-source.Changed():
		case <-m.changed:
		case <-time.After(time.Until(due)):
		}
	}
}

func (m *membership) lease(r report) *coordinationv1.Lease {
	config := m.group.config
	l := m.group.newLease(m.name, reportAnnotation, encode(r))
	l.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &config.Identity,
		LeaseDurationSeconds: new(int32((config.Timing.LeaseDuration + time.Second - 1) / time.Second)),
		RenewTime:            new(metav1.NowMicro()),
	}
	return l
}

func (m *membership) join(ctx context.Context) error {
	ctx, cancel := m.group.requestContext(ctx)
	defer cancel()
	r, _ := m.report(ctx)
	if _, err := m.group.config.Leases.Create(ctx, m.lease(r), metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating the Lease %s: %w", m.name, err)
	}
	return nil
}

// renew does nothing once the fence has closed: the Lease is then to run out.
func (m *membership) renew(ctx context.Context, r report) (err error) {
	sent := time.Now()
	if m.fence.Check() == nil {
		err = m.write(ctx, r)
	}
	if err == nil {
		m.fence.Extend(m.group.deadline(sent))
	} else if apierrors.IsNotFound(err) {
		m.fence.Close(errLeaseDeleted)
	}
	return err
}

// write patches, since an update would bring back a Lease that the leader has removed.
func (m *membership) write(ctx context.Context, r report) error {
	ctx, cancel := m.group.requestContext(ctx)
	defer cancel()
	patch, err := json.Marshal(m.lease(r))
	if err == nil {
		_, err = m.group.config.Leases.Patch(ctx, m.name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// release gives back all slots, which saves the leader the wait for the Lease to run out.
// No reconcile may be running.
func (m *membership) release(ctx context.Context) {
	m.fence.Close(errLeft)
	m.with((*slotState).leave)
	r, _ := m.report(ctx)
	if err := m.write(ctx, r); err != nil && !apierrors.IsNotFound(err) {
		m.group.config.Log.Error(err, "Could not give the slots back; they move when the Lease has run out", "lease", m.name)
	}
}
