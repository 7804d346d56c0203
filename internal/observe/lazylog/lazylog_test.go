package lazylog_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/go-logr/zapr"
	"github.com/google/go-cmp/cmp"
	uberzap "go.uber.org/zap"
	"k8s.io/klog/v2/textlogger"

	"github.com/vane/vane/internal/observe/lazylog"
	"github.com/vane/vane/pkg/log/zap"
)

var words = []string{"one", "two"}

// jsonLoggers name the caller of each line.
var jsonLoggers = map[string]func(*bytes.Buffer) logr.Logger{
	"zap": func(out *bytes.Buffer) logr.Logger {
		return zap.New(zap.WriteTo(out), zap.RawZapOpts(uberzap.AddCaller()))
	},
	"slog": func(out *bytes.Buffer) logr.Logger {
		return logr.FromSlogHandler(slog.NewJSONHandler(out, &slog.HandlerOptions{AddSource: true}))
	},
	"funcr": func(out *bytes.Buffer) logr.Logger {
		return funcr.NewJSON(func(line string) { fmt.Fprintln(out, line) }, funcr.Options{LogCaller: funcr.All})
	},
}

func linesOf(t *testing.T, out *bytes.Buffer) (lines []map[string]any) {
	t.Helper()
	for text := range bytes.Lines(out.Bytes()) {
		var line map[string]any
		if err := json.Unmarshal(text, &line); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		delete(line, "ts")
		delete(line, "time")
		lines = append(lines, line)
	}
	return lines
}

func TestLinesAreThoseOfWithValues(t *testing.T) {
	for name, newLogger := range jsonLoggers {
		t.Run(name, func(t *testing.T) {
			var eager, lazy bytes.Buffer
			for _, log := range []logr.Logger{
				newLogger(&eager).WithValues("words", words),
				lazylog.With(newLogger(&lazy), "words", func() []string { return words }),
			} {
				log.Info("plain", "n", 1)
				log.V(1).Info("not written")
				log.WithName("part").WithValues("more", true).Error(errors.New("bad"), "derived")
				func() { log.WithCallDepth(1).Info("from a helper") }()
				viaSlog := slog.New(logr.ToSlogHandler(log))
				viaSlog.Warn("a warning")
				viaSlog.With("a", 1).WithGroup("g").With("b", 2).Warn("in a group", "c", 3)
				viaSlog.WithGroup("g").WithGroup("h").Info("in two", "c", 3)
			}
			want := linesOf(t, &eager)
			if diff := cmp.Diff(want, linesOf(t, &lazy)); diff != "" || len(want) != 6 {
				t.Errorf("of %d lines (-WithValues +With):\n%s", len(want), diff)
			}
		})
	}
}

func TestValueIsComputedOnceAndOnlyForALineThatIsWritten(t *testing.T) {
	check := func(name string, out *bytes.Buffer, root logr.Logger) {
		calls := 0
		log := lazylog.With(root, "words", func() []string { calls++; return words }).WithName("part").WithValues("more", true)
		if log.V(1).Info("not written"); calls != 0 {
			t.Errorf("%s: computed before any line", name)
		}
		log.Info("first")
		if log.Info("second"); calls != 1 || strings.Count(out.String(), `["one","two"]`) != 2 {
			t.Errorf("%s: computed %d times for\n%s", name, calls, out)
		}
	}
	for name, newLogger := range jsonLoggers {
		var out bytes.Buffer
		check(name, &out, newLogger(&out))
	}
	var out bytes.Buffer
	check("klog", &out, textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&out))))
}

func TestValueIsNotComputedForALineThatZapSamplesAway(t *testing.T) {
	var out bytes.Buffer
	root, calls := zap.New(zap.WriteTo(&out)), 0
	for range 1000 {
		lazylog.With(root, "words", func() []string { calls++; return words }).Info("again")
	}
	if lines := len(linesOf(t, &out)); calls != lines {
		t.Errorf("computed %d times for %d lines", calls, lines)
	}
}

type ownSink struct{ logr.LogSink }

func (s ownSink) GetUnderlying() *testing.T { return nil }

func (s ownSink) WithValues(keysAndValues ...any) logr.LogSink {
	return ownSink{s.LogSink.WithValues(keysAndValues...)}
}

func TestLibraryBehindTheSinkCanStillBeReached(t *testing.T) {
	var out bytes.Buffer
	with := func(root logr.Logger) logr.Logger {
		return lazylog.With(root, "words", func() []string { return words }).WithValues("more", true)
	}
	with(jsonLoggers["zap"](&out)).GetSink().(zapr.Underlier).GetUnderlying().Info("zap")
	slog.New(with(jsonLoggers["slog"](&out)).GetSink().(logr.Underlier).GetUnderlying()).Info("slog")
	own := with(logr.New(ownSink{jsonLoggers["funcr"](&out).GetSink()}))
	if own.Info("own"); strings.Count(out.String(), `"words":["one","two"]`) != 3 {
		t.Errorf("the lines are\n%s", &out)
	}
	if _, ok := own.GetSink().(ownSink); !ok {
		t.Errorf("a sink with a GetUnderlying of its own has become a %T", own.GetSink())
	}
}

// plainSink knows no logr.Marshaler, as that of logrus doesn't.
type plainSink struct {
	logr.LogSink
	values *[]any
}

func (plainSink) Init(logr.RuntimeInfo)                        {}
func (plainSink) Enabled(int) bool                             { return true }
func (s plainSink) Info(_ int, _ string, keysAndValues ...any) { *s.values = keysAndValues }

func TestASinkMayPrintOrEncodeTheValueItself(t *testing.T) {
	var line []any
	lazylog.With(logr.New(plainSink{values: &line}), "words", func() []string { return words }).Info("plain")
	if got, want := fmt.Sprintf("%v %q", line, line[1]), `[words [one two]] ["one" "two"]`; got != want {
		t.Errorf("printed %s, want %s", got, want)
	}
	if got, err := json.Marshal(line); string(got) != `["words",["one","two"]]` {
		t.Errorf("encoded %s, %v", got, err)
	}
}
