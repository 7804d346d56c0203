package change

import "context"

type handlingKey struct{}

// Handling marks the context that event handlers and map functions get.
func Handling(ctx context.Context) context.Context {
	return context.WithValue(ctx, handlingKey{}, true)
}

// IsHandling reports whether ctx is a handler's. A map function has no way to return an
// error, so a read that fails in one loses its event.
func IsHandling(ctx context.Context) bool { return ctx != nil && ctx.Value(handlingKey{}) != nil }
