package backoff

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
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

func TestRepeatKeepsEachPauseAndEndsWithItsLastStep(t *testing.T) {
	// The first end comes in a pause, and the second in a step.
	for end, want := range map[time.Duration]time.Duration{5 * time.Second: 5 * time.Second, 3500 * time.Millisecond: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(end, cancel)
			var running sync.WaitGroup
			var steps []time.Duration
			began := time.Now()
			Repeat(ctx, &running, time.Second, func() time.Duration {
				steps = append(steps, time.Since(began))
				time.Sleep(time.Second)
				return time.Duration(len(steps)) * time.Second
			})
			running.Wait()
			if lasted := time.Since(began); lasted != want || !slices.Equal(steps, []time.Duration{time.Second, 3 * time.Second}) {
				t.Errorf("with an end after %s, it took steps at %v, and lasted %s", end, steps, lasted)
			}
		})
	}
}
