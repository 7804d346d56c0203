package hooks

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/raw"
)

// Response is how a request ended.
type Response struct {
	Code int
	Body []byte
	Err  error
	// Repeated says that the request was sent again after a failure of the server, which
	// may have stored it all the same.
	Repeated bool
}

// Finish works out what the response proves, and notes that in w. Nothing else interprets
// the response to a write. It returns the opened body, for the caller to decode, and a
// result for each object that may have changed. Both point into r.Body, and w does not.
func (w *Write) Finish(r Response) (raw.Body, []change.WriteResult) {
	generated := w.Verb == Create && w.Key.Name == ""
	body, status, err := w.open(r)
	w.Err = err

	result := w.result(change.Unknown)
	switch {
	case w.Subresource == "token", err != nil && !r.Repeated && w.refused():
		w.Outcome = change.NotStored
		return body, nil
	case w.Verb == DeleteCollection:
		return body, w.finishCollection(body, r)
	case err != nil:
	case status != nil:
		result = w.statusResult(status)
	default:
		result = w.objectResult(body, r.Code)
	}
	w.Outcome, w.Key, w.UID, w.Version = result.Outcome, result.Key, result.UID, result.Version
	if generated && r.Repeated {
		// The earlier attempt may have made an object of another name.
		return body, []change.WriteResult{result, {Outcome: change.Unknown, Kind: w.Kind, Key: types.NamespacedName{Namespace: w.Key.Namespace}}}
	}
	return body, []change.WriteResult{result}
}

func (w *Write) result(outcome change.Outcome) change.WriteResult {
	return change.WriteResult{Outcome: outcome, Kind: w.Kind, Key: w.Key}
}

// open returns the body of a response, and the Status if it is one.
func (w *Write) open(r Response) (body raw.Body, status *metav1.Status, err error) {
	if r.Err != nil || len(r.Body) == 0 {
		return raw.Body{}, nil, r.Err
	}
	body, err = raw.Open(r.Body)
	if err == nil && body.IsStatus() {
		status = &metav1.Status{}
		err = body.Object.Unmarshal(status)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("the server accepted the %s of %s %s, but its response is unreadable: %w", w.Verb, w.Kind.Kind, w.Key, err)
	case status != nil && status.Status == metav1.StatusFailure:
		err = &apierrors.StatusError{ErrStatus: *status}
	}
	return body, status, err
}

// refused reports whether w.Err proves that the last attempt stored nothing.
func (w *Write) refused() bool {
	var failure apierrors.APIStatus
	if !errors.As(w.Err, &failure) {
		dial, ok := errors.AsType[*net.OpError](w.Err)
		return ok && dial.Op == "dial"
	}
	if w.Verb == DeleteCollection {
		// Any other refusal may have come half-way, as from an admission webhook.
		return apierrors.IsTooManyRequests(w.Err) || apierrors.IsUnauthorized(w.Err)
	}
	status := failure.Status()
	return status.Code/100 == 4 && status.Code != http.StatusRequestTimeout ||
		strings.Contains(status.Message, "failed calling webhook")
}

func (w *Write) deletesObject() bool { return w.Verb == Delete && w.Subresource == "" }

// statusResult reads a Status that reports success. For some kinds, it is the answer to a delete.
func (w *Write) statusResult(status *metav1.Status) change.WriteResult {
	result := w.result(change.Accepted)
	if w.deletesObject() && status.Details != nil && status.Details.UID != "" {
		result.Outcome, result.UID = change.Removed, status.Details.UID
	}
	return result
}

// objectResult reads the object with which the server has answered a write.
func (w *Write) objectResult(body raw.Body, code int) change.WriteResult {
	result := w.result(change.Accepted)
	item := &raw.Item{Object: body.Object}
	meta := &item.Meta
	if body.Object.Scan(meta) != nil {
		return result
	}
	// The server may generate the name, and a webhook may change it.
	if w.Verb == Create && w.Subresource == "" && len(meta.Name) > 0 {
		result.Key.Name = string(meta.Name)
	}
	result.UID, result.Version = types.UID(meta.UID), string(meta.ResourceVersion)

	metadataOnly := body.Type.Kind == "PartialObjectMetadata"
	// Metadata doesn't tell whose it is, and other subresources may have a kind of their own.
	isObject := metadataOnly && (w.Subresource == "" || w.Subresource == "status") || body.Type.GroupVersionKind() == w.Kind
	isScale := w.Subresource == "scale" && (metadataOnly || body.Type.Kind == "Scale")
	// Removing the last finalizer returns the object at its previous version.
	finalized := meta.Terminating && !meta.Lingers()
	switch {
	case string(meta.Name) != result.Key.Name, !isObject && !isScale:
	case isScale:
		result.Outcome = w.updateOutcome(result.Version)
	case finalized && w.Kind.GroupKind() == schema.GroupKind{Kind: "Namespace"}:
		// It may have further finalizers, in its spec.
	case finalized, w.deletesObject() && !meta.Terminating:
		if result.UID != "" {
			result.Outcome, result.Version = change.Removed, ""
		}
	case w.deletesObject():
		result.Outcome, result.Item, result.MetadataOnly = change.Terminating, item, metadataOnly
	case code == http.StatusCreated && w.Subresource == "":
		result.Outcome, result.Item, result.MetadataOnly = change.Created, item, metadataOnly
	default:
		result.Outcome, result.Item, result.MetadataOnly = w.updateOutcome(result.Version), item, metadataOnly
	}
	if result.Outcome == change.Accepted && result.Version == w.SentVersion {
		result.Version = "" // It was there before this write, so its event is not our doing.
	}
	return result
}

func (w *Write) updateOutcome(version string) change.Outcome {
	if w.SentVersion != "" && version == w.SentVersion {
		return change.Unchanged
	}
	return change.Updated
}

// finishCollection reads the response to a DeleteCollection: the objects as they were before.
func (w *Write) finishCollection(body raw.Body, r Response) (results []change.WriteResult) {
	listed := w.Err == nil && !r.Repeated && strings.HasSuffix(body.Type.Kind, "List")
	if listed {
		_, err := raw.ReadList(bytes.NewReader(r.Body), func(item *raw.Item) {
			meta := &item.Meta
			result := change.WriteResult{
				Outcome: change.RemovedOrTerminating, Kind: w.Kind,
				Key: types.NamespacedName{Namespace: string(meta.Namespace), Name: string(meta.Name)},
				UID: types.UID(meta.UID), Version: string(meta.ResourceVersion),
			}
			if meta.Lingers() && (!meta.HasGrace || !w.SetsGrace) {
				result.Outcome = change.Unchanged // An earlier delete has left this one nothing to do.
			}
			results = append(results, result)
		})
		listed = err == nil
	}
	switch {
	case !listed:
		w.Outcome, results = change.Unknown, []change.WriteResult{w.result(change.Unknown)}
	case len(results) == 0:
		w.Outcome = change.NotStored
	default:
		w.Outcome = change.RemovedOrTerminating
	}
	return results
}
