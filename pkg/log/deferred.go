package log

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// destination is the sink that a tree of deferred sinks waits for.
type destination struct {
	sink atomic.Pointer[logr.LogSink]

	remindAt  time.Time
	reminders io.Writer
	reminded  sync.Once
}

func (d *destination) set(sink logr.LogSink) {
	if own, ok := sink.(*deferredSink); ok && own.destination == d {
		return // it would forward to itself
	}
	if sink == nil {
		sink = NullLogSink{}
	}
	d.sink.CompareAndSwap(nil, &sink)
}

func (d *destination) remind() {
	if time.Now().Before(d.remindAt) {
		return
	}
	d.reminded.Do(func() {
		fmt.Fprintln(d.reminders, "vane: log messages are being dropped because log.SetLogger has not been called")
	})
}

// deferredSink remembers how it was derived, and repeats that on the real sink
// when it first finds one. A parent doesn't know its children, so a logger that
// is no longer used is collected.
type deferredSink struct {
	destination *destination
	parent      *deferredSink                   // nil at the root
	derive      func(logr.LogSink) logr.LogSink // from the parent's real sink

	bound atomic.Pointer[boundSink]
}

type boundSink struct {
	direct    logr.LogSink // for deriving sinks that callers use without us
	forwarded logr.LogSink // skips our stack frame when it names the caller
}

// bind returns nil while there is no real sink.
func (s *deferredSink) bind() *boundSink {
	if b := s.bound.Load(); b != nil {
		return b
	}
	root := s.destination.sink.Load()
	if root == nil {
		return nil
	}
	sink := *root
	if s.parent != nil {
		sink = s.derive(s.parent.bind().direct)
	}
	s.bound.CompareAndSwap(nil, &boundSink{direct: sink, forwarded: skipFrames(sink, 1)})
	return s.bound.Load()
}

func skipFrames(sink logr.LogSink, depth int) logr.LogSink {
	if aware, ok := sink.(logr.CallDepthLogSink); ok {
		return aware.WithCallDepth(depth)
	}
	return sink
}

func (s *deferredSink) child(derive func(logr.LogSink) logr.LogSink) logr.LogSink {
	return &deferredSink{destination: s.destination, parent: s, derive: derive}
}

// Init has nothing to do: the real sink was initialised by its own logger.
func (s *deferredSink) Init(logr.RuntimeInfo) {}

func (s *deferredSink) Enabled(level int) bool {
	if b := s.bind(); b != nil {
		return b.forwarded.Enabled(level)
	}
	s.destination.remind()
	return false
}

func (s *deferredSink) Info(level int, msg string, keysAndValues ...any) {
	if b := s.bind(); b != nil {
		b.forwarded.Info(level, msg, keysAndValues...)
	}
}

func (s *deferredSink) Error(err error, msg string, keysAndValues ...any) {
	if b := s.bind(); b != nil {
		b.forwarded.Error(err, msg, keysAndValues...)
		return
	}
	s.destination.remind()
}

func (s *deferredSink) WithName(name string) logr.LogSink {
	if b := s.bind(); b != nil {
		return b.direct.WithName(name)
	}
	return s.child(func(parent logr.LogSink) logr.LogSink { return parent.WithName(name) })
}

func (s *deferredSink) WithValues(keysAndValues ...any) logr.LogSink {
	if b := s.bind(); b != nil {
		return b.direct.WithValues(keysAndValues...)
	}
	kept := slices.Clone(keysAndValues)
	return s.child(func(parent logr.LogSink) logr.LogSink { return parent.WithValues(kept...) })
}

func (s *deferredSink) WithCallDepth(depth int) logr.LogSink {
	if b := s.bind(); b != nil {
		return skipFrames(b.direct, depth)
	}
	return s.child(func(parent logr.LogSink) logr.LogSink { return skipFrames(parent, depth) })
}
