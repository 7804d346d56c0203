package envtest

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// poll calls check until it returns nil. At the limit, it returns the last
// error that the limit itself did not cause.
func poll(limit, interval time.Duration, check func(context.Context) error) error {
	limit = cmp.Or(limit, time.Minute)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var cause error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("after %s (%w): %w", limit, ctx.Err(), cause)
		case <-time.After(cmp.Or(interval, 100*time.Millisecond)):
		}
	}
}
