package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/queuemetrics"
	"github.com/vane/vane/internal/testing/testapi"
)

// world is one widget, and the scheduler of one key that it wakes.
type world struct {
	scheduler  *Scheduler[string]
	current    Task[string]
	widget     *testapi.Widget
	adds       []time.Duration
	loops      []Loop
	suspicions int
	decodes    atomic.Int64
	onDecode   func()
}

func newScheduler[K comparable](damp bool, onCause func(K, Cause, Decision)) *Scheduler[K] {
	return New(Options[K]{Queue: keyqueue.Options[K]{Meter: queuemetrics.New("")}, DampLoops: damp, OnCause: onCause})
}

// known counts the keys that have an entry.
func known[K comparable](s *Scheduler[K]) (n int) {
	s.own.Each(func(*keyqueue.Entry[K, keyState]) { n++ })
	return n
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{widget: &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Name: "w", UID: "uid", ResourceVersion: "1"}}}
		w.scheduler = newScheduler(true, func(_ string, _ Cause, d Decision) {
			if !d.LeftToRetry {
				w.adds = append(w.adds, d.Delay)
			}
			if d.Loop != nil && d.Loop.Suspected {
				w.suspicions++
			} else if d.Loop != nil {
				w.loops = append(w.loops, *d.Loop)
			}
		})
		// This deadlocks if an object is decoded under the scheduler's lock.
		w.onDecode = func() { w.scheduler.State() }
		defer w.scheduler.Close()
		test(t, w)
	})
}

type snapshot struct {
	widget *testapi.Widget
	world  *world
}

func (s snapshot) Key() types.NamespacedName { return types.NamespacedName{Name: s.widget.Name} }
func (s snapshot) UID() types.UID            { return s.widget.UID }
func (s snapshot) ResourceVersion() string   { return s.widget.ResourceVersion }
func (s snapshot) Metadata() runtime.Object  { return &testapi.Widget{ObjectMeta: s.widget.ObjectMeta} }

func (s snapshot) Whole() (runtime.Object, error) {
	s.world.decodes.Add(1)
	if s.world.onDecode != nil {
		s.world.onDecode()
	}
	// Loops compare many thousands of versions, which is far quicker in this form.
	settings := map[string]any{}
	for name, value := range s.widget.Spec.Settings {
		settings[name] = value
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"generation": s.widget.Generation},
		"spec":     map[string]any{"color": s.widget.Spec.Color, "settings": settings},
		"status":   map[string]any{"message": s.widget.Status.Message},
	}}, nil
}

// edit changes the widget, and returns the conditional write and the event of that.
func (w *world) edit(mutate func(*testapi.Widget)) (hooks.Write, change.Event) {
	before := w.widget
	w.widget = before.DeepCopy()
	n, _ := strconv.Atoi(before.ResourceVersion)
	w.widget.ResourceVersion = strconv.Itoa(n + 1)
	mutate(w.widget)
	write := hooks.Write{Verb: hooks.Update, Outcome: change.Updated, Key: types.NamespacedName{Name: before.Name}, UID: before.UID, SentVersion: before.ResourceVersion, Version: w.widget.ResourceVersion}
	return write, change.Event{Old: snapshot{before, w}, New: snapshot{w.widget, w}}
}

func stamp(w *testapi.Widget) { w.Status.Message = "at " + w.ResourceVersion }

func recolor(w *testapi.Widget) {
	w.Spec.Color = "color " + w.ResourceVersion
	w.Generation++
}

func (w *world) run(fails bool, writes ...hooks.Write) {
	w.begin()
	w.end(fails, writes...)
}

func (w *world) begin() {
	w.scheduler.Queue().Add("key")
	w.current, _ = w.scheduler.Next()
}

func (w *world) end(fails bool, writes ...hooks.Write) {
	w.scheduler.Finish(&w.current, End{Ended: time.Now(), Writes: writes, BackingOff: fails})
}

// absorbed stands for an event that added no key.
const absorbed = time.Duration(-1)

// deliver returns the delay with which e added the key.
func (w *world) deliver(e change.Event) time.Duration {
	w.adds = nil
	w.scheduler.Add("key", Cause{Change: e}, keyqueue.AddOpts{})
	if len(w.adds) == 0 {
		return absorbed
	}
	return w.adds[0]
}

// spin runs the key once with one write, and returns the delay of its echo.
func (w *world) spin(mutate func(*testapi.Widget)) time.Duration {
	write, echo := w.edit(mutate)
	w.run(false, write)
	return w.deliver(echo)
}

func TestOnlyAProvenEchoIsLeftToTheRetry(t *testing.T) {
	patched := func(body string, mutate func(*testapi.Widget)) func(*world) ([]hooks.Write, change.Event) {
		return func(w *world) ([]hooks.Write, change.Event) {
			write, e := w.edit(mutate)
			write.Verb, write.Subresource, write.SentVersion = hooks.Patch, "status", ""
			write.PatchType, write.PatchBody = types.MergePatchType, []byte(body)
			return []hooks.Write{write}, e
		}
	}
	twoEdits := func(firstIsOurs bool) func(*world) ([]hooks.Write, change.Event) {
		return func(w *world) ([]hooks.Write, change.Event) {
			first, e1 := w.edit(recolor)
			second, e2 := w.edit(stamp)
			if !firstIsOurs {
				first.Err = errors.New("timeout")
			}
			return []hooks.Write{first, second}, change.Event{Old: e1.Old, New: e2.New}
		}
	}
	deleted := func(since *metav1.Time) func(*world) ([]hooks.Write, change.Event) {
		return func(w *world) ([]hooks.Write, change.Event) {
			w.widget.DeletionTimestamp = since
			return []hooks.Write{{Verb: hooks.Delete, Outcome: change.Removed, UID: "uid"}}, change.Event{Old: snapshot{w.widget, w}}
		}
	}
	for name, c := range map[string]struct {
		act  func(*world) ([]hooks.Write, change.Event)
		echo bool
	}{
		"conditional update": {func(w *world) ([]hooks.Write, change.Event) {
			write, e := w.edit(stamp)
			return []hooks.Write{write}, e
		}, true},
		"update that changed nothing": {func(w *world) ([]hooks.Write, change.Event) {
			write, e := w.edit(recolor)
			write.SentVersion, write.Outcome = write.Version, change.Unchanged
			return []hooks.Write{write}, e
		}, false},
		"create": {func(w *world) ([]hooks.Write, change.Event) {
			return []hooks.Write{{Verb: hooks.Create, Outcome: change.Created, UID: "uid", Version: "1"}}, change.Event{New: snapshot{w.widget, w}}
		}, true},
		"delete":                         {deleted(nil), true},
		"delete that another completed":  {deleted(new(metav1.Now())), false},
		"patch":                          {patched(`{"status":{"message":"at 2"}}`, stamp), true},
		"patch that returned an edit":    {patched(`{"status":{"message":""}}`, recolor), false},
		"status patch that names spec":   {patched(`{"spec":{"color":"color 2"}}`, recolor), false},
		"patch that explains only part":  {patched(`{"status":{"message":"at 2"}}`, func(w *testapi.Widget) { stamp(w); recolor(w) }), false},
		"two of our writes in one event": {twoEdits(true), true},
		"ours and another in one event":  {twoEdits(false), false},
	} {
		for _, early := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, before the response: %t", name, early), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					writes, e := c.act(w)
					w.begin()
					if early {
						w.deliver(e)
					}
					w.end(true, writes...)
					if !early {
						w.deliver(e)
					}
					if c.echo && len(w.adds) > 0 || !c.echo && !slices.Equal(w.adds, []time.Duration{0}) {
						t.Errorf("the key was added with delays %v; echo: %t", w.adds, c.echo)
					}
				})
			})
		}
	}
}

func TestEchoOfAnEarlierRunIsStillKnown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		first, echo := w.edit(stamp)
		second, _ := w.edit(stamp)
		w.run(true, first)
		w.run(true, second)
		time.Sleep(time.Minute)
		if got := w.deliver(echo); got != absorbed {
			t.Errorf("the key was added after %s", got)
		}
	})
}

func TestKeyThatLoopsAloneIsSuspectedThenSlowedAndReportedOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for step := 1; step <= FreeSteps+10; step++ {
			delay := w.spin(stamp)
			if slowed := step > FreeSteps; slowed && delay != loopDelay || !slowed && delay != 0 {
				t.Fatalf("the echo of step %d waited %s", step, delay)
			}
			if suspected := w.suspicions > 0; suspected != (step >= suspectSteps) {
				t.Fatalf("suspected at step %d: %t", step, suspected)
			}
			time.Sleep(delay)
		}
		w.spin(stamp)
		if _, edit := w.edit(recolor); w.deliver(edit) != 0 {
			t.Error("someone else's edit had to wait")
		}
		if got := w.spin(stamp); got != loopDelay {
			t.Errorf("after that edit the loop's delay is %s", got)
		}
		write, lateEcho := w.edit(stamp)
		w.run(false, write)
		time.Sleep(10 * time.Second)
		w.deliver(lateEcho)
		if w.spin(stamp) != loopDelay {
			t.Error("a late echo has ended the loop")
		}
		if len(w.loops) != 1 || !slices.Equal(w.loops[0].Paths, []string{"status.message"}) || w.loops[0].Contested {
			t.Errorf("reported %+v", w.loops)
		}

		w.run(false) // it settles
		for range FreeSteps {
			if got := w.spin(stamp); got != 0 {
				t.Fatalf("a key that had settled was delayed by %s", got)
			}
		}
	})
}

func TestStatusReportsOnARewrittenSpecAreSlowedTooAndNotBlamed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var delay time.Duration
		for range FreeSteps + 1 {
			w.spin(recolor)
			_, answer := w.edit(stamp)
			delay = w.deliver(answer)
		}
		if delay != loopDelay || len(w.loops) != 1 || w.loops[0].Contested {
			t.Errorf("the answer's delay is %s, and reported are %+v", delay, w.loops)
		}
	})
}

func TestEditOfAnotherFieldPassesAFightAndDoesNotEndIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		round := func() time.Duration {
			w.spin(stamp)
			_, answer := w.edit(stamp)
			return w.deliver(answer)
		}
		for range FreeSteps + 10 {
			time.Sleep(round())
		}
		round()
		if _, edit := w.edit(recolor); w.deliver(edit) != 0 {
			t.Error("the edit had to wait")
		}
		if got := round(); got != loopDelay || len(w.loops) != 1 || !w.loops[0].Contested {
			t.Errorf("the next answer waited %s, and reported are %+v", got, w.loops)
		}
	})
}

func TestObjectsAreNotDecodedForAShortChain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for range unexaminedSteps {
			w.spin(stamp)
		}
		if w.decodes.Load() != 0 {
			t.Errorf("%d objects were decoded", w.decodes.Load())
		}
	})
}

func TestIdleKeyIsForgotten(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(true)
		if known(w.scheduler) != 0 {
			t.Error("a key that never wrote is remembered")
		}
		w.spin(stamp)
		w.run(false)
		time.Sleep(answerTime)
		synctest.Wait()
		if known(w.scheduler) != 0 {
			t.Error("a key is remembered after it has settled")
		}
	})
}
