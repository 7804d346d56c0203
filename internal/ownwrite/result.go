package ownwrite

import (
	"errors"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/run"
	"github.com/vane/vane/internal/wire"
)

// Result is what a response proves about the cluster. With neither Item nor Removed,
// it proves only that something under Key may have changed.
type Result struct {
	Kind schema.GroupVersionKind
	// Key has no name if the write may have touched any object of the namespace.
	Key types.NamespacedName
	// Version is the object's after the write, if known.
	Version string

	// Item is the object as it is stored now, in the API version of Kind.
	Item         *wire.Item
	MetadataOnly bool
	// Removed is the UID of an object that is gone for certain.
	Removed types.UID
}

// interpret returns nil for a write that changed nothing.
func interpret(w run.Write, body []byte) *Result {
	result := &Result{Kind: w.Kind, Key: w.Key}
	switch {
	case w.Verb == run.DeleteCollection:
		// It returns the items as they were, and may fail half-way.
		result.Key.Name = ""
		return result
	case w.Subresource == "token", w.Err != nil && rejected(w.Err):
		return nil
	case w.Err != nil:
		return result
	}

	object, declared, err := wire.Open(body)
	if err != nil {
		return result
	}
	deleted := w.Verb == run.Delete && w.Subresource == ""
	if declared.Kind == "Status" && declared.APIVersion == "v1" {
		if deleted {
			result.Removed = w.UID
		}
		return result
	}
	item := &wire.Item{Object: object}
	if object.Scan(&item.Meta) != nil || string(item.Meta.Name) != w.Key.Name {
		return result
	}
	result.MetadataOnly = declared.Kind == "PartialObjectMetadata"

	meta := &item.Meta
	switch {
	case declared.Kind == "Scale" && w.Subresource == "scale":
		result.Version = string(meta.ResourceVersion)
	case !result.MetadataOnly && declared.GroupVersionKind() != w.Kind:
	case meta.Terminating && !meta.HasFinalizers && !meta.HasGrace:
		// Removing the last finalizer returns the object at its previous version. A
		// Namespace has further finalizers in its spec.
		if w.Kind.GroupKind() != (schema.GroupKind{Kind: "Namespace"}) {
			result.Removed = types.UID(meta.UID)
		}
	case deleted && !meta.Terminating:
		result.Removed = types.UID(meta.UID)
	default:
		result.Item, result.Version = item, string(meta.ResourceVersion)
	}
	return result
}

// rejected reports whether a write that failed with err can't have been stored.
func rejected(err error) bool {
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return true
	}
	var failure apierrors.APIStatus
	if !errors.As(err, &failure) {
		return false
	}
	status := failure.Status()
	return status.Code/100 == 4 && status.Code != http.StatusRequestTimeout ||
		strings.Contains(status.Message, "failed calling webhook")
}
