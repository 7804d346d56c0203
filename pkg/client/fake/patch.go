package fake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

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
	if len(o.DryRun) > 0 {
		return nil
	}
	req.verb = verbPatch
	live, err := c.store.get(req.gvk, req.key)
	if err != nil {
		return err
	}
	if sub == subScale {
		return c.patchScale(req, live, patch.Type(), data, body)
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

func checkPatchOptions(o *metav1.PatchOptions, patchType types.PatchType) error {
	if errs := validation.ValidatePatchOptions(o, patchType); len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "PatchOptions"}, "", errs)
	}
	return nil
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
