package shard

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// Idle reports whether no member needs the election to stay reserved.
func (g *Group) Idle(ctx context.Context) (bool, error) {
	leases, _, err := listLeases(ctx, g.config.Leases, metav1.ListOptions{LabelSelector: groupLabel + "=" + g.label})
	if err != nil {
		return false, fmt.Errorf("looking for replicas with slots of controller %q: %w", g.config.Controller, err)
	}
	t, err := tableIn(leases[g.tableName])
	delete(leases, g.tableName)
	return err == nil && t.idle(sightings(leases)), err
}

// idle is Idle for a table and the members' Leases as they were at one moment.
func (t table) idle(leases map[string]sighting) bool {
	for name := range t.Holders {
		if _, present := leases[name]; !present {
			return false // It may not know yet that its Lease is gone.
		}
	}
	for _, s := range leases {
		if r := s.report; r.Version != formatVersion || r.Reserved && !r.left() {
			return false
		}
	}
	return true
}

// Lookout tells a replica that is about to claim the election of members whose slots no
// reservation protects, in groups that it isn't in. They stand in the election themselves,
// so no key is left alone while it waits for them to go.
type Lookout struct {
	Leases     coordinationclient.LeaseInterface
	ElectionID string
	// Groups returns those that this replica is in.
	Groups func() []*Group

	seen map[string]time.Time // when each version of a Lease was first seen
}

// Holder returns the Lease of such a member, or "". It deletes those that have run out.
func (o *Lookout) Holder(ctx context.Context) (holder string, _ error) {
	selector := groupLabel
	for _, g := range o.Groups() {
		selector += "," + groupLabel + "!=" + g.label
	}
	asked := time.Now()
	leases, _, err := listLeases(ctx, o.Leases, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return "", err
	}
	before := o.seen
	o.seen = map[string]time.Time{}
	for name, s := range sightings(leases) {
		// The slots of a former leader have ended with its term.
		if r := s.report; r.Version != formatVersion || r.left() || r.Reserved || r.Leader || !o.owns(name, leases[name].Labels[groupLabel]) {
			continue
		}
		since, known := before[s.version]
		if !known {
			since = time.Now()
		}
		o.seen[s.version] = since
		if asked.Sub(since) < time.Duration(s.leaseSeconds)*time.Second ||
			apierrors.IsConflict(o.Leases.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &s.version}})) {
			holder = name
		}
	}
	return holder, nil
}

// owns reports whether a member's Lease belongs to this election, and not to another in the namespace.
func (o *Lookout) owns(name, label string) bool {
	prefix := o.ElectionID + tableInfix
	return strings.HasPrefix(name, prefix) || strings.HasPrefix(name, shorten(prefix)) && strings.Contains(name, label)
}
