package main

import (
	"errors"
	"runtime"
	"time"

	"github.com/vane/vane/bench/internal/meter"
)

// relist lets a cut watch go on, and returns the peak of the cache's live heap as
// a multiple of what it was before. It collects garbage about half of the time,
// with the response paused, because what is allocated during a collection counts as live.
func (o *operator) relist(goal int) (float64, error) {
	meter.Collect()
	before := o.meter.HeapGrowth()
	peak, lists := before, o.tap.lists.Load()
	o.tap.resume()

	done := make(chan error, 1)
	go func() { done <- o.progress.Await(goal) }()
	for {
		began := time.Now()
		o.tap.flow.Lock()
		runtime.GC()
		peak = max(peak, o.meter.HeapGrowth())
		o.tap.flow.Unlock()

		select {
		case <-time.After(time.Since(began)):
		case err := <-done:
			if err == nil && o.tap.lists.Load() == lists {
				err = errors.New("the cache caught up without a relist")
			}
			return peak / before, err
		}
	}
}
