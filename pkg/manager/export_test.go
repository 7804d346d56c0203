package manager

import "github.com/vane/vane/internal/observe/inspector/api"

// ReplicaOf lets the external tests see what the inspector does.
func ReplicaOf(m Manager) api.Replica { return m.(*manager).inspectReplica() }
