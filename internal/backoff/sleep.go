// Package backoff waits for a time, unless a context ends first.
package backoff

import (
	"context"
	"time"
)

// Sleep reports whether ctx outlived d.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
