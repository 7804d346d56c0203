package sharding

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/mirror"
)

// Assign keeps the table until ctx ends, or the term of the election that ctx tells of.
func (g *Group) Assign(ctx context.Context) error {
	term := hooks.TermFrom(ctx).Fence
	if term == nil {
		return fmt.Errorf("assigning the slots of controller %q needs a term as the elected leader", g.config.Controller)
	}
	ctx, release := term.Bind(ctx)
	defer release()
	leases, stop := g.startMirror(ctx, metav1.ListOptions{LabelSelector: groupLabel + "=" + g.label})
	defer stop()

	a := &assigner{Group: g, fence: term, roster: roster{}}
	for period := g.config.Timing.RetryPeriod; ctx.Err() == nil; {
		if err := a.step(ctx, leases); err != nil && ctx.Err() == nil {
			g.config.Log.Error(err, "Could not assign slots; trying again")
			backoff.Sleep(ctx, period/4)
			continue
		}
		select {
		case <-ctx.Done():
		case <-leases.Changed():
		case <-time.After(a.roster.untilExpiry(time.Now(), period)):
		}
	}
	return nil
}

// assigner is the state of one term of Assign.
type assigner struct {
	*Group
	fence  *hooks.Fence
	roster roster

	leaderOnly bool
	modeRead   time.Time
	// replaced is the version of the table that our last write replaced.
	replaced string
}

func (a *assigner) step(ctx context.Context, from *mirror.Mirror) error {
	if err := a.readMode(ctx); err != nil {
		return err
	}
	leases, listed := from.Leases()
	if !listed {
		return nil
	}
	// This comes after the snapshot, which therefore shows no later leader.
	if err := a.fence.Check(); err != nil {
		return fmt.Errorf("no longer the leader: %w", err)
	}
	stored, t, members, err := a.parse(leases)
	if err != nil {
		return err
	}
	a.roster.observe(members, t, time.Now())
	if a.term.Load() == nil {
		a.roster.depose()
		a.term.Store(a.fence)
		if m := a.member.Load(); m != nil {
			signal(m.changed)
		}
	}
	removal := a.removeLeases(ctx, t)
	return errors.Join(removal, a.writeTable(ctx, stored, t))
}

// readMode looks, once in a RetryPeriod, whether all slots are to stay with the leader.
func (a *assigner) readMode(ctx context.Context) error {
	if time.Since(a.modeRead) < a.config.Timing.RetryPeriod {
		return nil
	}
	ctx, cancel := a.request(ctx)
	defer cancel()
	var names string
	if election, err := a.config.Leases.Get(ctx, a.config.ElectionID, metav1.GetOptions{}); err == nil {
		names = election.Annotations[leaderOnlyAnnotation]
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading the election's Lease: %w", err)
	}
	a.leaderOnly, a.modeRead = false, time.Now()
	for name := range strings.SplitSeq(names, ",") {
		a.leaderOnly = a.leaderOnly || strings.TrimSpace(name) == a.config.Controller
	}
	return nil
}

func (a *assigner) removeLeases(ctx context.Context, t table) error {
	ctx, cancel := a.request(ctx)
	defer cancel()
	var failures []error
	for name, version := range a.roster.removable(t, time.Now()) {
		err := a.config.Leases.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}})
		if err == nil {
			a.roster.removed(name)
			a.config.Log.Info("Removed a replica that has left or whose Lease has run out", "lease", name)
		} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("deleting the Lease %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func (a *assigner) writeTable(ctx context.Context, stored *coordinationv1.Lease, t table) error {
	ctx, cancel := a.request(ctx)
	defer cancel()
	if stored == nil {
		empty := encode(newTable(rand.Text()))
		_, err := a.config.Leases.Create(ctx, a.newLease(a.tableName, tableAnnotation, empty), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the assignment: %w", err)
		}
		return nil
	}

	members, own := a.roster.members(), a.member.Load()
	next, changed := t.next(members, func(name string) bool {
		return !a.leaderOnly || own != nil && name == own.name && members[name].report.Leader
	})
	if !changed || stored.ResourceVersion == a.replaced {
		return nil
	}
	// The copy has the UID and the version, so this neither creates nor overwrites another's table.
	updated := stored.DeepCopy()
	updated.Annotations[tableAnnotation] = encode(next)
	if _, err := a.config.Leases.Update(ctx, updated, metav1.UpdateOptions{}); err == nil {
		a.replaced = stored.ResourceVersion
	} else if !apierrors.IsConflict(err) {
		return fmt.Errorf("writing the assignment: %w", err)
	}
	return nil
}
