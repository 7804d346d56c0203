package fake

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) Delete(_ context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.delete(obj, new(client.DeleteOptions).ApplyOptions(opts).AsDeleteOptions())
}

func (c *fakeClient) delete(obj client.Object, o *metav1.DeleteOptions) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newDeleteRequest(obj, o)
	if err != nil {
		return err
	}
	if o.Preconditions != nil && o.Preconditions.UID != nil {
		req.uid = "" // The caller's own precondition takes its place.
	}
	live, _, err := c.target(req)
	if err != nil {
		return err
	}
	return c.terminate(req, live, o.Preconditions)
}

func (c *fakeClient) newDeleteRequest(obj client.Object, o *metav1.DeleteOptions) (request, error) {
	req, err := c.newRequest(obj, "", "", "")
	if err == nil {
		err = req.asDryRun(o.DryRun, "DeleteOptions", validation.ValidateDeleteOptions(o))
	}
	return req, err
}

// terminate removes live, or marks it as terminating while it has finalizers.
func (c *fakeClient) terminate(req request, live *document, pre *metav1.Preconditions) error {
	if err := c.checkPreconditions(req, live, pre); err != nil {
		return req.conflict(err)
	}
	if req.dryRun {
		return nil
	}
	if len(live.GetFinalizers()) == 0 {
		return c.store.remove(live)
	}
	version, err := c.store.nextVersion(live.GetResourceVersion())
	if err != nil {
		return err
	}
	live.SetResourceVersion(version)
	live.SetDeletionTimestamp(new(metav1.Now()))
	return c.store.put(req, live, false)
}

func (c *fakeClient) checkPreconditions(req request, live *document, pre *metav1.Preconditions) error {
	switch {
	case pre == nil:
		return nil
	case pre.ResourceVersion != nil && *pre.ResourceVersion != live.GetResourceVersion():
		return fmt.Errorf("the precondition wants resourceVersion %s, but the object has %s", *pre.ResourceVersion, live.GetResourceVersion())
	case pre.UID == nil || *pre.UID == live.GetUID():
		return nil
	case live.GetUID() != "" || c.store.uids.wasRemoved(*pre.UID, address{req.gvk, req.key}): // only tests give out UIDs
		return fmt.Errorf("the precondition wants UID %s, but the object has %q", *pre.UID, live.GetUID())
	default:
		return nil
	}
}
