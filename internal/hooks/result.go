package hooks

import (
	"bytes"
	"errors"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/raw"
)

// Response is how a write ended.
type Response struct {
	Body []byte
	// Repeated says that the request was sent again after a failure of the server, which
	// may have stored it all the same.
	Repeated bool
	// Hastened says that a delete named a grace period, which may cut an earlier one short.
	Hastened bool
}

// interpret returns nothing for a write that changed nothing.
func interpret(w Write, r Response) []change.WriteResult {
	switch {
	case w.Subresource == "token":
		return nil
	case w.Verb == DeleteCollection:
		return collectionResults(w, r)
	case w.Err == nil:
		return []change.WriteResult{objectResult(w, r.Body)}
	case rejected(w.Err) && !r.Repeated:
		return nil
	}
	return []change.WriteResult{{Kind: w.Kind, Key: w.Key}}
}

// collectionResults reads the response to a DeleteAllOf: the objects as they were before.
func collectionResults(w Write, r Response) (results []change.WriteResult) {
	// Any other refusal may have come half-way, as from an admission webhook.
	if !r.Repeated && (unsent(w.Err) || apierrors.IsTooManyRequests(w.Err) || apierrors.IsUnauthorized(w.Err)) {
		return nil
	}
	whole := []change.WriteResult{{Kind: w.Kind, Key: types.NamespacedName{Namespace: w.Key.Namespace}}}
	if _, declared, err := raw.Open(r.Body); w.Err != nil || r.Repeated || err != nil || !strings.HasSuffix(declared.Kind, "List") {
		return whole
	}
	_, err := raw.ReadList(bytes.NewReader(r.Body), func(item *raw.Item) {
		meta := &item.Meta
		result := change.WriteResult{Kind: w.Kind, Key: types.NamespacedName{Namespace: string(meta.Namespace), Name: string(meta.Name)}}
		if meta.Lingers() && (!meta.HasGrace || !r.Hastened) {
			result.Version = string(meta.ResourceVersion) // An earlier delete has left this one nothing to do.
		} else {
			result.DeletedAfter = string(meta.ResourceVersion)
		}
		results = append(results, result)
	})
	if err != nil {
		return whole
	}
	return results
}

// objectResult reads the response to a write of one object that has succeeded.
func objectResult(w Write, body []byte) change.WriteResult {
	result := change.WriteResult{Kind: w.Kind, Key: w.Key}
	object, declared, err := raw.Open(body)
	if err != nil {
		return result
	}
	deleted := w.Verb == Delete && w.Subresource == ""
	if declared.Kind == "Status" && declared.APIVersion == "v1" {
		if deleted {
			result.Removed = w.UID
		}
		return result
	}
	item := &raw.Item{Object: object}
	if object.Scan(&item.Meta) != nil || string(item.Meta.Name) != w.Key.Name {
		return result
	}
	result.MetadataOnly = declared.Kind == "PartialObjectMetadata"

	meta := &item.Meta
	switch {
	case w.Subresource == "scale" && (declared.Kind == "Scale" || result.MetadataOnly):
		result.Version = string(meta.ResourceVersion)
	case result.MetadataOnly && w.Subresource != "" && w.Subresource != "status":
		// Metadata doesn't tell whose it is, and a subresource may have a kind of its own.
	case !result.MetadataOnly && declared.GroupVersionKind() != w.Kind:
	case meta.Terminating && !meta.Lingers():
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

// unsent reports whether a request that failed with err never left.
func unsent(err error) bool {
	dial, ok := errors.AsType[*net.OpError](err)
	return ok && dial.Op == "dial"
}

// rejected reports whether a write that failed with err can't have been stored.
func rejected(err error) bool {
	var failure apierrors.APIStatus
	if !errors.As(err, &failure) {
		return unsent(err)
	}
	status := failure.Status()
	return status.Code/100 == 4 && status.Code != http.StatusRequestTimeout ||
		strings.Contains(status.Message, "failed calling webhook")
}
