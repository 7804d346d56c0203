package schedule

import (
	"maps"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/vane/vane/internal/cache/change"
)

type someObject struct{ change.Object }

// stateOf counts keys as Scheduler.State does.
func stateOf(x *causeIndex, keys ...*keyState) (state State) {
	for _, k := range keys {
		x.count(k, &state)
	}
	return state
}

// begin returns the start of a run, which ends at once.
func begin(r *rules, k *keyState, now time.Time) *Start {
	start := &Start{Began: now}
	r.begin(k, start)
	k.phase = waiting
	return start
}

func TestARunAccountsForEveryEventInBoundedSpace(t *testing.T) {
	sources := []*Source{{Name: "For"}, {Name: "Owns"}}
	triggers := []Trigger{Created, Updated, Deleted, Echo, Requested}
	rapid.Check(t, func(t *rapid.T) {
		now := time.Now()
		r, keys := &rules{causeIndex: newCauseIndex(now)}, []*keyState{{}, {}, {}}
		noted, first := map[int]map[origin]int{}, map[int]time.Time{}
		for range rapid.IntRange(1, 300).Draw(t, "steps") {
			now = now.Add(time.Second)
			key := rapid.IntRange(0, 2).Draw(t, "key")
			if noted[key] == nil || rapid.IntRange(0, 40).Draw(t, "step") != 20 {
				c := Cause{Trigger: rapid.SampledFrom(triggers).Draw(t, "trigger"), Source: rapid.SampledFrom(sources).Draw(t, "source"), At: now}
				if c.Trigger != Requested && rapid.IntRange(0, 9).Draw(t, "standby") != 5 {
					c.Change.New = someObject{}
				}
				if noted[key] == nil {
					noted[key], first[key] = map[origin]int{}, now
				}
				noted[key][origin{c.Source, c.Trigger}]++
				r.note(keys[key], &c, true)
				continue
			}
			start, got := begin(r, keys[key], now), map[origin]int{}
			for _, c := range start.Causes {
				got[origin{c.Source, c.Trigger}] += 1 + c.Others
			}
			if !maps.Equal(got, noted[key]) || start.Wait() != now.Sub(first[key]) || len(start.Causes) > maxDetailed+len(triggers)*len(sources) {
				t.Fatalf("%d causes add up to %v after %s, want %v after %s", len(start.Causes), got, start.Wait(), noted[key], now.Sub(first[key]))
			}
			delete(noted, key)
		}
		if state := stateOf(&r.causeIndex, keys...); state != (State{Woken: len(noted)}) {
			t.Fatalf("the state is %+v with %d keys pending", state, len(noted))
		}
	})
}

func TestATimerIsACauseOnlyOnceItIsDue(t *testing.T) {
	now := time.Now()
	r, due := &rules{causeIndex: newCauseIndex(now)}, now.Add(time.Hour)
	var overtaken, punctual keyState
	r.note(&overtaken, &Cause{Trigger: Timer, At: due}, true)
	r.note(&punctual, &Cause{Trigger: Timer, At: due}, true)
	r.note(&punctual, &Cause{Trigger: Timer, Source: &Source{}, At: due.Add(time.Hour)}, true)
	r.note(&overtaken, &Cause{Trigger: Requested, At: now}, true)
	if state := stateOf(&r.causeIndex, &overtaken, &punctual); state.Timers != 2 || state.Woken != 1 || !state.NextTimer.Equal(due) {
		t.Errorf("the state is %+v", state)
	}
	if s := begin(r, &overtaken, now); !s.earlyTimer.Equal(due) || len(s.Causes) != 1 || s.Causes[0].Trigger != Requested {
		t.Errorf("before its time: %v", s.Causes)
	}
	if s := begin(r, &punctual, due.Add(time.Second)); len(s.Causes) != 1 || s.Causes[0].Trigger != Timer || s.Wait() != time.Second {
		t.Errorf("after its time: %v, waited %s", s.Causes, s.Wait())
	}
	if s := begin(r, &punctual, due); s.Causes[0].Trigger != Unknown {
		t.Errorf("a second run got %v", s.Causes)
	}
}

func TestAnEchoThatWaitsForARetryWakesNothing(t *testing.T) {
	x, k := newCauseIndex(time.Now()), &keyState{}
	x.note(k, &Cause{Trigger: Retry, At: time.Now()}, true)
	x.note(k, &Cause{Trigger: Echo, At: time.Now(), Change: change.Event{New: someObject{}}}, true)
	if state := stateOf(&x, k); state != (State{Retries: 1}) {
		t.Errorf("the state is %+v", state)
	}
}

func TestListsAndResyncsMergeWithOtherCauses(t *testing.T) {
	now := time.Now()
	r, k := &rules{causeIndex: newCauseIndex(now)}, &keyState{}
	const sources = maxOrigins + 2
	for i := range sources {
		listed := Cause{Trigger: InitialList, Source: &Source{}, At: now, Change: change.Event{New: someObject{}, InitialList: true}}
		r.note(k, &listed, true)
		r.note(k, &listed, true)
		if i < 20 && k.details != nil {
			t.Fatalf("the lists of %d sources take more than bits", i+1)
		}
	}
	r.note(k, &Cause{Trigger: Updated, At: now.Add(time.Second), Change: change.Event{Old: someObject{}, New: someObject{}}}, true)
	if state := stateOf(&r.causeIndex, k); state != (State{Woken: 1}) {
		t.Errorf("the state is %+v", state)
	}
	s := begin(r, k, now.Add(time.Minute))
	if len(s.Causes) != sources+1 || s.Causes[0].Trigger != InitialList || s.Causes[sources].Trigger != Updated || s.Wait() != time.Minute {
		t.Errorf("got %d causes after %s", len(s.Causes), s.Wait())
	}
	if k.hasCause() {
		t.Error("a cause is left")
	}
}
