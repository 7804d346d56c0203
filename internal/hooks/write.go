package hooks

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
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
	Kind        schema.GroupVersionKind
	Key         types.NamespacedName // a generated name is filled in from the response
	Subresource string

	// SentVersion is the resourceVersion on which the request was conditional, if any.
	SentVersion string
	// PatchType and PatchBody are set for a Patch.
	PatchType types.PatchType
	PatchBody []byte

	// UID and Version are those in the response, where it has them. A write that
	// changed nothing returns the current version, which may be someone else's edit.
	UID     types.UID
	Version string
	// Created says that the server answered 201.
	Created bool
	Err     error
}
