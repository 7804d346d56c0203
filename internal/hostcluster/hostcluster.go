// Package hostcluster lets a manager tell what it starts how to reach its cluster,
// without a method for that in any public interface.
package hostcluster

import (
	"context"

	"k8s.io/client-go/rest"
)

type key struct{}

// Into returns a context that carries config.
func Into(ctx context.Context, config *rest.Config) context.Context {
	return context.WithValue(ctx, key{}, config)
}

// From returns the config that Into stored, or nil. The caller must not change it.
func From(ctx context.Context) *rest.Config {
	config, _ := ctx.Value(key{}).(*rest.Config)
	return config
}
