package fake

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) Delete(_ context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.delete(obj, new(client.DeleteOptions).ApplyOptions(opts).AsDeleteOptions())
}

func (c *fakeClient) delete(obj client.Object, o *metav1.DeleteOptions) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(obj, "", "", "")
	if err != nil || len(o.DryRun) > 0 {
		return err
	}
	live, err := c.store.get(req.gvk, req.key)
	if err != nil {
		return err
	}
	return c.terminate(req, live, o.Preconditions)
}

// terminate removes live, or marks it as terminating while it has finalizers.
func (c *fakeClient) terminate(req request, live *document, pre *metav1.Preconditions) error {
	if err := checkPreconditions(live, pre); err != nil {
		return req.conflict(err)
	}
	if len(live.GetFinalizers()) == 0 {
		return c.store.remove(req.gvk, req.key)
	}
	version, err := c.store.nextVersion(live.GetResourceVersion())
	if err != nil {
		return err
	}
	live.SetResourceVersion(version)
	live.SetDeletionTimestamp(new(metav1.Now()))
	return c.store.put(req, live, false)
}

func checkPreconditions(live *document, pre *metav1.Preconditions) error {
	switch {
	case pre == nil:
		return nil
	case pre.ResourceVersion != nil && *pre.ResourceVersion != live.GetResourceVersion():
		return fmt.Errorf("the precondition wants resourceVersion %s, but the object has %s", *pre.ResourceVersion, live.GetResourceVersion())
	case pre.UID != nil && live.GetUID() != "" && *pre.UID != live.GetUID(): // only tests give out UIDs
		return fmt.Errorf("the precondition wants UID %s, but the object has %s", *pre.UID, live.GetUID())
	default:
		return nil
	}
}
