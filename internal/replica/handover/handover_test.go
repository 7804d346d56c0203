package handover

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/hooks"
)

type partitions []hooks.Partition

func (all partitions) Partitions() []hooks.Partition { return all }

// quiet is a partition whose last change is known only when a bookmark has come.
type quiet struct {
	hooks.Partition
	name    string
	last    uint64
	reached *uint64
}

func (p *quiet) Name() string { return p.name }

func (p *quiet) LastChange(ctx context.Context, version uint64) uint64 {
	if backoff.Sleep(ctx, 1500*time.Millisecond) {
		return p.last
	}
	return version
}

func (p *quiet) Reach(_ context.Context, version uint64, _ time.Time) error {
	p.reached = &version
	return nil
}

func TestThousandsOfQuietPartitionsDelayATakeOverLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all partitions
		for i := range uint64(5000) {
			all = append(all, &quiet{name: fmt.Sprint(i), last: i + 1})
		}
		began := time.Now()
		if err := Reach(t.Context(), []Cache{all}, nil); err != nil || time.Since(began) > 5*time.Second {
			t.Errorf("it took %s, and gave %v", time.Since(began), err)
		}
		for i, partition := range all {
			// Zero makes a partition list.
			if p := partition.(*quiet); p.reached == nil || *p.reached != p.last && (*p.reached != 0 || i < maxWatches) {
				t.Fatalf("partition %d has not caught up as it should", i)
			}
		}
	})
}
