package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

func newRoot(reminders io.Writer) (logr.Logger, *destination) {
	d := &destination{remindAt: time.Now().Add(30 * time.Second), reminders: reminders}
	return logr.New(&deferredSink{destination: d}), d
}

func capture(options funcr.Options) (logr.Logger, *[]string) {
	var lines []string
	return funcr.New(func(prefix, args string) { lines = append(lines, strings.TrimSpace(prefix+" "+args)) }, options), &lines
}

func Example() {
	setup := Log.WithName("setup") // may be derived before SetLogger
	SetLogger(funcr.New(func(name, line string) { fmt.Println(name, line) }, funcr.Options{}))

	ctx := IntoContext(context.Background(), setup)
	FromContext(ctx, "site", "shop").Info("Starting")
	// Output: setup "level"=0 "msg"="Starting" "site"="shop"
}

func TestEarlyLoggersWriteToTheFirstLoggerSet(t *testing.T) {
	root, d := newRoot(io.Discard)
	early := root.WithName("a").WithValues("k", 1).WithName("b")
	early.Info("dropped")
	first, lines := capture(funcr.Options{})
	d.set(early.GetSink())
	d.set(first.GetSink())
	d.set(NullLogSink{})
	early.Info("one")
	early.V(1).Info("too verbose")
	early.WithValues("l", 2).Error(errors.New("boom"), "two")

	want := []string{`a/b "level"=0 "msg"="one" "k"=1`, `a/b "msg"="two" "error"="boom" "k"=1 "l"=2`}
	if !slices.Equal(*lines, want) {
		t.Errorf("got %q, want %q", *lines, want)
	}
}

func TestTheCallerIsNamedHoweverTheLoggerWasDerived(t *testing.T) {
	root, d := newRoot(io.Discard)
	early, skipping := root.WithName("early"), root.WithCallDepth(1)
	sink, lines := capture(funcr.Options{LogCaller: funcr.All, LogCallerFunc: true})
	d.set(sink.GetSink())
	root.Info("")
	early.Error(nil, "")
	early.WithName("late").Info("")
	func() { skipping.Info("") }()
	if got := strings.Count(strings.Join(*lines, "\n"), t.Name()+`"`); got != 4 {
		t.Errorf("%d of 4 lines name the test as their caller: %q", got, *lines)
	}
}

func TestAnUnusedLoggerIsCollectedBeforeSetLogger(t *testing.T) {
	root, _ := newRoot(io.Discard)
	value := new([1024]byte)
	held := weak.Make(value)
	root.WithValues("value", value).WithName("reconcile").Info("dropped")
	runtime.GC()
	if held.Value() != nil {
		t.Error("the root still holds a derived logger's value")
	}
	runtime.KeepAlive(root)
}

func TestSettingTheLoggerReachesConcurrentUsers(t *testing.T) {
	root, d := newRoot(io.Discard)
	shared := root.WithName("shared")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for !shared.WithValues("k", "v").Enabled() {
				runtime.Gosched()
			}
		})
	}
	d.set(funcr.New(func(_, _ string) {}, funcr.Options{}).GetSink())
	wg.Wait()
	if _, wrapped := shared.WithName("late").GetSink().(*deferredSink); wrapped {
		t.Error("a logger derived after SetLogger still goes through a deferred sink")
	}
}

func TestAMissingSetLoggerIsPointedOutOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reminders strings.Builder
		root, d := newRoot(&reminders)
		root.Info("early")
		if reminders.Len() > 0 {
			t.Errorf("reminded at once: %s", &reminders)
		}
		time.Sleep(time.Minute)
		root.Info("late")
		root.Error(nil, "later")
		if strings.Count(reminders.String(), "SetLogger") != 1 {
			t.Errorf("got %q, want one reminder", &reminders)
		}
		d.set(logr.Discard().GetSink())
		root.Error(nil, "a discarding logger has no sink")
	})
}

func TestWarningsAreLoggedAndOptionallyDeduplicated(t *testing.T) {
	for deduplicate, want := range map[bool]int{false: 2, true: 1} {
		logger, lines := capture(funcr.Options{})
		handler := NewKubeAPIWarningLogger(KubeAPIWarningLoggerOptions{Deduplicate: deduplicate})
		for _, code := range []int{299, 299, 110} {
			handler.HandleWarningHeaderWithContext(IntoContext(t.Context(), logger), code, "", fmt.Sprint("code ", code))
		}
		if len(*lines) != want {
			t.Errorf("Deduplicate %v: got %q, want %d lines", deduplicate, *lines, want)
		}
	}
}

func BenchmarkWithValues(b *testing.B) {
	root, d := newRoot(io.Discard)
	derive := func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			root.WithValues("namespace", "shop", "name", "web")
		}
	}
	b.Run("before SetLogger", derive)
	d.set(NullLogSink{})
	b.Run("after SetLogger", derive)
}
