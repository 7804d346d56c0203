package fake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/vane/vane/internal/encoding/merge"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) Patch(_ context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.patch(obj, obj, "", patch, new(client.PatchOptions).ApplyOptions(opts).AsPatchOptions())
}

// patch sends the patch for body to obj, or to its subresource, and answers in body.
func (c *fakeClient) patch(obj, body client.Object, sub string, patch client.Patch, o *metav1.PatchOptions) error {
	if err := checkPatchOptions(o, patch.Type()); err != nil {
		return err
	}
	data, err := patch.Data(body)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(obj, sub, o.FieldManager, o.FieldValidation)
	if err != nil {
		return err
	}
	if patch.Type() == types.ApplyPatchType {
		config, err := parseConfiguration(data)
		if err != nil {
			return err
		}
		return c.applyAndRespond(req, config, o, body)
	}
	req.verb, req.dryRun = verbPatch, len(o.DryRun) > 0
	if err := req.validatePatchType(patch.Type()); req.dryRun && err != nil {
		return err
	}
	base := baseOf(patch)
	if req.uid == "" && base != nil {
		req.uid = base.GetUID()
	}
	live, _, err := c.target(req)
	if err != nil {
		return err
	}
	if sub == subScale {
		return c.patchScale(req, live, patch.Type(), data, body)
	}
	if (base != nil || patch == client.Merge) && !merge.OnlySets(data) {
		if data, err = c.fit(req, live, patch.Type(), data, base, body); err != nil {
			return err
		}
	}
	doc, err := patched(live, patch.Type(), data, newObject(c.scheme, req.gvk))
	if err != nil {
		return err
	}
	if doc, err = c.replace(req, live, doc); err != nil {
		return err
	}
	return c.respond(body, doc)
}

// baseOf returns the value that a patch is the difference from, or nil.
func baseOf(patch client.Patch) client.Object {
	if computed, ok := patch.(interface{ Base() client.Object }); ok && !nilable.IsNil(computed.Base()) {
		return computed.Base()
	}
	return nil
}

// fit makes a patch that was computed from Go values leave alone what they don't show of live. base may be nil.
func (c *fakeClient) fit(req request, live *document, patchType types.PatchType, data []byte, base, edited client.Object) (_ []byte, err error) {
	var stated metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &stated); err != nil {
		return nil, err
	}
	lock := stated.ResourceVersion
	if base != nil && patchType == types.MergePatchType && lock != "" && lock != base.GetResourceVersion() {
		base = nil // One from another version, such as an empty one, is not what the program has read.
	}
	p := merge.Patch{Body: data, Type: reflect.TypeOf(edited)}
	if p.Edited, err = json.Marshal(edited); err == nil && base != nil {
		p.Base, err = json.Marshal(base)
	}
	if err != nil {
		return nil, err
	}
	if patchType == types.StrategicMergePatchType {
		if data, err = p.Strategic(merge.Source{}); err != nil || lock == "" {
			return data, err
		}
		return merge.WithMetadata(data, "resourceVersion", lock)
	}
	var source merge.Source
	if source.Stored, err = json.Marshal(live.Object); err != nil {
		return nil, err
	}
	if isTyped(edited) && c.store.hasUnknownFields(req) {
		source.Type = p.Type
	}
	fitted, err := p.Fit(source)
	if err != nil {
		return nil, err
	}
	return fitted.MergePatch()
}

func checkPatchOptions(o *metav1.PatchOptions, patchType types.PatchType) error {
	return invalidOptions("PatchOptions", validation.ValidatePatchOptions(o, patchType))
}

// patched returns a patched copy of live. The tags of goType guide a strategic merge.
func patched(live *document, patchType types.PatchType, patch []byte, goType runtime.Object) (*document, error) {
	before, err := json.Marshal(live.Object)
	if err != nil {
		return nil, err
	}
	after, err := patchJSON(before, patchType, patch, goType)
	doc := &document{}
	if err == nil {
		err = utiljson.Unmarshal(after, &doc.Object)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("patching %s %q: %v", live.GetKind(), live.GetName(), err))
	}
	doc.SetGroupVersionKind(live.GroupVersionKind())
	return doc, nil
}

// patchJSON uses the API server's own libraries.
func patchJSON(before []byte, patchType types.PatchType, patch []byte, goType runtime.Object) ([]byte, error) {
	switch patchType {
	case types.MergePatchType:
		return jsonpatch.MergePatch(before, patch)
	case types.JSONPatchType:
		steps, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return steps.Apply(before)
	case types.StrategicMergePatchType:
		if !isTyped(goType) {
			return nil, errors.New("a strategic merge needs the kind's Go type in the scheme")
		}
		return strategicpatch.StrategicMergePatch(before, patch, goType)
	default:
		return nil, fmt.Errorf("patch type %q is not supported", patchType)
	}
}
