package envtest

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// poll calls check until it returns nil. At the limit, it returns the last
// error that the limit itself did not cause.
func poll(limit, interval time.Duration, check func(context.Context) error) error {
	limit, interval = cmp.Or(limit, time.Minute), cmp.Or(interval, 100*time.Millisecond)
	var cause error
	err := wait.PollUntilContextTimeout(context.Background(), interval, limit, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("after %s (%w): %w", limit, err, cause)
	}
	return nil
}
