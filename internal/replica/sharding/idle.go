package sharding

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
