package zap

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

var (
	encoders = map[string]NewEncoderFunc{"json": newJSONEncoder, "console": newConsoleEncoder}
	levels   = map[string]zapcore.Level{
		"debug": zapcore.DebugLevel, "info": zapcore.InfoLevel, "warn": zapcore.WarnLevel,
		"error": zapcore.ErrorLevel, "panic": zapcore.PanicLevel,
	}
	timeEncoders = map[string]zapcore.TimeEncoder{
		"epoch": zapcore.EpochTimeEncoder, "millis": zapcore.EpochMillisTimeEncoder,
		"nano": zapcore.EpochNanosTimeEncoder, "nanos": zapcore.EpochNanosTimeEncoder,
		"iso8601": zapcore.ISO8601TimeEncoder, "rfc3339": zapcore.RFC3339TimeEncoder, "rfc3339nano": zapcore.RFC3339NanoTimeEncoder,
	}
)

// BindFlags defines flags on fs that change o: --zap-devel, --zap-encoder,
// --zap-log-level, --zap-stacktrace-level and --zap-time-encoding.
func (o *Options) BindFlags(fs *flag.FlagSet) {
	fs.BoolVar(&o.Development, "zap-devel", o.Development,
		"default to console output, the debug level and stack traces from warnings up")
	bind(fs, "zap-encoder", "the log `format`: json or console", &o.NewEncoder, oneOf(encoders))
	bind(fs, "zap-log-level", "the least `level` to log: debug, info, warn, error, panic, or a verbosity from 1 to 127", &o.Level, parseLevel)
	bind(fs, "zap-stacktrace-level", "the least `level` that gets a stack trace: info, warn, error or panic", &o.StacktraceLevel, parseLevel)
	bind(fs, "zap-time-encoding", "the time `format`: epoch, millis, nano, iso8601, rfc3339 (the default) or rfc3339nano", &o.TimeEncoder, oneOf(timeEncoders))
}

func bind[T any](fs *flag.FlagSet, name, usage string, target *T, parse func(string) (T, error)) {
	fs.Var(&parsedFlag[T]{target: target, parse: parse}, name, usage)
}

// parsedFlag is a flag.Value that, unlike flag.Func, can tell what it was set to.
type parsedFlag[T any] struct {
	text   string
	target *T
	parse  func(string) (T, error)
}

func (f *parsedFlag[T]) String() string { return f.text }

// Type is for pflag.
func (f *parsedFlag[T]) Type() string { return "string" }

func (f *parsedFlag[T]) Set(text string) error {
	value, err := f.parse(text)
	if err == nil {
		f.text, *f.target = text, value
	}
	return err
}

func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, ok := choices[strings.ToLower(text)]
		if !ok {
			return value, fmt.Errorf("want one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		return value, nil
	}
}

// parseLevel returns a zap.AtomicLevel, so that a program can change it later.
func parseLevel(text string) (zapcore.LevelEnabler, error) {
	if verbosity, err := strconv.ParseInt(text, 10, 8); err == nil && verbosity > 0 {
		return zap.NewAtomicLevelAt(zapcore.Level(-verbosity)), nil
	}
	level, err := oneOf(levels)(text)
	if err != nil {
		return nil, fmt.Errorf("%w, or a number from 1 to 127", err)
	}
	return zap.NewAtomicLevelAt(level), nil
}
