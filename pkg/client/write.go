package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
)

// write is a request that changes the cluster, ready to send.
type write struct {
	hooks.Write
	resource resource
	request  *rest.Request
	dryRun   []string
	// skipOwnWrites is the call's DisableReadYourWritesConsistency.
	skipOwnWrites bool
	hastens       bool // it is a delete with a grace period
}

// receipt is the response to a write.
type receipt struct {
	response
	// sent is the type of the body: the object's, a subresource's, a list's or Status.
	sent runtime.TypeMeta
}

// commit sends w and reports its outcome. Every write of the client passes here.
func (c *client) commit(ctx context.Context, w write) (receipt, error) {
	if err := w.request.Error(); err != nil {
		return receipt{}, err
	}
	w.Kind = w.resource.kind
	if !w.resource.namespaced() {
		w.Key.Namespace = ""
	}
	ctx, release, err := c.passFence(ctx, &w)
	if err != nil {
		return receipt{}, err
	}
	defer release()

	var got receipt
	if c.ownWrites != nil && len(w.dryRun) == 0 && !w.skipOwnWrites {
		finish := c.ownWrites.Begin(w.Write)
		var tries attempts
		ctx = tries.into(ctx)
		defer func() {
			finish(w.Write, hooks.Response{Body: got.body, Repeated: tries.repeated, Hastened: w.hastens})
		}()
	}
	got.response, w.Err = c.send(ctx, string(w.Verb), w.resource, w.request)
	if w.Err == nil {
		w.Created = got.code == http.StatusCreated
		got.sent, w.Err = identify(got.body, &w.Write)
	}
	if record := hooks.RunFrom(ctx); record != nil && len(w.dryRun) == 0 {
		record.Wrote(w.Write)
	}
	return got, blameFence(ctx, w.Err)
}

// identify notes in w which object and version a successful response describes.
func identify(body []byte, w *hooks.Write) (runtime.TypeMeta, error) {
	if len(body) == 0 {
		return runtime.TypeMeta{}, nil
	}
	sent, err := typeOf(body)
	switch {
	case err != nil:
	case sent == statusType:
		var status metav1.Status
		if err = unmarshal(body, &status); status.Status == metav1.StatusFailure {
			return sent, &apierrors.StatusError{ErrStatus: status}
		}
		if status.Details != nil {
			w.UID = status.Details.UID
		}
	case w.Verb != hooks.DeleteCollection:
		// In protobuf too, every object starts like a PartialObjectMetadata.
		var object metav1.PartialObjectMetadata
		err = unmarshal(body, &object)
		w.UID, w.Version = object.UID, object.ResourceVersion
		// The server may generate the name, and a webhook may change it.
		if w.Verb == hooks.Create && w.Subresource == "" && object.Name != "" {
			w.Key.Name = object.Name
		}
	}
	if err != nil {
		return sent, fmt.Errorf("the server accepted the %s of %s %s, but its response is unreadable: %w", w.Verb, w.Kind.Kind, w.Key, err)
	}
	return sent, nil
}

// patchCondition returns the resourceVersion that the server requires before it
// applies a patch, if the patch is JSON and states one.
func patchCondition(patchType types.PatchType, body []byte) string {
	if patchType == types.JSONPatchType {
		return jsonPatchCondition(body)
	}
	var patch metav1.PartialObjectMetadata
	if utiljson.Unmarshal(body, &patch) != nil {
		return ""
	}
	return patch.ResourceVersion
}

func jsonPatchCondition(body []byte) string {
	var operations []struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	if json.Unmarshal(body, &operations) != nil {
		return ""
	}
	var version string
	for _, o := range operations {
		if o.Path != "/metadata/resourceVersion" {
			continue
		}
		if json.Unmarshal(o.Value, &version) != nil {
			version = "" // removed, or copied from elsewhere
		}
		if o.Op == "test" {
			break
		}
	}
	return version
}
