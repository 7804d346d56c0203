package schedule

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testapi"
)

// stage is one widget, and controllers that watch it, each with a queue and a worker.
type stage struct {
	mu     sync.Mutex
	world  world
	actors []*actor
	random *rand.Rand
	tasks  sync.WaitGroup
	over   chan struct{}
}

type settings = map[string]string

type actor struct {
	scheduler *Scheduler[string]

	// The stage's mu guards these.
	runs     []time.Time
	warnings int
	delayed  int
}

func onStage(t *testing.T, test func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{random: rand.New(rand.NewPCG(1, 2)), over: make(chan struct{})}
		s.world.widget = &testapi.Widget{
			ObjectMeta: metav1.ObjectMeta{Name: "w", UID: "uid", ResourceVersion: "1"}, Spec: testapi.WidgetSpec{Settings: settings{}},
		}
		defer func() {
			close(s.over)
			for _, a := range s.actors {
				a.scheduler.Queue().ShutDown()
			}
			s.tasks.Wait()
			for _, a := range s.actors {
				a.scheduler.Close()
			}
		}()
		test(t, s)
	})
}

func (s *stage) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// sleep takes up to a fifth longer than d.
func (s *stage) sleep(d time.Duration) {
	s.locked(func() { d += time.Duration(s.random.Int64N(int64(d/5) + 1)) })
	time.Sleep(d)
}

func (s *stage) read() (now settings) {
	s.locked(func() { now = maps.Clone(s.world.widget.Spec.Settings) })
	return now
}

func (s *stage) write(changes settings) (write hooks.Write) {
	var e change.Event
	var actors []*actor
	s.locked(func() {
		write, e = s.world.edit(func(w *testapi.Widget) { maps.Copy(w.Spec.Settings, changes) })
		actors = s.actors
	})
	for _, a := range actors {
		a.scheduler.Add("key", Cause{Change: e}, keyqueue.AddOpts{})
	}
	return write
}

// controller starts one whose runs that write take about that long.
func (s *stage) controller(takes time.Duration, damped bool, decide func(settings) (changes settings)) *actor {
	a := &actor{}
	a.scheduler = newScheduler(damped, func(_ string, _ Cause, d Decision) {
		s.locked(func() {
			if d.Delay > 0 {
				a.delayed++
			}
			if d.Loop != nil && !d.Loop.Suspected {
				a.warnings++
			}
		})
	})
	s.locked(func() { s.actors = append(slices.Clip(s.actors), a) })
	a.scheduler.Queue().Add("key")
	s.tasks.Go(func() {
		for run, ok := a.scheduler.Next(); ok; run, ok = a.scheduler.Next() {
			var writes []hooks.Write
			s.locked(func() { a.runs = append(a.runs, run.Began) })
			if changes := decide(s.read()); changes != nil {
				s.sleep(takes)
				writes = []hooks.Write{s.write(changes)}
			}
			a.scheduler.Finish(&run, End{Ended: time.Now(), Writes: writes})
		}
	})
	return a
}

// writer sets a field to the time, whatever others do.
func (s *stage) writer(field string, period time.Duration) {
	s.tasks.Go(func() {
		for {
			select {
			case <-s.over:
				return
			default:
				s.write(settings{field: timestamp()})
				s.sleep(period)
			}
		}
	})
}

func timestamp() string { return strconv.FormatInt(time.Now().UnixNano(), 10) }

func stamps(field string) func(settings) settings {
	return func(settings) settings { return settings{field: timestamp()} }
}

func copies(from, to, suffix string) func(settings) settings {
	return func(now settings) settings {
		if want := now[from] + suffix; now[to] != want {
			return settings{to: want}
		}
		return nil
	}
}

// follows keeps a field one above another.
func follows(from, to string) func(settings) settings {
	return func(now settings) settings {
		n, _ := strconv.Atoi(now[from])
		return copies("", to, strconv.Itoa(n+1))(now)
	}
}

func TestEndlessLoopIsDownToARunEveryFewSecondsWithinAMinute(t *testing.T) {
	loops := map[string]func(s *stage, ours, theirs time.Duration){
		"alone": func(s *stage, ours, _ time.Duration) { s.controller(ours, true, stamps("a")) },
		"two that stamp": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, stamps("a"))
			s.controller(theirs, true, stamps("b"))
		},
		"three that stamp": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, stamps("a"))
			s.controller(theirs, true, stamps("b"))
			s.controller(theirs, true, stamps("c"))
		},
		"five that stamp, and begin at different times": func(s *stage, ours, theirs time.Duration) {
			for i, takes := range []time.Duration{ours, theirs, ours, theirs, theirs} {
				s.controller(takes, true, stamps(strconv.Itoa(i)))
				time.Sleep(time.Second)
			}
		},
		"two that stamp, and an undamped one that answers": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, stamps("a"))
			s.controller(theirs, true, stamps("b"))
			s.controller(theirs, false, copies("b", "c", ""))
		},
		"two that answer each other": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, follows("b", "a"))
			s.controller(theirs, true, follows("a", "b"))
		},
		"one that stamps, and an undamped one that answers": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, stamps("a"))
			s.controller(theirs, false, copies("a", "b", ""))
		},
		"a fight with an undamped one": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, copies("", "a", "red"))
			s.controller(theirs, false, copies("", "a", "blue"))
		},
		"a fight, and a user's edits": func(s *stage, ours, theirs time.Duration) {
			s.controller(ours, true, copies("", "a", "red"))
			s.controller(theirs, true, copies("", "a", "blue"))
			s.writer("user", 7*time.Second)
		},
	}
	const ms = time.Millisecond
	speeds := [][2]time.Duration{{10 * ms, 15 * ms}, {2 * ms, 2 * ms}, {15 * ms, 15 * ms}, {2 * ms, 25 * ms}, {25 * ms, 2 * ms}}
	if testing.Short() {
		speeds = speeds[:1]
	}
	for name, begin := range loops {
		for _, takes := range speeds {
			t.Run(fmt.Sprint(name, takes), func(t *testing.T) {
				t.Parallel()
				onStage(t, func(t *testing.T, s *stage) {
					from := time.Now().Add(time.Minute)
					begin(s, takes[0], takes[1])
					time.Sleep(time.Until(from.Add(10 * time.Minute)))
					s.locked(func() {
						warnings := 0
						for i, a := range s.actors {
							early, _ := slices.BinarySearchFunc(a.runs, from, time.Time.Compare)
							// A step may bring a run that only looks, and one for each rival's step.
							if runs := len(a.runs) - early; runs < 100 || runs > 600 || a.warnings > 1 {
								t.Errorf("controller %d ran %d times in the next ten minutes, with %d warnings", i, runs, a.warnings)
							}
							warnings += a.warnings
						}
						if warnings == 0 {
							t.Error("nobody warned")
						}
					})
				})
			})
		}
	}
}

func TestSlowLoopIsSlowedAfterItsFreeSteps(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		a := s.controller(time.Second, true, stamps("a"))
		time.Sleep(time.Hour)
		s.locked(func() {
			if most := FreeSteps + int(time.Hour/loopDelay); len(a.runs) > most || a.warnings != 1 {
				t.Errorf("%d runs and %d warnings", len(a.runs), a.warnings)
			}
		})
	})
}

func TestSlowLoopOfThreeIsSlowedToo(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for i, takes := range []time.Duration{100, 150, 300} {
			s.controller(takes*time.Millisecond, true, stamps(strconv.Itoa(i)))
		}
		time.Sleep(30 * time.Minute)
		from := time.Now()
		time.Sleep(time.Minute)
		s.locked(func() {
			for i, a := range s.actors {
				if early, _ := slices.BinarySearchFunc(a.runs, from, time.Time.Compare); len(a.runs)-early > 60 || a.warnings != 1 {
					t.Errorf("controller %d ran %d times in a minute, with %d warnings", i, len(a.runs)-early, a.warnings)
				}
			}
		})
	})
}

func TestKeyThatAnswersABusyWriterIsOnlyCheckedBriefly(t *testing.T) {
	const ms = time.Millisecond
	for _, period := range []time.Duration{ms, 10 * ms, 12 * ms, 100 * ms, 700 * ms, 1500 * ms, 3000 * ms, 7000 * ms} {
		t.Run(period.String(), func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				const takes = 10 * ms
				a := s.controller(takes, true, copies("sent", "seen", ""))
				s.writer("sent", period)
				time.Sleep(3000 * max(period, takes))
				s.locked(func() {
					var longest time.Duration
					for i := range a.runs[1:] {
						longest = max(longest, a.runs[i+1].Sub(a.runs[i]))
					}
					if limit := min(10*period+4*takes, answerTime+2*period); longest > limit || a.warnings > 0 || a.delayed > 100 {
						t.Errorf("it stood still for up to %s, with %d warnings and %d delayed events", longest, a.warnings, a.delayed)
					}
				})
			})
		})
	}
}

func TestWriterThatSlowsDownOrIsIrregularIsNoLoop(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pauses := map[string]func(edit int) time.Duration{
		"random": func(int) time.Duration { return time.Duration(random.ExpFloat64() * float64(200*time.Millisecond)) },
	}
	for _, burst := range []int{FreeSteps - 20, FreeSteps - 1, FreeSteps, FreeSteps + 1, FreeSteps + 3} {
		pauses[fmt.Sprint("a burst of ", burst)] = func(edit int) time.Duration {
			if edit < burst {
				return 10 * time.Millisecond
			}
			return 900 * time.Millisecond
		}
	}
	for name, pause := range pauses {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				a := s.controller(time.Millisecond, true, copies("sent", "seen", ""))
				for edit := range 3000 {
					s.write(settings{"sent": timestamp()})
					time.Sleep(pause(edit))
				}
				s.locked(func() {
					if a.warnings > 0 || a.delayed > 50 {
						t.Errorf("%d warnings and %d delayed events", a.warnings, a.delayed)
					}
				})
			})
		})
	}
}

func TestWorkThatBeginsAloneAndIsThenKeptBusyIsNoLoop(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		a := s.controller(10*time.Millisecond, true, func(now settings) settings {
			if len(now["phase"]) < 10 {
				return settings{"phase": now["phase"] + "+"}
			}
			return copies("sent", "seen", "")(now)
		})
		time.Sleep(80 * time.Millisecond)
		s.writer("sent", 5*time.Millisecond)
		time.Sleep(30 * time.Second)
		s.locked(func() {
			if len(a.runs) < 2500 || a.warnings > 0 {
				t.Errorf("%d runs and %d warnings", len(a.runs), a.warnings)
			}
		})
	})
}

func TestEachPieceOfWorkHasItsOwnFreeSteps(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		a := s.controller(time.Millisecond, true, func(now settings) settings {
			if left, _ := strconv.Atoi(now["left"]); left > 0 {
				return settings{"left": strconv.Itoa(left - 1)}
			}
			return nil
		})
		for range 3 {
			s.write(settings{"left": "1000"})
			time.Sleep(1300 * time.Millisecond)
			if left := s.read()["left"]; left != "0" {
				t.Fatalf("%s steps are left", left)
			}
		}
		s.locked(func() {
			if a.delayed > 0 {
				t.Errorf("%d events were delayed", a.delayed)
			}
		})
	})
}
