package meter

import (
	"runtime"
	"time"
)

const (
	shortestSample = 400 * time.Millisecond
	// A loop that allocates less than this many bytes in a second of CPU doesn't
	// wait for a collection, which would take long and cost it little.
	slowAllocation = 100e6
)

// CPUPerCall returns the nanoseconds of CPU that one call costs. The sample runs from
// the end of one collection that the calls have caused to the end of another, so a large
// heap, whose collections are rare and dear, pays its share of marking and sweeping.
func CPUPerCall(call func() error) (float64, error) {
	runtime.GC()
	if _, err := untilCollected(call, 0); err != nil {
		return 0, err
	}
	return untilCollected(call, shortestSample)
}

// untilCollected repeats call for at least that much CPU time, and on to the end of a collection.
func untilCollected(call func() error, least time.Duration) (perCall float64, err error) {
	cycles := func() float64 { return metric("/gc/cycles/total:gc-cycles") }
	allocated := func() float64 { return metric("/gc/heap/allocs:bytes") }
	began, lastCycles, firstAllocated := CPUTime(), cycles(), allocated()
	var spent time.Duration
	for calls, batch := 0, 1; ; {
		for range batch {
			if err := call(); err != nil {
				return 0, err
			}
		}
		calls += batch
		before, nowCycles := spent, cycles()
		spent = CPUTime() - began
		if spent >= least && nowCycles > lastCycles || spent > 2*time.Second && allocated()-firstAllocated < slowAllocation*spent.Seconds() {
			return float64(spent) / float64(calls), nil
		}
		lastCycles = nowCycles
		if spent-before < time.Millisecond {
			batch *= 2
		}
	}
}
