package main

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/pkg/client"
)

// journal rebuilds one kind from its events, and fails the run on an event that doesn't
// follow from the earlier ones.
type journal struct {
	kind string
	fail func(error)

	mu     sync.Mutex
	heard  map[objectID]state
	events int
}

// state is the zero value for an absent object.
type state struct {
	uid     types.UID
	version uint64
}

func stateOf(obj client.Object) state { return state{obj.GetUID(), versionOf(obj)} }

func newJournal(kind string, fail func(error)) *journal {
	return &journal{kind: kind, fail: fail, heard: map[objectID]state{}}
}

func (j *journal) OnAdd(obj any, _ bool) { j.step(state{}, obj.(client.Object)) }

func (j *journal) OnUpdate(old, obj any) { j.step(stateOf(old.(client.Object)), obj.(client.Object)) }

func (j *journal) step(from state, obj client.Object) {
	j.mu.Lock()
	defer j.mu.Unlock()
	id, to := idOf(obj), stateOf(obj)
	if last := j.heard[id]; last != from || to.version <= from.version || from.uid != "" && to.uid != from.uid {
		j.fail(fmt.Errorf("an event took %s from %v to %v, but the one before had left it at %v", id, from, to, last))
	}
	j.heard[id] = to
	j.events++
}

func (j *journal) OnDelete(obj any) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	// An object that only the operator's own write had shown gets a delete and no create.
	if gone := obj.(client.Object); j.heard[idOf(gone)].uid == gone.GetUID() {
		delete(j.heard, idOf(gone))
	}
	j.events++
}

func (j *journal) count() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.events
}

func (j *journal) differences(truth *snapshot) (problems []string) {
	objects := truth.objects()
	j.mu.Lock()
	defer j.mu.Unlock()
	for id, obj := range objects {
		if id.kind == j.kind && j.heard[id] != stateOf(obj) {
			problems = append(problems, fmt.Sprintf("%s is at %v, but its events left it at %v", id, stateOf(obj), j.heard[id]))
		}
	}
	for id := range j.heard {
		if objects[id] == nil {
			problems = append(problems, fmt.Sprintf("%s is gone, but had no delete event", id))
		}
	}
	return problems
}
