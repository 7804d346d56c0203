package faulttest

import (
	"bytes"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/hooks"
)

const (
	// maxCleanWrites is the most that one step may lead to without a fault.
	maxCleanWrites = 1000
	// A step that reads one object this often in a row is waiting for the operator.
	pollingReads = 3
)

// journal is what a run remembers of its requests. The trial's mu guards it.
type journal struct {
	scope   scope
	written resourceSet
	// originals has what was there before each write beyond the run's namespace, in order.
	originals []original
	// made has the objects that steps have created.
	made map[ref]bool
	// primaries are the kinds that were given to a builder's For.
	primaries map[schema.GroupKind]bool
	// sightings numbers the versions in the order in which they were first seen.
	sightings map[version]int

	// These concern the current step.
	counts   map[action]int
	lastBody map[string][]byte // by method and path
	reads    map[ref]int       // of the step, since its last write
}

type original struct {
	ref
	object *unstructured.Unstructured // nil if there was none
}

type version struct {
	resource schema.GroupResource
	text     string
}

func newJournal() journal {
	return journal{
		scope: newScope(), written: resourceSet{}, made: map[ref]bool{}, primaries: map[schema.GroupKind]bool{}, sightings: map[version]int{},
	}
}

func (j *journal) beginStep() {
	j.counts, j.lastBody, j.reads = map[action]int{}, map[string][]byte{}, map[ref]int{}
}

// sight returns the number of a version.
func (j *journal) sight(v version) int {
	if _, ok := j.sightings[v]; !ok {
		j.sightings[v] = len(j.sightings)
	}
	return j.sightings[v]
}

// write is a request that may change the cluster, on its way through the transport.
type write struct {
	request
	target   string // its method and path
	asked    string // the name in the request, with the run's namespace replaced
	next     point  // what it will be if it changes something
	sighted  int    // how many versions had been seen when it was sent
	operator *instance
}

func (t *trial) beginWrite(r request, req *http.Request, op *instance) *write {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written[r.resource] = true // now, since its event may come before its response
	a := action{t.step, r.verb, r.resource, r.subresource}
	asked := r.replace(t.namespace, ownNamespace).name
	return &write{request: r, asked: asked, target: req.Method + req.URL.Path, next: point{a, t.counts[a] + 1}, sighted: len(t.sightings), operator: op}
}

// finishWrite records a write that has succeeded. It returns the write's point if that
// is the operator's and is news, and says whether it may have changed anything.
func (t *trial) finishWrite(w *write, code int, response []byte) (at point, changed bool) {
	done := hooks.Write{
		Verb: writeVerbs[w.verb], Subresource: w.subresource, Key: types.NamespacedName{Namespace: w.namespace, Name: w.name},
		Kind: schema.GroupVersionKind{Group: w.resource.Group, Version: w.version, Kind: t.server.kind(w.resource).name},
	}
	done.Finish(hooks.Response{Code: code, Body: response})
	generated := w.name == "" && w.verb == create
	if generated {
		w.name = done.Key.Name
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	switch done.Outcome {
	case change.NotStored, change.Unchanged:
	case change.Created, change.Updated, change.Terminating:
		changed = done.Version == "" || t.sight(version{w.resource, done.Version}) >= w.sighted
	case change.Unknown, change.Accepted, change.Removed, change.RemovedOrTerminating:
		changed = true
	}
	removed := done.Outcome == change.Removed || done.Outcome == change.Accepted && w.verb == remove
	// A repeated apply returns a new version if someone else has edited the object.
	last, sent := t.lastBody[w.target]
	repeated := sent && bytes.Equal(last, w.body) && code != http.StatusCreated && !removed
	t.lastBody[w.target] = w.body
	if w.operator == nil {
		t.noteStepWrite(w, code)
	}
	if !changed {
		return point{}, false
	}

	if w.namespace != t.namespace {
		if generated {
			t.originals = append(t.originals, original{ref: w.ref})
		}
		t.noteOutside(w.request)
	}
	t.activity.note()
	if w.operator == nil {
		t.timeline.add(byStep, "%s", t.describe(w.request))
	}
	if w.operator == nil || repeated {
		return point{}, true
	}
	t.timeline.add(byOperator, "%s", t.describe(w.request))
	at = w.next
	at.step = t.step
	t.counts[at.action]++
	at.nth = t.counts[at.action]
	record := t.steps[t.step]
	record.writes = append(record.writes, writeRecord{at, w.asked, w.conditional, t.describe(w.request)})
	t.limitWrites(len(record.writes))
	return at, true
}

// limitWrites ends a run in which the operator writes without end.
func (t *trial) limitWrites(count int) {
	limit := maxCleanWrites
	if t.reference != nil {
		limit = 100 + 10*len(t.reference.runs[0].steps[t.step].writes)
	}
	if count > limit/2 {
		t.releaseLocked()
	}
	if count > limit {
		t.abort(fmt.Errorf("it never settles: it has made more than %d writes, and the timeline shows the last", limit))
	}
}

func (t *trial) noteOutside(r request) {
	for _, o := range t.originals {
		if o.ref == r.ref || r.verb == removeAll && o.resource == r.resource && o.namespace == r.namespace {
			t.scope.outside[o.replace(t.namespace, ownNamespace)] = true
		}
	}
}

// reachedOutside reports whether the run has changed something that others could see.
func (t *trial) reachedOutside() bool {
	for r := range t.scope.outside {
		if !t.owns(r.replace(ownNamespace, t.namespace)) {
			return true
		}
	}
	return false
}

// owns reports whether an object is the run's namespace, or in it.
func (t *trial) owns(r ref) bool {
	return r.namespace == t.namespace || r == ref{resource: namespaces, name: t.namespace}
}

func (t *trial) noteStepWrite(w *write, code int) {
	record := t.steps[t.step]
	if code == http.StatusCreated && w.subresource == "" {
		t.made[w.ref], record.created[w.ref] = true, true
	}
	if w.verb == remove {
		record.deleted[w.ref] = true
		kind := schema.GroupKind{Group: w.resource.Group, Kind: t.server.kind(w.resource).name}
		record.retires = record.retires || len(t.primaries) == 0 || t.primaries[kind]
	}
	record.dependent = record.dependent || !t.made[w.ref]
	clear(t.reads)
}

// noteStepUse records a read of a step's, or a write that has failed.
func (t *trial) noteStepUse(r request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	record := t.steps[t.step]
	t.reads[r.ref]++
	waits := t.reads[r.ref] >= pollingReads || r.verb == watch
	if record.dependent = record.dependent || waits || !t.made[r.ref]; waits {
		t.releaseLocked()
	}
}

func (t *trial) describe(r request) string {
	return r.describe(t.server.kind(r.resource).name, t.namespace)
}
