package fake

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) Apply(_ context.Context, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return c.applyConfiguration(obj, obj, "", new(client.ApplyOptions).ApplyOptions(opts).AsPatchOptions())
}

// applyConfiguration applies body to obj, or to its subresource, and answers in obj.
func (c *fakeClient) applyConfiguration(obj, body runtime.ApplyConfiguration, sub string, o *metav1.PatchOptions) error {
	if err := checkPatchOptions(o, types.ApplyPatchType); err != nil {
		return err
	}
	target, err := toDocument(obj)
	if err != nil {
		return err
	}
	config, err := toDocument(body)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(target, sub, o.FieldManager, o.FieldValidation)
	if err != nil {
		return err
	}
	return c.applyAndRespond(req, config, o, obj)
}

// parseConfiguration reads the YAML or JSON of an apply patch.
func parseConfiguration(data []byte) (*document, error) {
	config := &document{}
	if err := yaml.Unmarshal(data, &config.Object); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("reading the apply patch: %v", err))
	}
	return config, nil
}

func (c *fakeClient) applyAndRespond(req request, config *document, o *metav1.PatchOptions, target any) error {
	req.verb = verbApply
	req.force = o.Force != nil && *o.Force
	req.dryRun = len(o.DryRun) > 0
	if req.sub == "" || req.uid == "" {
		req.uid = config.GetUID() // It may create the object, unless it states a UID itself.
	}
	if req.sub == subScale {
		return c.applyScale(req, config, target)
	}
	doc, err := c.apply(req, config)
	if err != nil {
		return err
	}
	return c.respond(target, doc)
}

// apply merges config into the stored object, or creates one from it.
func (c *fakeClient) apply(req request, config *document) (*document, error) {
	if err := req.requireName(); err != nil {
		return nil, err
	}
	if got := config.GroupVersionKind(); got != req.gvk {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("an apply patch must set apiVersion %q and kind %q, not %q and %q",
			req.gvk.GroupVersion(), req.gvk.Kind, got.GroupVersion(), got.Kind))
	}
	if err := c.requireSubresource(req); err != nil {
		return nil, err
	}
	if name := config.GetName(); name != "" && name != req.key.Name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the apply patch for %q names %q", req.key.Name, name))
	}
	config.SetName(req.key.Name)
	config.SetNamespace(req.key.Namespace)

	live, mayCreate, err := c.target(req)
	if mayCreate && (req.sub == "" || !req.dryRun) {
		return c.applyNew(req, config)
	}
	if err != nil {
		return nil, err
	}
	doc, err := c.merge(req, live, config)
	if err != nil {
		return nil, err
	}
	doc.SetDeletionTimestamp(live.GetDeletionTimestamp())
	return c.replace(req, live, doc)
}

func (c *fakeClient) applyNew(req request, config *document) (*document, error) {
	if uid := config.GetUID(); uid != "" {
		return nil, req.conflict(fmt.Errorf("uid mismatch: the provided object specified uid %s, and no existing object was found", uid))
	}
	req.sub = ""
	empty, err := c.emptyDocument(req.gvk)
	if err != nil {
		return nil, err
	}
	doc, err := c.merge(req, empty, config)
	if err != nil {
		return nil, err
	}
	doc.SetResourceVersion("")
	return c.insert(req, c.confine(req, empty, doc))
}
