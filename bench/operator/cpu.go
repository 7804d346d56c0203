package main

import (
	"runtime"
	"syscall"
	"time"
)

const (
	shortestSample = 200 * time.Millisecond
	// longestSample ends the wait for a collection, in loops that hardly allocate.
	longestSample = 2 * time.Second
)

// cpuTime is the user and system time of all threads, the garbage collector's among them.
func cpuTime() time.Duration {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		panic(err) // only for arguments other than these
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// cpuPerCall returns the nanoseconds of CPU that one call costs. The sample runs
// from the end of one garbage collection to the end of another, so a large heap,
// whose collections are rare and dear, pays its share and no more.
func cpuPerCall(call func() error) (float64, error) {
	cycles := func() float64 { return metric("/gc/cycles/total:gc-cycles") }
	runtime.GC()
	began, lastCycles := cpuTime(), cycles()
	var spent time.Duration
	for calls, batch := 0, 1; ; {
		for range batch {
			if err := call(); err != nil {
				return 0, err
			}
		}
		calls += batch
		before, nowCycles := spent, cycles()
		spent = cpuTime() - began
		if spent >= longestSample || spent >= shortestSample && nowCycles > lastCycles {
			return float64(spent) / float64(calls), nil
		}
		lastCycles = nowCycles
		if spent-before < time.Millisecond {
			batch *= 2
		}
	}
}
