// Package lazylog gives a logger a value that is computed only for a line that is written.
//
// WithValues can't do that, since sinks format its values at once. So the value joins those of
// each line, as a logr.Marshaler: a sink looks at these only after its level and its sampler.
package lazylog

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"github.com/go-logr/logr"
)

// With is logger.WithValues(key, compute()), but for the time of the call, and that the key
// follows those of any later WithValues.
func With[T any](logger logr.Logger, key string, compute func() T) logr.Logger {
	if logger.GetSink() == nil {
		return logger
	}
	return logger.WithSink(wrap(logger.GetSink(), &pair{key, value[T](sync.OnceValue(compute))}))
}

// pair is a key and its value.
type pair [2]any

type value[T any] func() T

func (v value[T]) MarshalLog() any      { return v() }
func (v value[T]) LogValue() slog.Value { return slog.AnyValue(v()) }

// A sink that knows neither of those prints or encodes the value. With a String method, klog would prefer that.

func (v value[T]) Format(to fmt.State, verb rune) {
	_, _ = fmt.Fprintf(to, fmt.FormatString(to, verb), v())
}
func (v value[T]) MarshalJSON() ([]byte, error) { return json.Marshal(v()) }

// sink adds a pair to each line of another.
type sink struct {
	pair      *pair
	direct    logr.LogSink
	forwarded logr.LogSink // skips our stack frame when it names the caller
}

// By logr's convention, programs reach the library behind a sink through its method GetUnderlying,
// whose result differs for each. A wrapper must have that method too.
var wrappers = []func(*sink) logr.LogSink{exposing[slog.Handler], exposing[func(prefix, args string)]}

// Expose lets With wrap the sinks whose GetUnderlying returns a T. Call it from an init function.
func Expose[T any]() { wrappers = append(wrappers, exposing[T]) }

type underlier[T any] interface{ GetUnderlying() T }

type exposed[T any] struct{ *sink }

func (e exposed[T]) GetUnderlying() T { return e.eager().(underlier[T]).GetUnderlying() }

func exposing[T any](s *sink) logr.LogSink {
	if _, ok := s.direct.(underlier[T]); ok {
		return exposed[T]{s}
	}
	return nil
}

func wrap(direct logr.LogSink, p *pair) logr.LogSink {
	s := &sink{pair: p, direct: direct, forwarded: skipFrames(direct, 1)}
	for _, wrapper := range wrappers {
		if wrapped := wrapper(s); wrapped != nil {
			return wrapped
		}
	}
	if _, unknown := reflect.TypeOf(direct).MethodByName("GetUnderlying"); unknown {
		return s.eager()
	}
	return s
}

func skipFrames(sink logr.LogSink, depth int) logr.LogSink {
	if aware, ok := sink.(logr.CallDepthLogSink); ok {
		return aware.WithCallDepth(depth)
	}
	return sink
}

// eager returns the sink that s stands for.
func (s *sink) eager() logr.LogSink {
	return s.direct.WithValues(s.pair[0], s.pair[1].(logr.Marshaler).MarshalLog())
}

// Init has nothing to do: the other sink was initialised by its own logger.
func (s *sink) Init(logr.RuntimeInfo) {}

func (s *sink) Enabled(level int) bool { return s.forwarded.Enabled(level) }

func (s *sink) Info(level int, msg string, keysAndValues ...any) {
	s.forwarded.Info(level, msg, s.pair.and(keysAndValues)...)
}

func (s *sink) Error(err error, msg string, keysAndValues ...any) {
	s.forwarded.Error(err, msg, s.pair.and(keysAndValues)...)
}

func (p *pair) and(keysAndValues []any) []any {
	return append(append(make([]any, 0, len(p)+len(keysAndValues)), p[:]...), keysAndValues...)
}

func (s *sink) WithName(name string) logr.LogSink { return wrap(s.direct.WithName(name), s.pair) }

func (s *sink) WithValues(keysAndValues ...any) logr.LogSink {
	return wrap(s.direct.WithValues(keysAndValues...), s.pair)
}

func (s *sink) WithCallDepth(depth int) logr.LogSink {
	return wrap(skipFrames(s.direct, depth), s.pair)
}

// The rest is for logr.ToSlogHandler, whose lines would otherwise lose their levels and groups.

var _ logr.SlogSink = (*sink)(nil)

func (s *sink) Handle(ctx context.Context, r slog.Record) error {
	return forSlog(skipFrames(s.eager(), 1)).Handle(ctx, r)
}

func (s *sink) WithAttrs(attrs []slog.Attr) logr.SlogSink { return forSlog(s.eager()).WithAttrs(attrs) }
func (s *sink) WithGroup(name string) logr.SlogSink       { return forSlog(s.eager()).WithGroup(name) }

func forSlog(sink logr.LogSink) logr.SlogSink {
	if aware, ok := sink.(logr.SlogSink); ok {
		return aware
	}
	return handling(logr.ToSlogHandler(logr.Logger{}.WithSink(sink)))
}

// handlerSink is a slog.Handler as a logr.SlogSink.
type handlerSink struct {
	logr.LogSink
	handler slog.Handler
}

func handling(h slog.Handler) logr.SlogSink { return handlerSink{logr.FromSlogHandler(h).GetSink(), h} }

func (h handlerSink) Handle(ctx context.Context, r slog.Record) error {
	return h.handler.Handle(ctx, r)
}

func (h handlerSink) WithAttrs(attrs []slog.Attr) logr.SlogSink {
	return handling(h.handler.WithAttrs(attrs))
}

func (h handlerSink) WithGroup(name string) logr.SlogSink { return handling(h.handler.WithGroup(name)) }
