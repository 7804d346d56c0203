// Package sleep waits for a time, unless a context ends first.
package sleep

import (
	"context"
	"time"
)

// For reports whether ctx outlived d.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
