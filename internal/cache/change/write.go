package change

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// Outcome is what the response to a write proves about an object.
type Outcome uint8

// The outcomes of a write. Each says what the UID and the Version beside it mean.
const (
	// Unknown: the write may have been stored, but its response is lost, or is an error
	// that can come afterwards. There is no UID or Version.
	Unknown Outcome = iota
	// NotStored: the write was refused or never left, or there was nothing to store.
	// There is no UID or Version.
	NotStored
	// Accepted: the write has succeeded, but the response doesn't prove what became of the
	// object, as with an eviction. UID and Version are what it states, if anything, but
	// never the version that the request has sent.
	Accepted
	// Created: the object is new, at Version.
	Created
	// Updated: the object is at Version. A write that was not conditional may have changed
	// nothing, and then Version may be someone else's edit.
	Updated
	// Unchanged: the object is still at Version.
	Unchanged
	// Terminating: the object is deleted, but a finalizer or a grace period keeps it, at Version.
	Terminating
	// Removed: the object with this UID is gone. There is no Version, since the server
	// doesn't say at which it went.
	Removed
	// RemovedOrTerminating: a collection's delete has found the object at Version, and
	// doesn't say whether anything keeps it.
	RemovedOrTerminating
)

// WriteResult is the outcome of a write for one object, in the form that a cache needs.
type WriteResult struct {
	Outcome Outcome
	Kind    schema.GroupVersionKind
	// Key has no name if an Unknown write may have touched any object of the namespace.
	Key     types.NamespacedName
	UID     types.UID
	Version string

	// Item is the object at Version, in the API version of Kind. It is nil if the response
	// holds something else, such as a Scale.
	Item *raw.Item
	// MetadataOnly says that Item is a PartialObjectMetadata.
	MetadataOnly bool
}
