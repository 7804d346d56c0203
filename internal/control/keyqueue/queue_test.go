package keyqueue

import (
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

type noMeter struct{}

func (noMeter) Added()                          {}
func (noMeter) Retried()                        {}
func (noMeter) Taken(time.Duration)             {}
func (noMeter) Finished(time.Duration)          {}
func (noMeter) Start(func(func(Gauges))) func() { return func() {} }

// model is the plain meaning of a queue: when each pending key is due, and who runs.
type model struct {
	due      map[int]time.Time
	priority map[int]int
	running  map[int]bool
}

func (m model) add(key, priority int, due time.Time) {
	if earlier, pending := m.due[key]; pending {
		priority = max(priority, m.priority[key])
		if earlier.Before(due) {
			due = earlier
		}
	}
	m.due[key], m.priority[key] = due, priority
}

func (m model) ready() map[int]int {
	ready := map[int]int{}
	for key, due := range m.due {
		if !m.running[key] && !due.After(time.Now()) {
			ready[key] = m.priority[key]
		}
	}
	return ready
}

type operation struct{ Kind, Key, Priority, Seconds int }

var operations = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) operation {
	return operation{
		Kind:     rapid.IntRange(0, 4).Draw(t, "kind"),
		Key:      rapid.IntRange(0, 6).Draw(t, "key"),
		Priority: rapid.SampledFrom([]int{0, LowPriority, 7, -3}).Draw(t, "priority"),
		Seconds:  rapid.IntRange(0, 3).Draw(t, "seconds"),
	}
}), 300, 300)

func TestQueueAgreesWithAPlainModel(t *testing.T) {
	for seed := range 200 {
		script := operations.Example(seed)
		synctest.Test(t, func(t *testing.T) { play(t, seed, script) })
	}
}

func play(t *testing.T, seed int, script []operation) {
	q := New[int, struct{}](Options[int]{Meter: noMeter{}})
	defer q.ShutDown()
	m := model{due: map[int]time.Time{}, priority: map[int]int{}, running: map[int]bool{}}
	sinceLower := fairTurn // turns since one went to less than the top priority
	for step, op := range script {
		delay := time.Duration(op.Seconds) * time.Second
		switch ready := m.ready(); {
		case op.Kind <= 1:
			q.AddWithOpts(AddOpts{After: delay, Priority: &op.Priority}, op.Key)
			m.add(op.Key, op.Priority, time.Now().Add(delay))
		case op.Kind == 2 && len(ready) > 0:
			key, priority, _ := q.GetWithPriority()
			if want, ok := ready[key]; !ok || priority != want {
				t.Fatalf("seed %d, step %d: got key %d at priority %d, but ready are %v", seed, step, key, priority, ready)
			}
			sinceLower++
			for _, other := range ready {
				if other > priority {
					if sinceLower < fairTurn {
						t.Fatalf("seed %d, step %d: key %d jumped ahead in %v", seed, step, key, ready)
					}
					sinceLower = 0
					break
				}
			}
			delete(m.due, key)
			m.running[key] = true
		case op.Kind == 3:
			q.Done(op.Key)
			delete(m.running, op.Key)
		default:
			time.Sleep(delay)
			synctest.Wait()
		}
		if got, want := q.Len(), len(m.ready()); got != want {
			t.Fatalf("seed %d, step %d: %d keys are ready, want %d", seed, step, got, want)
		}
		for e := range q.table.entries.all {
			if _, pending := m.due[e.Key]; !pending && !m.running[e.Key] {
				t.Fatalf("seed %d, step %d: idle key %d is still held", seed, step, e.Key)
			}
		}
	}
}
