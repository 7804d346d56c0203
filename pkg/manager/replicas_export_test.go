package manager

// ReplicaStatusOf lets the external tests see what the inspector does.
func ReplicaStatusOf(m Manager) replicaStatus { return m.(*manager).replicaStatus() }
