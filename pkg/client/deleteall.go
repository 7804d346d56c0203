package client

import (
	"context"
	"net/http"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/hooks"
)

func (c *client) DeleteAllOf(ctx context.Context, obj Object, opts ...DeleteAllOfOption) error {
	w, err := c.newWrite(hooks.DeleteCollection, obj, "")
	if err != nil {
		return err
	}
	options := new(DeleteAllOfOptions).ApplyOptions(opts)
	if !w.resource.namespaced() && !c.servesController(ctx) {
		options.Namespace = "" // as in a List. Test suites clean up with one loop over kinds and namespaces.
	}
	err = selectors.CheckDelete(w.resource.kind.Kind, w.resource.namespaced(), options.Namespace, options.LabelSelector, options.FieldSelector)
	if err != nil {
		return err
	}
	options.DeleteOptions.DisableReadYourWritesConsistency = options.DeleteOptions.DisableReadYourWritesConsistency ||
		options.ListOptions.DisableReadYourWritesConsistency
	w.Key = ObjectKey{Namespace: options.Namespace}
	params := options.AsListOptions()
	params.Watch, params.Limit, params.Continue = false, options.Limit, options.Continue
	w.request = w.resource.collection(http.MethodDelete, options.Namespace, params)
	return c.explainUnknownField(c.delete(ctx, w, obj, &options.DeleteOptions))
}
