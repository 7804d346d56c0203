package hooks

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
)

// Verb is the kind of a write request.
type Verb string

// The verbs of a write. A server-side apply is a Patch.
const (
	Create           Verb = "create"
	Update           Verb = "update"
	Patch            Verb = "patch"
	Delete           Verb = "delete"
	DeleteCollection Verb = "deletecollection"
)

// Write is one write request that was not a dry run, and its outcome.
type Write struct {
	Verb        Verb
	Cluster     string // the name of the client's cluster, if it has one
	Kind        schema.GroupVersionKind
	Key         types.NamespacedName // a generated name is filled in from the response
	Subresource string

	// SentVersion is the resourceVersion on which the request was conditional, if any.
	SentVersion string
	// PatchType and PatchBody are set for a Patch.
	PatchType types.PatchType
	PatchBody []byte
	// SetsGrace says that a delete names a grace period, which may cut an earlier one short.
	SetsGrace bool
	// CachedVersion is the one that a cache had before a write without a SentVersion. It is
	// looked up only in an observed run. A response with the same proves that nothing has changed.
	CachedVersion store.Version

	// The rest is set by [Write.Finish]. Outcome says what UID and Version mean. A
	// DeleteCollection has neither.
	Outcome change.Outcome
	UID     types.UID
	Version string
	Err     error
}
