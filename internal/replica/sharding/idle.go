package sharding

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Idle reports whether no member needs the election to stay reserved.
func (g *Group) Idle(ctx context.Context) (bool, error) {
	list, err := g.config.Leases.List(ctx, metav1.ListOptions{LabelSelector: groupLabel + "=" + g.label})
	if err != nil {
		return false, fmt.Errorf("looking for replicas with slots of controller %q: %w", g.config.Controller, err)
	}
	_, t, members, err := g.parse(list.Items)
	return err == nil && t.idle(members), err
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
