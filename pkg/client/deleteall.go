package client

import (
	"context"
	"net/http"

	"github.com/vane/vane/internal/hooks"
)

func (c *client) DeleteAllOf(ctx context.Context, obj Object, opts ...DeleteAllOfOption) error {
	w, err := c.newWrite(hooks.DeleteCollection, obj, "")
	if err != nil {
		return err
	}
	options := new(DeleteAllOfOptions).ApplyOptions(opts)
	options.DeleteOptions.DisableReadYourWritesConsistency = options.DeleteOptions.DisableReadYourWritesConsistency ||
		options.ListOptions.DisableReadYourWritesConsistency
	w.Key = ObjectKey{Namespace: options.Namespace}
	w.request = w.resource.collection(http.MethodDelete, options.Namespace, options.asDeleteSelection())
	return c.delete(ctx, w, obj, &options.DeleteOptions)
}
