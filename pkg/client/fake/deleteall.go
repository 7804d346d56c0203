package fake

import (
	"context"

	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) DeleteAllOf(_ context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	all := new(client.DeleteAllOfOptions).ApplyOptions(opts)
	o := all.AsDeleteOptions()
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(obj, "", "", "")
	if err != nil || len(o.DryRun) > 0 {
		return err
	}
	sel, err := c.newSelection(req.gvk, &all.ListOptions)
	if err != nil {
		return err
	}
	docs, _, err := c.page(sel, &all.ListOptions)
	if err != nil {
		return err
	}
	for _, live := range docs {
		req.key = client.ObjectKeyFromObject(live)
		if err := c.terminate(req, live, o.Preconditions); err != nil {
			return err
		}
	}
	return nil
}
