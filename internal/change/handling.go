package change

import (
	"context"
	"sync"
)

type handlingKey struct{}

// Handling marks the context of a source's handler. A map function has no way to return an
// error, so a read that fails in one loses its event. Once the cause is gone, makeUp is
// called, on a goroutine from spawn that ends with ctx.
func Handling(ctx context.Context, spawn func(func()), makeUp func()) context.Context {
	var awaited sync.Map
	return context.WithValue(ctx, handlingKey{}, func(recovered <-chan struct{}) {
		if _, known := awaited.LoadOrStore(recovered, nil); known {
			return
		}
		spawn(func() {
			select {
			case <-ctx.Done():
			case <-recovered:
				awaited.Delete(recovered)
				makeUp()
			}
		})
	})
}

// IsHandling reports whether ctx is a handler's.
func IsHandling(ctx context.Context) bool { return ctx != nil && ctx.Value(handlingKey{}) != nil }

// ReadFailed tells the source, if ctx is a handler's, of a read that will fail until
// recovered is closed. If that is nil, it will fail for good.
func ReadFailed(ctx context.Context, recovered <-chan struct{}) {
	if IsHandling(ctx) && recovered != nil {
		ctx.Value(handlingKey{}).(func(<-chan struct{}))(recovered)
	}
}
