package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// level is what the process holds while the operator rests.
type level struct {
	goroutines int
	heap       uint64 // live bytes
}

func (l level) String() string {
	return fmt.Sprintf("%d goroutines, %.1f MB of heap", l.goroutines, float64(l.heap)/1e6)
}

// exceeds allows for watches that are spread over more connections than before, and for
// objects that have grown and drifted apart.
func (l level) exceeds(start level) error {
	if limit := (level{start.goroutines + 3, start.heap + start.heap/4}); l.goroutines > limit.goroutines || l.heap > limit.heap {
		return fmt.Errorf("there are %s, and the limit is %s", l, limit)
	}
	return nil
}

func (s *soak) measure() level {
	utilnet.CloseIdleConnectionsFor(s.operator.GetHTTPClient().Transport)
	// The second collection frees what pools and weak pointers held through the first.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	l := level{runtime.NumGoroutine(), stats.HeapAlloc}
	for range 5 { // a timer's goroutine may be passing through
		time.Sleep(10 * time.Millisecond)
		l.goroutines = min(l.goroutines, runtime.NumGoroutine())
	}
	return l
}

// writeProfiles keeps what is needed to find a leak.
func writeProfiles() error {
	dir, err := os.MkdirTemp("", "vane-soak-")
	if err != nil {
		return err
	}
	for _, name := range []string{"heap", "goroutine"} {
		file, err := os.Create(filepath.Join(dir, name+".pprof"))
		if err != nil {
			return err
		}
		if err := errors.Join(pprof.Lookup(name).WriteTo(file, 0), file.Close()); err != nil {
			return err
		}
	}
	fmt.Println("Profiles for `go tool pprof` are in", dir)
	return nil
}
