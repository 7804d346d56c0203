package priorityqueue_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/pkg/controller/priorityqueue"
	"github.com/vane/vane/pkg/queue"
)

// expectTurns handles the keys that Len counts.
func expectTurns[T comparable](t *testing.T, q priorityqueue.PriorityQueue[T], want ...T) {
	t.Helper()
	var turns []T
	for q.Len() > 0 {
		key, _ := q.Get()
		q.Done(key)
		turns = append(turns, key)
	}
	if !slices.Equal(turns, want) {
		t.Errorf("turns went to %v, want %v", turns, want)
	}
}

func TestKeyAddedWhileItRunsWaitsInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := priorityqueue.New[string]("line")
		defer q.ShutDown()
		q.Add("busy")
		q.Get()
		q.Add("busy")
		q.AddWithOpts(priorityqueue.AddOpts{}, "passes", "last")
		if q.Len() != 3 {
			t.Errorf("Len is %d, want 3", q.Len())
		}
		metrictest.Expect(t, 3, "workqueue_depth", "name=line")
		metrictest.Expect(t, 4, "workqueue_adds_total", "name=line")
		if key, _ := q.Get(); key != "passes" {
			t.Errorf("a second worker got %q", key)
		}
		q.Done("busy")
		expectTurns(t, q, "busy", "last")
	})
}

func TestKeysDueAtOneInstantKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := priorityqueue.New[int]("")
		q.AddWithOpts(priorityqueue.AddOpts{After: time.Minute}, 5, 3, 8, 1, 9, 2)
		time.Sleep(time.Hour)
		expectTurns(t, q, 5, 3, 8, 1, 9, 2)
	})
}

func TestNoKeyPassesAHigherPriority(t *testing.T) {
	for _, lower := range []int{-1, queue.LowPriority} {
		q := priorityqueue.New[int]("")
		q.AddWithOpts(priorityqueue.AddOpts{Priority: &lower}, lower)
		var want []int
		for key := range 25 {
			q.Add(key)
			want = append(want, key)
		}
		expectTurns(t, q, append(want, lower)...)
	}
}

func TestDelayThatHasPassedIsShorterThanAnyBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := priorityqueue.New[string]("")
		q.AddWithOpts(priorityqueue.AddOpts{After: -time.Second, RateLimited: true}, "overdue")
		expectTurns(t, q, "overdue")
	})
}

func TestShuttingDownEndsTheWorkAtOnce(t *testing.T) {
	for _, shutDown := range []func(priorityqueue.PriorityQueue[string]){
		priorityqueue.PriorityQueue[string].ShutDown, priorityqueue.PriorityQueue[string].ShutDownWithDrain,
	} {
		synctest.Test(t, func(t *testing.T) {
			q := priorityqueue.New[string]("")
			q.AddWithOpts(priorityqueue.AddOpts{}, "never done", "left")
			q.Get()
			shutDown(q)
			if key, shutdown := q.Get(); !shutdown {
				t.Errorf("got %q from a queue that is shut down", key)
			}
		})
	}
}
