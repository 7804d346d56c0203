package zap_test

import (
	"errors"
	"flag"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	uberzap "go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/log/zap"
)

var pod = &corev1.Pod{
	TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
	ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
	Spec:       corev1.PodSpec{NodeName: "node-1"},
}

func Example() {
	noTime := func(c *zapcore.EncoderConfig) { c.TimeKey = "" }
	logger := zap.New(zap.WriteTo(os.Stdout), zap.JSONEncoder(noTime))
	logger.Info("Scheduled", "pod", pod)
	// Output: {"level":"info","msg":"Scheduled","pod":{"apiVersion":"v1","kind":"Pod","namespace":"shop","name":"web"}}
}

func fromFlags(args string, out io.Writer) (logr.Logger, error) {
	var options zap.Options
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	options.BindFlags(fs)
	err := fs.Parse(strings.Fields(args))
	return zap.New(zap.UseFlagOptions(&options), zap.WriteTo(out)), err
}

func TestFlagsShapeTheOutput(t *testing.T) {
	for args, want := range map[string]string{
		"":                               `^{"level":"info","ts":"\d{4}-[^".]+","msg":"v0"}\n{"level":"error".*"stacktrace":.*\n$`,
		"--zap-devel":                    `^\S+\tINFO\tv0\n\S+\tDEBUG\tv1\n\S+\tERROR\t`,
		"--zap-devel --zap-encoder=json": `"msg":"v1"`,
		"--zap-log-level=2":              `"msg":"v2"`,
		"--zap-log-level=ERROR":          `^{"level":"error"`,
		"--zap-stacktrace-level=panic":   `"error":"boom"}\n$`,
		"--zap-stacktrace-level=info":    `"msg":"v0","stacktrace"`,
		"--zap-time-encoding=nano":       `"ts":\d{19},`,
	} {
		var out strings.Builder
		logger, err := fromFlags(args, &out)
		if err != nil {
			t.Fatal(err)
		}
		for level, message := range []string{"v0", "v1", "v2"} {
			logger.V(level).Info(message)
		}
		logger.Error(errors.New("boom"), "failed")
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("%q: the output doesn't match %s:\n%s", args, want, &out)
		}
	}
}

func TestOptionsChooseTheEncoderAndTheStackTraces(t *testing.T) {
	var out strings.Builder
	logger := zap.New(zap.WriteTo(&out), zap.ConsoleEncoder(func(c *zapcore.EncoderConfig) { c.TimeKey = "" }), zap.StacktraceLevel(zapcore.InfoLevel))
	logger.Info("hello")
	if line, trace, _ := strings.Cut(out.String(), "\n"); line != "INFO\thello" || !strings.Contains(trace, t.Name()) {
		t.Errorf("got %q, want a console line without a time, and a stack trace", &out)
	}
}

func TestABadFlagValueListsTheChoices(t *testing.T) {
	for _, args := range []string{"--zap-encoder=xml", "--zap-log-level=0", "--zap-log-level=200", "--zap-stacktrace-level=x", "--zap-time-encoding=x"} {
		if _, err := fromFlags(args, io.Discard); err == nil || !strings.Contains(err.Error(), "want one of") {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestObjectsAreShortenedExceptInDevelopment(t *testing.T) {
	for _, development := range []bool{false, true} {
		var out strings.Builder
		logger := zap.New(zap.WriteTo(&out), zap.UseDevMode(development), zap.JSONEncoder()).WithValues("cloned", true)
		logger.Info("", "pod", pod, "none", (*corev1.Pod)(nil), "key", types.NamespacedName{Name: "n"})
		if whole := strings.Contains(out.String(), "node-1"); whole != development || !strings.Contains(out.String(), `"key":{"name":"n"}`) {
			t.Errorf("development %v: got %s", development, &out)
		}
	}
}

func TestOnlyProductionAtLowVerbositySamples(t *testing.T) {
	for name, test := range map[string]struct {
		opt     zap.Opts
		sampled bool
	}{
		"production":  {zap.RawZapOpts(uberzap.AddCaller()), true},
		"development": {zap.UseDevMode(true), false},
		"verbose":     {zap.Level(zapcore.Level(-3)), false},
	} {
		var out strings.Builder
		logger := zap.New(zap.WriteTo(&out), test.opt, zap.RawZapOpts(uberzap.WithClock(stoppedClock{zapcore.DefaultClock})))
		for range 150 {
			logger.Info("again")
		}
		if lines := strings.Count(out.String(), "\n"); (lines < 150) != test.sampled {
			t.Errorf("%s: got %d of 150 lines", name, lines)
		}
	}
}

type stoppedClock struct{ zapcore.Clock }

func (stoppedClock) Now() time.Time { return time.Unix(1, 0) }
