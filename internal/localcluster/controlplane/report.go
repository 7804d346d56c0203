package controlplane

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const reportPeriod = 15 * time.Second

// A report turns the go command's log into an occasional line of progress.
type report struct {
	to        io.Writer
	began     time.Time
	succeeded bool

	partial           []byte // the log's unfinished line
	modules, packages atomic.Int32

	stopped chan struct{}
	ticking sync.WaitGroup
}

func startReport(to io.Writer) *report {
	r := &report{to: to, began: time.Now(), stopped: make(chan struct{})}
	fmt.Fprintf(to, "vane: building Kubernetes %s and etcd from source; this takes a few minutes, once\n", KubernetesVersion)
	r.ticking.Go(func() {
		for {
			select {
			case <-r.stopped:
				return
			case <-time.After(reportPeriod):
				fmt.Fprintf(to, "vane: %s: %d modules downloaded, %d packages compiled\n", r.elapsed(), r.modules.Load(), r.packages.Load())
			}
		}
	})
	return r
}

func (r *report) Write(p []byte) (int, error) {
	r.partial = append(r.partial, p...)
	for {
		line, rest, whole := bytes.Cut(r.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		r.partial = rest
		if bytes.HasPrefix(line, []byte("go: downloading ")) {
			r.modules.Add(1)
		} else if !bytes.Contains(line, []byte(" ")) { // go build -v prints bare import paths
			r.packages.Add(1)
		}
	}
}

func (r *report) stop() {
	close(r.stopped)
	r.ticking.Wait()
	if r.succeeded {
		fmt.Fprintf(r.to, "vane: built Kubernetes %s in %s\n", KubernetesVersion, r.elapsed())
	}
}

func (r *report) elapsed() time.Duration { return time.Since(r.began).Round(time.Second) }
