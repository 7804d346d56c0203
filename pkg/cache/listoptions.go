package cache

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/pkg/client"
)

// listOptions returns the options of a List, with the selectors that the server would take from Raw.
func listOptions(opts []client.ListOption) (o *client.ListOptions, err error) {
	o = new(client.ListOptions).ApplyOptions(opts)
	if o.Raw != nil && (o.Raw.ShardSelector != "" || o.Raw.ResourceVersionMatch == metav1.ResourceVersionMatchExact) {
		return nil, errors.New("the cache can't list a shard or an exact resourceVersion, which the Raw options ask for: read from the API server")
	}
	o.LabelSelector, o.FieldSelector, err = selectors.OrRaw(o.LabelSelector, o.FieldSelector, o.Raw)
	return o, err
}
