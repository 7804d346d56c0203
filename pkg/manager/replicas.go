package manager

import (
	"maps"
	"slices"
)

// replicaStatus is what this replica knows of the others. It is zero without leader election.
type replicaStatus struct {
	Identity string
	Lease    string // the election's, as namespace/name
	Holder   string // as last seen; empty if the Lease is vacant or yet to be read
	Sharded  []shardedStatus
}

// shardedStatus is the last assignment that was seen of one sharded controller.
type shardedStatus struct {
	Controller string
	Holders    []slotHolder
}

// slotHolder is one replica's share. A slot that is on its way to another is in none.
type slotHolder struct {
	Identity string
	Count    int
	Slots    string // as ranges, such as "0-255,300"
}

// replicaStatus asks the server nothing. Its lists are sorted by name.
func (m *manager) replicaStatus() replicaStatus {
	elector := m.election.elector
	if elector == nil {
		return replicaStatus{}
	}
	m.mu.Lock()
	groups := maps.Clone(m.sharded)
	m.mu.Unlock()

	status := replicaStatus{Identity: elector.Identity(), Lease: elector.Describe(), Holder: elector.Holder()}
	for _, controller := range slices.Sorted(maps.Keys(groups)) {
		sharded, assigned := shardedStatus{Controller: controller}, groups[controller].Assignment()
		for _, identity := range slices.Sorted(maps.Keys(assigned)) {
			slots := assigned[identity]
			sharded.Holders = append(sharded.Holders, slotHolder{Identity: identity, Count: slots.Len(), Slots: slots.String()})
		}
		status.Sharded = append(status.Sharded, sharded)
	}
	return status
}
