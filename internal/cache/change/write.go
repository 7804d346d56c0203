package change

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// WriteResult is what a response proves about the cluster. With none of Item, Removed and
// DeletedAfter, it proves only that something under Key may have changed.
type WriteResult struct {
	Kind schema.GroupVersionKind
	// Key has no name if the write may have touched any object of the namespace.
	Key types.NamespacedName
	// Version is the object's after the write, if known.
	Version string

	// Item is the object as it is stored now, in the API version of Kind.
	Item         *raw.Item
	MetadataOnly bool
	// Removed is the UID of an object that is gone for certain.
	Removed types.UID
	// DeletedAfter is the last known version of an object that is now gone or terminating.
	DeletedAfter string
}
