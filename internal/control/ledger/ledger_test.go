package ledger

import (
	"maps"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
)

type someObject struct{ change.Object }

func TestARunAccountsForEveryEventInBoundedSpace(t *testing.T) {
	watches := []*schedule.Source{{Name: "For"}, {Name: "Owns"}}
	triggers := []schedule.Trigger{schedule.Created, schedule.Updated, schedule.Deleted, schedule.Echo, schedule.Requested}
	rapid.Check(t, func(t *rapid.T) {
		l, now := New[int](), time.Now()
		noted, first := map[int]map[sort]int{}, map[int]time.Time{}
		for range rapid.IntRange(1, 300).Draw(t, "steps") {
			now = now.Add(time.Second)
			key := rapid.IntRange(0, 2).Draw(t, "key")
			if noted[key] == nil || rapid.IntRange(0, 40).Draw(t, "step") != 20 {
				c := schedule.Cause{Trigger: rapid.SampledFrom(triggers).Draw(t, "trigger"), Source: rapid.SampledFrom(watches).Draw(t, "watch"), At: now}
				if c.Trigger != schedule.Requested {
					c.Change.New = someObject{}
				}
				if noted[key] == nil {
					noted[key], first[key] = map[sort]int{}, now
				}
				noted[key][sort{c.Trigger, c.Source}]++
				l.Note(key, c)
				continue
			}
			causes, wait, _ := l.Take(key, now)
			l.Done()
			got := map[sort]int{}
			for _, c := range causes {
				got[sort{c.Trigger, c.Source}] += 1 + c.Others
			}
			if !maps.Equal(got, noted[key]) || wait != now.Sub(first[key]) || len(causes) > maxDetailed+len(triggers)*len(watches) {
				t.Fatalf("%d causes add up to %v after %s, want %v after %s", len(causes), got, wait, noted[key], now.Sub(first[key]))
			}
			delete(noted, key)
		}
		if state := l.State(); state != (schedule.State{Woken: len(noted)}) {
			t.Fatalf("the state is %+v with %d keys pending", state, len(noted))
		}
	})
}

func TestATimerIsACauseOnlyOnceItIsDue(t *testing.T) {
	l, now := New[string](), time.Now()
	due := now.Add(time.Hour)
	for _, key := range []string{"overtaken", "due"} {
		l.Note(key, schedule.Cause{Trigger: schedule.Timer, At: due})
	}
	l.Note("overtaken", schedule.Cause{Trigger: schedule.Requested, At: now})
	if state := l.State(); state.Timers != 2 || state.Woken != 1 || !state.NextTimer.Equal(due) {
		t.Errorf("the state is %+v", state)
	}
	if causes, _, timer := l.Take("overtaken", now); !timer.Equal(due) || len(causes) != 1 || causes[0].Trigger != schedule.Requested {
		t.Errorf("before its time: %v", causes)
	}
	if causes, wait, _ := l.Take("due", due.Add(time.Second)); len(causes) != 1 || causes[0].Trigger != schedule.Timer || wait != time.Second {
		t.Errorf("after its time: %v, waited %s", causes, wait)
	}
	if causes, _, _ := l.Take("due", due); causes[0].Trigger != schedule.Unknown {
		t.Errorf("a second run got %v", causes)
	}
}

func TestAnEchoThatWaitsForARetryWakesNothing(t *testing.T) {
	l := New[string]()
	l.Note("key", schedule.Cause{Trigger: schedule.Retry, At: time.Now()})
	l.Note("key", schedule.Cause{Trigger: schedule.Echo, At: time.Now(), Change: change.Event{New: someObject{}}})
	if state := l.State(); state != (schedule.State{Retries: 1}) {
		t.Errorf("the state is %+v", state)
	}
}

func TestListsAndResyncsMergeWithOtherCauses(t *testing.T) {
	l, now := New[string](), time.Now()
	const watches = maxListedSorts + 2
	for range watches {
		listed := schedule.Cause{Trigger: schedule.InitialList, Source: &schedule.Source{}, At: now, Change: change.Event{New: someObject{}, InitialList: true}}
		l.Note("key", listed)
		l.Note("key", listed)
	}
	l.Note("key", schedule.Cause{Trigger: schedule.Updated, At: now.Add(time.Second), Change: change.Event{Old: someObject{}, New: someObject{}}})
	if state := l.State(); state != (schedule.State{Woken: 1}) {
		t.Errorf("the state is %+v", state)
	}
	causes, wait, _ := l.Take("key", now.Add(time.Minute))
	if len(causes) != watches+1 || causes[0].Trigger != schedule.InitialList || causes[watches].Trigger != schedule.Updated || wait != time.Minute {
		t.Errorf("got %d causes after %s", len(causes), wait)
	}
	if state := l.State(); state != (schedule.State{Running: 1}) {
		t.Errorf("the state is %+v", state)
	}
}
