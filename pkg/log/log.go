// Package log holds the process's root logger, and carries loggers in contexts.
//
// Loggers may be derived from [Log] at any time, also in package variables. They
// drop their messages until [SetLogger] is called, and write to its logger afterwards.
package log

import (
	"context"
	"os"
	"time"

	"github.com/go-logr/logr"
)

var process = &destination{remindAt: time.Now().Add(30 * time.Second), reminders: os.Stderr}

// Log is the root logger. If it is used when the process is 30 seconds old and
// [SetLogger] has not been called, it says so once on standard error.
var Log = logr.New(&deferredSink{destination: process})

// SetLogger directs [Log], and every logger derived from it, to l. Only the first
// call counts.
func SetLogger(l logr.Logger) {
	process.set(l.GetSink())
}

// FromContext returns the logger in ctx, or else [Log], with keysAndValues added.
func FromContext(ctx context.Context, keysAndValues ...any) logr.Logger {
	logger := Log
	if ctx != nil {
		if carried, err := logr.FromContext(ctx); err == nil {
			logger = carried
		}
	}
	if len(keysAndValues) == 0 {
		return logger
	}
	return logger.WithValues(keysAndValues...)
}

// IntoContext returns a context from which [FromContext] takes log.
func IntoContext(ctx context.Context, log logr.Logger) context.Context {
	return logr.NewContext(ctx, log)
}

// NullLogSink is a logr.LogSink that drops everything.
type NullLogSink struct{}

// Init does nothing.
func (NullLogSink) Init(logr.RuntimeInfo) {}

// Enabled is false at every level.
func (NullLogSink) Enabled(int) bool { return false }

// Info drops the message.
func (NullLogSink) Info(int, string, ...any) {}

// Error drops the message.
func (NullLogSink) Error(error, string, ...any) {}

// WithName returns the same sink.
func (s NullLogSink) WithName(string) logr.LogSink { return s }

// WithValues returns the same sink.
func (s NullLogSink) WithValues(...any) logr.LogSink { return s }
