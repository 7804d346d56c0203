// Package zap makes logr loggers that write through go.uber.org/zap, and that
// log a Kubernetes object as its kind and name.
package zap

import (
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/vane/vane/internal/observe/lazylog"
)

// A reconcile's logger must be a zapr.Underlier, and only programs that use zap should link it.
func init() { lazylog.Expose[*zap.Logger]() }

// Options configure a logger. The zero value suits production.
type Options struct {
	// Development changes the defaults to console output, the debug level and
	// stack traces from warnings up. It logs objects whole, and doesn't sample.
	Development bool
	// Encoder formats entries. If set, the other encoder settings have no effect.
	Encoder zapcore.Encoder
	// EncoderConfigOptions are passed to NewEncoder.
	EncoderConfigOptions []EncoderConfigOption
	// NewEncoder makes the Encoder. The default makes JSON.
	NewEncoder NewEncoderFunc
	// DestWriter takes the output. The default is standard error.
	DestWriter io.Writer
	// Level is the least level that is written, Info by default. logr's V(n) is zapcore.Level(-n).
	Level zapcore.LevelEnabler
	// StacktraceLevel is the least level that gets a stack trace, Error by default.
	StacktraceLevel zapcore.LevelEnabler
	// ZapOpts are passed to zap.
	ZapOpts []zap.Option
	// TimeEncoder formats timestamps. The default is RFC 3339.
	TimeEncoder zapcore.TimeEncoder
}

// Opts changes [Options].
type Opts func(*Options)

// EncoderConfigOption changes the settings of a new encoder.
type EncoderConfigOption func(*zapcore.EncoderConfig)

// NewEncoderFunc makes an encoder.
type NewEncoderFunc func(...EncoderConfigOption) zapcore.Encoder

// New returns a logger to pass to log.SetLogger.
func New(opts ...Opts) logr.Logger {
	return zapr.NewLogger(NewRaw(opts...))
}

// NewRaw is like [New], but returns zap's own logger.
func NewRaw(opts ...Opts) *zap.Logger {
	var o Options
	for _, opt := range opts {
		opt(&o)
	}
	o.fillDefaults()

	out := zapcore.Lock(zapcore.AddSync(o.DestWriter))
	core := zapcore.NewCore(&KubeAwareEncoder{Encoder: o.Encoder, Verbose: o.Development}, out, o.Level)
	zapOpts := []zap.Option{zap.AddStacktrace(o.StacktraceLevel), zap.ErrorOutput(out)}
	switch {
	case o.Development:
		zapOpts = append(zapOpts, zap.Development())
	case !o.Level.Enabled(zapcore.DebugLevel - 1): // whoever asks for more wants every line
		core = zapcore.NewSamplerWithOptions(core, time.Second, 100, 100)
	}
	return zap.New(core, append(zapOpts, o.ZapOpts...)...)
}

func (o *Options) fillDefaults() {
	level, stacktraceLevel, newEncoder := zapcore.InfoLevel, zapcore.ErrorLevel, newJSONEncoder
	if o.Development {
		level, stacktraceLevel, newEncoder = zapcore.DebugLevel, zapcore.WarnLevel, newConsoleEncoder
	}
	if o.Level == nil {
		o.Level = level
	}
	if o.StacktraceLevel == nil {
		o.StacktraceLevel = stacktraceLevel
	}
	if o.NewEncoder == nil {
		o.NewEncoder = newEncoder
	}
	if o.DestWriter == nil {
		o.DestWriter = os.Stderr
	}
	if o.TimeEncoder == nil {
		o.TimeEncoder = zapcore.RFC3339TimeEncoder
	}
	if o.Encoder == nil {
		setTime := func(c *zapcore.EncoderConfig) { c.EncodeTime = o.TimeEncoder }
		o.Encoder = o.NewEncoder(slices.Concat([]EncoderConfigOption{setTime}, o.EncoderConfigOptions)...)
	}
}

func newJSONEncoder(opts ...EncoderConfigOption) zapcore.Encoder {
	return zapcore.NewJSONEncoder(configure(zap.NewProductionEncoderConfig(), opts))
}

func newConsoleEncoder(opts ...EncoderConfigOption) zapcore.Encoder {
	return zapcore.NewConsoleEncoder(configure(zap.NewDevelopmentEncoderConfig(), opts))
}

func configure(config zapcore.EncoderConfig, opts []EncoderConfigOption) zapcore.EncoderConfig {
	for _, opt := range opts {
		opt(&config)
	}
	return config
}

// UseDevMode sets [Options.Development].
func UseDevMode(enabled bool) Opts {
	return func(o *Options) { o.Development = enabled }
}

// UseFlagOptions replaces all options with *in, which [Options.BindFlags] may have filled.
func UseFlagOptions(in *Options) Opts {
	return func(o *Options) { *o = *in }
}

// WriteTo sets [Options.DestWriter].
func WriteTo(out io.Writer) Opts {
	return func(o *Options) { o.DestWriter = out }
}

// Encoder sets [Options.Encoder].
func Encoder(encoder zapcore.Encoder) func(o *Options) {
	return func(o *Options) { o.Encoder = encoder }
}

// JSONEncoder sets [Options.Encoder] to one that writes a JSON object per line.
func JSONEncoder(opts ...EncoderConfigOption) func(o *Options) {
	return Encoder(newJSONEncoder(opts...))
}

// ConsoleEncoder sets [Options.Encoder] to one that writes for people.
func ConsoleEncoder(opts ...EncoderConfigOption) func(o *Options) {
	return Encoder(newConsoleEncoder(opts...))
}

// Level sets [Options.Level].
func Level(level zapcore.LevelEnabler) func(o *Options) {
	return func(o *Options) { o.Level = level }
}

// StacktraceLevel sets [Options.StacktraceLevel].
func StacktraceLevel(stacktraceLevel zapcore.LevelEnabler) func(o *Options) {
	return func(o *Options) { o.StacktraceLevel = stacktraceLevel }
}

// RawZapOpts adds to [Options.ZapOpts].
func RawZapOpts(zapOpts ...zap.Option) func(o *Options) {
	return func(o *Options) { o.ZapOpts = slices.Concat(o.ZapOpts, zapOpts) }
}
