package hooks

import (
	"context"

	"k8s.io/client-go/rest"
)

type key struct{}

// WithConfig returns a context that carries config.
func WithConfig(ctx context.Context, config *rest.Config) context.Context {
	return context.WithValue(ctx, key{}, config)
}

// ConfigFrom returns the config that WithConfig stored, or nil. The caller must not change it.
func ConfigFrom(ctx context.Context) *rest.Config {
	config, _ := ctx.Value(key{}).(*rest.Config)
	return config
}
