package manager

import (
	"context"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// ReplicaOf lets the external tests see what the inspector does.
func ReplicaOf(m Manager) api.Replica { return m.(*manager).inspectReplica() }

// HooksOf lets them see its informers.
func HooksOf(m Manager) *hooks.Cluster { return m.(*manager).hooks }

// NamespacesToDivide returns those by which a leader with ShardByNamespace balances the shares.
func NamespacesToDivide(ctx context.Context, m Manager) ([]string, error) {
	return m.(*manager).listNamespaces(ctx)
}

// OpenNamespaces returns the slots in which a manager with ShardByNamespace reconciles.
func OpenNamespaces(m Manager) slots.Set { return m.(*manager).byNamespace.Group.Open() }
