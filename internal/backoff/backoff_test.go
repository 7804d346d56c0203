package backoff

import (
	"math"
	"testing"
	"time"
)

func TestTheDelayDoublesUpToItsLimitAndNeverOverflows(t *testing.T) {
	d := Doubling{First: 5 * time.Millisecond, Limit: 1000 * time.Second}
	for earlier, want := range map[int]time.Duration{
		0: d.First, 1: 2 * d.First, 17: 655360 * time.Millisecond, 18: d.Limit, 64: d.Limit, math.MaxInt: d.Limit,
	} {
		if got := d.Delay(earlier); got != want {
			t.Errorf("after %d earlier failures: got %s, want %s", earlier, got, want)
		}
	}
}
