package hooks

import "context"

type fallbackKey struct{}

// WithFallback marks the context of a request that Vane can do without if it is forbidden,
// so that a fault test doesn't report its permission as missing.
func WithFallback(ctx context.Context) context.Context {
	if ctx == nil { // as operators' tests pass it
		ctx = context.Background()
	}
	return context.WithValue(ctx, fallbackKey{}, true)
}

// HasFallback reports whether ctx comes from WithFallback.
func HasFallback(ctx context.Context) bool { return ctx.Value(fallbackKey{}) != nil }
