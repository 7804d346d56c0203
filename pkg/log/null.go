package log

import "github.com/go-logr/logr"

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
