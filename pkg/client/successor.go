package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/tag"
	"github.com/vane/vane/internal/hooks"
)

// errOtherObject says that the name now belongs to an object with another UID.
var errOtherObject = errors.New("the object has another UID")

// onObject keeps a write from an object that has taken the name of the one that the program read.
// send must make the server require the UID that it is given, unless that is empty.
func (c *client) onObject(ctx context.Context, w write, uid types.UID, send func(types.UID) error) error {
	if uid == "" || !c.servesController(ctx) {
		return send("")
	}
	if err := send(uid); !refusesUID(err, uid) {
		return err
	}
	if c.livesElsewhere(ctx, w, uid) {
		return send("")
	}
	gone := apierrors.NewNotFound(w.resource.mapping.Resource.GroupResource(), w.Key.Name)
	gone.ErrStatus.Message += fmt.Sprintf(": the one with the UID %s is gone, and any other of that name is left alone", uid)
	return gone
}

// refusesUID reports whether err is the server's refusal of a wrong UID. That is a Conflict
// where the UID is a precondition, and Invalid where a patch would change it.
func refusesUID(err error, uid types.UID) bool {
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) {
		return errors.Is(err, errOtherObject)
	}
	status := refusal.Status()
	if status.Reason == metav1.StatusReasonInvalid && status.Details != nil {
		return slices.ContainsFunc(status.Details.Causes, func(c metav1.StatusCause) bool { return c.Field == "metadata.uid" })
	}
	for _, before := range [...]string{"UID in precondition: ", "the precondition (", "token request (", "specified uid "} {
		if status.Reason == metav1.StatusReasonConflict && strings.Contains(status.Message, before+string(uid)) {
			return true
		}
	}
	return false
}

// place is where an object was read.
type place struct {
	cluster *hooks.Identity
	kind    schema.GroupKind
	key     ObjectKey
}

// places has that of each object from a response, tagged onto its UID.
var places tag.Table[*place]

func (c *client) isElsewhere(p place, w write) bool {
	return p.key != w.Key || p.kind != w.Kind.GroupKind() || p.cluster.Compare(c.identity) == hooks.Different
}

// livesElsewhere reports whether the UID is known as that of an object with another key, kind or cluster. The
// program has then reused that object's metadata to address this one, and has never read a predecessor.
func (c *client) livesElsewhere(ctx context.Context, w write, uid types.UID) bool {
	if read := places.Lookup(string(uid)); read != nil {
		return c.isElsewhere(*read, w)
	}
	for _, cache := range c.cachesInReach(ctx) {
		for _, inf := range cache.Informers() {
			if key, found := inf.KeyOf(uid); found && c.isElsewhere(place{cache.Identity(), inf.Kind().GroupKind(), key}, w) {
				return true
			}
		}
	}
	return false
}

// ignoresMetadata reports whether the server puts back all of the stored metadata, and so passes over a patch's UID.
func (w *write) ignoresMetadata() bool {
	return (w.Subresource == "status" || w.Subresource == "scale") &&
		(!protokinds.HasKind(w.Kind) || w.Kind.Group == "flowcontrol.apiserver.k8s.io")
}

// withUID returns the body of a request, or a copy that requires the UID where body requires none.
func withUID(body Object, subresource string, uid types.UID) Object {
	if uid == "" || body.GetUID() == uid && subresource != "eviction" {
		return body
	}
	body = body.DeepCopyObject().(Object)
	if body.GetUID() == "" {
		body.SetUID(uid)
	}
	// An eviction has the preconditions of a delete.
	switch eviction := body.(type) {
	case *policyv1.Eviction:
		eviction.DeleteOptions = requiringUID(eviction.DeleteOptions, uid)
	case *policyv1beta1.Eviction:
		eviction.DeleteOptions = requiringUID(eviction.DeleteOptions, uid)
	case *unstructured.Unstructured:
		path := []string{"deleteOptions", "preconditions", "uid"}
		if _, stated, _ := unstructured.NestedString(eviction.Object, path...); !stated && subresource == "eviction" {
			_ = unstructured.SetNestedField(eviction.Object, string(uid), path...) // the server refuses what is no object
		}
	}
	return body
}

func requiringUID(options *metav1.DeleteOptions, uid types.UID) *metav1.DeleteOptions {
	options = copyOf(options)
	if options.Preconditions = copyOf(options.Preconditions); options.Preconditions.UID == nil {
		options.Preconditions.UID = &uid
	}
	return options
}
