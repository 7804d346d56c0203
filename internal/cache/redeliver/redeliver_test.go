package redeliver

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// flaky panics on an event as often as failures says. An event's key is its first letter.
type flaky struct {
	failures map[string]int
	handled  []string
	panics   []Panic
	makeUp   func(string) (string, bool)
}

func (f *flaky) start(ctx context.Context) *Deliverer[byte, string] {
	return New(ctx, Handler[byte, string]{
		Handle: func(e string) {
			if f.failures[e]--; f.failures[e] >= 0 {
				panic("not now")
			}
			f.handled = append(f.handled, e)
		},
		Key:     func(e string) byte { return e[0] },
		OnPanic: func(_ string, p Panic) { f.panics = append(f.panics, p) },
		MakeUp:  f.makeUp,
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestEventComesAgainInOrderWhileOtherKeysGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &flaky{failures: map[string]int{"a1": 3, "a2": 1}}
		d := f.start(t.Context())
		for _, e := range []string{"a1", "a2", "b1", "a3"} {
			d.Deliver(e)
		}
		pass(79 * time.Millisecond) // 10+20+40 for a1, and 10 for a2
		d.mu.Lock()                 // a retry is still to come
		handled := slices.Clone(f.handled)
		d.mu.Unlock()
		if want := []string{"b1", "a1"}; !slices.Equal(handled, want) {
			t.Errorf("handled %v, want %v", handled, want)
		}
		pass(time.Millisecond)
		if want := []string{"b1", "a1", "a2", "a3"}; !slices.Equal(f.handled, want) || d.backlogs.Len() != 0 {
			t.Errorf("handled %v with %d keys held, want %v and none", f.handled, d.backlogs.Len(), want)
		}
		if len(f.panics) != 4 || f.panics[2].Attempt != 3 || !strings.Contains(string(f.panics[0].Stack), "(*flaky).start") {
			t.Errorf("reported %+v", f.panics)
		}
	})
}

func TestPanicReachesKubernetesPanicHandlersAndIsNotLoggedTwice(t *testing.T) {
	var reported, logged string
	defer func(usual []func(context.Context, any)) { utilruntime.PanicHandlers = usual }(utilruntime.PanicHandlers)
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(_ context.Context, value any) { reported += fmt.Sprint(value) })
	synctest.Test(t, func(t *testing.T) {
		f := &flaky{failures: map[string]int{"a1": 1}}
		f.start(logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))).Deliver("a1")
	})
	if reported != "not now" || logged != "" {
		t.Errorf("reported %q, and logged %q", reported, logged)
	}
}

func TestEventThatAlwaysPanicsIsGivenUp(t *testing.T) {
	for name, c := range map[string]struct{ behind, attempts int }{
		"alone":              {0, maxAttempts},
		"holding up another": {1, maxBlockingAttempts},
		"holding up many":    {maxBacklog, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &flaky{failures: map[string]int{"a-poison": 1000}}
				d := f.start(t.Context())
				d.Deliver("a-poison")
				for range c.behind {
					d.Deliver("a")
				}
				pass(time.Hour)
				if len(f.panics) != c.attempts || !f.panics[c.attempts-1].GivenUp || len(f.handled) != c.behind || d.backlogs.Len() != 0 {
					t.Errorf("%d attempts, %d events handled, %d keys held; want %d, %d, 0", len(f.panics), len(f.handled), d.backlogs.Len(), c.attempts, c.behind)
				}
			})
		})
	}
}

func TestALossIsMadeUpForHoweverLongThatTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &flaky{failures: map[string]int{"a1": 1000, "a2 again": 100, "b-deleted": 1000}}
		f.makeUp = func(e string) (string, bool) { return e + " again", e != "b-deleted" }
		d := f.start(t.Context())
		for _, e := range []string{"a1", "a2", "b-deleted"} {
			d.Deliver(e)
		}
		pass(2 * time.Hour)
		if want := []string{"a2", "a2 again"}; !slices.Equal(f.handled, want) || d.backlogs.Len() != 0 {
			t.Errorf("handled %v with %d keys held, want %v and none", f.handled, d.backlogs.Len(), want)
		}
	})
}

func TestNothingIsDeliveredAfterTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		f := &flaky{failures: map[string]int{"a": 1}}
		d := f.start(ctx)
		d.Deliver("a")
		cancel()
		d.Deliver("b")
		pass(time.Hour)
		if len(f.handled) != 0 || d.backlogs.Len() != 0 {
			t.Errorf("handled %v with %d keys held", f.handled, d.backlogs.Len())
		}
	})
}
