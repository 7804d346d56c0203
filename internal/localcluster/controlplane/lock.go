package controlplane

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/vane/vane/internal/backoff"
)

// lock takes an exclusive lock on the file at path. It calls waiting again and
// again while somebody else holds the lock.
func lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	for {
		locked, err := TryLock(file)
		if err != nil {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		if locked {
			return unlock, nil
		}
		waiting()
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			unlock()
			return nil, context.Cause(ctx)
		}
	}
}
