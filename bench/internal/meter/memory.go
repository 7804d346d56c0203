package meter

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/vane/vane/bench/internal/procfs"
)

// usage is the process's memory, in bytes, with no garbage in it.
type usage struct {
	heap, stacks float64

	// The rest is known only where there is a /proc.
	rss, anonymous float64
	// foreign is anonymous memory that Go's runtime didn't map.
	foreign float64
	procErr error
}

// Collect frees all garbage, and gives its pages back.
func Collect() {
	// A sync.Pool keeps its contents through one collection.
	runtime.GC()
	debug.FreeOSMemory()
}

func measureUsage() usage {
	Collect()
	u := usage{heap: liveHeap(), stacks: metric("/memory/classes/heap/stacks:bytes")}
	var status procfs.Memory
	if status, u.procErr = procfs.Read(os.Getpid()); u.procErr == nil {
		u.rss, u.anonymous = status.RSS, status.Anonymous
		u.foreign = u.anonymous - (metric("/memory/classes/total:bytes") - metric("/memory/classes/heap/released:bytes"))
	}
	return u
}

func liveHeap() float64 { return metric("/gc/heap/live:bytes") }

func metric(name string) float64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}

// growth returns how much more is in use now than at u. Go maps some memory that
// it never touches, which makes foreign negative when there is none.
func (u usage) growth() float64 {
	now := measureUsage()
	return now.heap - u.heap + now.stacks - u.stacks + max(0, max(0, now.foreign)-max(0, u.foreign))
}

func (u usage) residentGrowth() (float64, error) {
	now := measureUsage()
	return now.anonymous - u.anonymous, now.procErr
}

func (u usage) peakGrowth() (float64, error) {
	status, err := procfs.Read(os.Getpid())
	return status.PeakRSS - u.rss, err
}

// resetPeakRSS forgets the peak that reading the settings caused. Where the
// kernel refuses, that peak can only count against the contender.
func resetPeakRSS() { _ = procfs.ResetPeak(os.Getpid()) }
