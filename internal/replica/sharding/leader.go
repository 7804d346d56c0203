package sharding

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/mirror"
)

// leaderOnlyAnnotation is put on the election's Lease by users. It lists the
// controllers whose slots are all to stay with the leader.
const leaderOnlyAnnotation = "vane.dev/leader-only"

// Assign keeps the assignment up to date until ctx ends, or the leader's term that ctx carries.
func (g *Group) Assign(ctx context.Context) error {
	term := hooks.TermFrom(ctx).Fence
	if term == nil {
		return fmt.Errorf("assigning the slots of %s needs a term as the elected leader", g.subject)
	}
	ctx, release := term.Bind(ctx)
	defer release()
	leases, stop := g.startMirror(ctx, metav1.ListOptions{LabelSelector: groupLabel + "=" + g.label})
	defer stop()

	a := &assigner{Group: g, fence: term, liveness: liveness{}, lists: make(chan namespaceList, 1)}
	period := g.config.Timing.RetryPeriod
	pause := period
	if g.config.ByNamespace != nil {
		a.planner, pause = &planner{timing: g.config.Timing}, period/4 // It also goes by the time.
		defer a.listing.Wait()
	}
	for ctx.Err() == nil {
		err := a.step(ctx, leases)
		changed, wait := leases.Changed(), a.liveness.untilExpiry(time.Now(), pause)
		if err != nil && ctx.Err() == nil {
			g.config.Log.Error(err, "Could not assign slots; trying again")
			changed, wait = nil, period/4
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case list := <-a.lists:
			a.noteList(ctx, list)
		case <-time.After(wait):
		}
	}
	return nil
}

// assigner is the state of one term of Assign.
type assigner struct {
	*Group
	fence    *hooks.Fence
	liveness liveness

	leaderOnly     bool
	leaderOnlyRead time.Time
	// replaced is the version of the assignment that our last write replaced.
	replaced string

	planner *planner // nil unless namespaces are divided
	listing sync.WaitGroup
	lists   chan namespaceList
	refused bool // the log has said that the namespaces may not be listed
}

type namespaceList struct {
	names []string
	err   error
}

func (a *assigner) step(ctx context.Context, from *mirror.Mirror) error {
	if err := a.readLeaderOnly(ctx); err != nil {
		return err
	}
	leases, listed := from.Leases()
	if !listed {
		return nil
	}
	// This comes after the look at the mirror, which therefore showed no later leader.
	if err := a.fence.Check(); err != nil {
		return fmt.Errorf("no longer the leader: %w", err)
	}
	s, err := parseLeases(leases, a.assignmentName, a.format)
	if err != nil {
		return err
	}
	a.liveness.observe(s.members, s.assignment, time.Now())
	if a.term.Load() == nil {
		a.liveness.expireFormerLeaders()
		a.term.Store(a.fence)
		if m := a.member.Load(); m != nil {
			signal(m.changed)
		}
	}
	removal := a.removeLeases(ctx, s.assignment)
	err = a.writeAssignment(ctx, s)
	a.listNamespaces(ctx)
	return errors.Join(removal, err)
}

func (a *assigner) next(current assignment) (assignment, bool) {
	members, own := a.liveness.members(), a.member.Load()
	if a.planner != nil {
		return a.planner.next(current, members, time.Now())
	}
	return current.next(members, func(name string) bool {
		return !a.leaderOnly || own != nil && name == own.name && members[name].report.Leader
	})
}

// listNamespaces begins a list if one is due.
func (a *assigner) listNamespaces(ctx context.Context) {
	if a.planner == nil || !a.planner.beginList(time.Now()) {
		return
	}
	timeout := a.planner.listPeriod()
	a.listing.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		names, err := a.config.ByNamespace.List(ctx)
		a.lists <- namespaceList{names, err}
	})
}

func (a *assigner) noteList(ctx context.Context, list namespaceList) {
	switch now := time.Now(); {
	case ctx.Err() != nil:
	case list.err == nil:
		a.planner.listSucceeded(list.names, now)
		a.refused = false
	case apierrors.IsForbidden(list.err):
		a.planner.listAnswered(now)
		if !a.refused {
			a.config.Log.Error(list.err, "The leader may not list namespaces, so replicas may get very unequal shares of them",
				"grant", `{apiGroups: [""], resources: [namespaces], verbs: [list]} in a ClusterRole`)
		}
		a.refused = true
	default:
		a.planner.listFailed(now)
		a.config.Log.Error(list.err, "Could not list the namespaces, by which the shares are balanced; trying again")
	}
}

// readLeaderOnly looks, once in a RetryPeriod, whether all slots are to stay with the leader.
func (a *assigner) readLeaderOnly(ctx context.Context) error {
	if a.planner != nil || time.Since(a.leaderOnlyRead) < a.config.Timing.RetryPeriod {
		return nil
	}
	ctx, cancel := a.requestContext(ctx)
	defer cancel()
	var names string
	if election, err := a.config.Leases.Get(ctx, a.config.ElectionID, metav1.GetOptions{}); err == nil {
		names = election.Annotations[leaderOnlyAnnotation]
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading the election's Lease: %w", err)
	}
	a.leaderOnly, a.leaderOnlyRead = false, time.Now()
	for name := range strings.SplitSeq(names, ",") {
		a.leaderOnly = a.leaderOnly || strings.TrimSpace(name) == a.config.Controller
	}
	return nil
}

func (a *assigner) removeLeases(ctx context.Context, current assignment) error {
	ctx, cancel := a.requestContext(ctx)
	defer cancel()
	var failures []error
	for name, version := range a.liveness.removable(current, time.Now()) {
		err := a.config.Leases.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}})
		if err == nil {
			a.liveness.removed(name)
			a.config.Log.Info("Removed a replica that has left or whose Lease has run out", "lease", name)
		} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("deleting the Lease %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func (a *assigner) writeAssignment(ctx context.Context, s snapshot) error {
	ctx, cancel := a.requestContext(ctx)
	defer cancel()
	if s.lease == nil {
		empty := encode(newAssignment(a.format, rand.Text()))
		_, err := a.config.Leases.Create(ctx, a.newLease(a.assignmentName, assignmentAnnotation, empty), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the assignment: %w", err)
		}
		return nil
	}

	next, changed := a.next(s.assignment)
	if !changed || s.lease.ResourceVersion == a.replaced {
		return nil
	}
	// The copy has the UID and the version, so this neither creates nor overwrites another's assignment.
	updated := s.lease.DeepCopy()
	updated.Annotations[assignmentAnnotation] = encode(next)
	if _, err := a.config.Leases.Update(ctx, updated, metav1.UpdateOptions{}); err == nil {
		a.replaced = s.lease.ResourceVersion
	} else if !apierrors.IsConflict(err) {
		return fmt.Errorf("writing the assignment: %w", err)
	}
	return nil
}
