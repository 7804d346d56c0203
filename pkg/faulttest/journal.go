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

// journal is what a run remembers of its requests. The run's mu guards it.
type journal struct {
	scope   scope
	written resourceSet
	// originals has what was there before each write beyond the run's namespace, in order.
	originals []original
	// made has the objects that steps have created.
	made map[ref]bool
	// primaries are the kinds that were given to a builder's For.
	primaries map[schema.GroupKind]bool
	// versions numbers the resource versions in the order in which they were first seen. A
	// write that returns one from before it was sent has changed nothing.
	versions map[version]int

	// These concern the current step.
	counts   map[action]int
	lastBody map[string][]byte // by endpoint
	reads    map[ref]int       // of the step, since its last write
	// calledWith has, by name, the outside state that a call has last left as it was.
	calledWith map[string]*map[string]string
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
		scope: newScope(), written: resourceSet{}, made: map[ref]bool{}, primaries: map[schema.GroupKind]bool{}, versions: map[version]int{},
	}
}

func (j *journal) beginStep() {
	j.counts, j.lastBody, j.reads = map[action]int{}, map[string][]byte{}, map[ref]int{}
	j.calledWith = map[string]*map[string]string{}
}

// noteVersion returns the number of a version, which it adds if it is new.
func (j *journal) noteVersion(v version) int {
	if _, ok := j.versions[v]; !ok {
		j.versions[v] = len(j.versions)
	}
	return j.versions[v]
}

// write is a request that may change the cluster, on its way through the transport.
type write struct {
	apiCall
	endpoint       string // its method and path
	target         string // the name in the request, with the run's namespace replaced
	next           point  // what it will be if it changes something
	versionsBefore int    // how many versions had been seen when it was sent
	operator       *instance
}

func (r *run) beginWrite(call apiCall, req *http.Request, op *instance) *write {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written[call.resource] = true // now, since its event may come before its response
	a := action{step: r.step, verb: call.verb, resource: call.resource, subresource: call.subresource}
	return &write{
		apiCall: call, endpoint: req.Method + req.URL.Path, target: call.replace(r.namespace, ownNamespace).name,
		next: point{a, r.counts[a] + 1}, versionsBefore: len(r.versions), operator: op,
	}
}

// finishWrite notes a write that has succeeded, and says whether it may have changed anything.
// It returns a point if the write is the operator's, and doesn't merely repeat its last one.
func (r *run) finishWrite(w *write, code int, response []byte) (at point, changed bool) {
	done := hooks.Write{
		Verb: writeVerbs[w.verb], Subresource: w.subresource, Key: types.NamespacedName{Namespace: w.namespace, Name: w.name},
		Kind: schema.GroupVersionKind{Group: w.resource.Group, Version: w.version, Kind: r.server.kind(w.resource).name},
	}
	done.Finish(hooks.Response{Code: code, Body: response})
	generated := w.name == "" && w.verb == create
	if generated {
		w.name = done.Key.Name
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch done.Outcome {
	case change.NotStored, change.Unchanged:
	case change.Created, change.Updated, change.Terminating:
		changed = done.Version == "" || r.noteVersion(version{w.resource, done.Version}) >= w.versionsBefore
	case change.Unknown, change.Accepted, change.Removed, change.RemovedOrTerminating:
		changed = true
	}
	removed := done.Outcome == change.Removed || done.Outcome == change.Accepted && w.verb == remove
	// A repeated apply returns a new version if someone else has edited the object.
	last, sent := r.lastBody[w.endpoint]
	repeated := sent && bytes.Equal(last, w.body) && code != http.StatusCreated && !removed
	r.lastBody[w.endpoint] = w.body
	if w.operator == nil {
		r.noteStepWrite(w, code)
	}
	if !changed {
		return point{}, false
	}

	if w.namespace != r.namespace {
		if generated {
			r.originals = append(r.originals, original{ref: w.ref})
		}
		r.noteOutside(w.apiCall)
	}
	r.activity.note()
	if w.operator == nil {
		r.timeline.add(byStep, "%s", r.describe(w.apiCall))
	}
	if w.operator == nil || repeated {
		return point{}, true
	}
	r.timeline.add(byOperator, "%s", r.describe(w.apiCall))
	at = w.next
	at.step = r.step
	r.counts[at.action]++
	at.nth = r.counts[at.action]
	r.logPoint(loggedWrite{point: at, target: w.target, conditional: w.conditional, words: r.describe(w.apiCall)})
	return at, true
}

// logPoint also ends a run in which the operator writes without end. The caller holds mu.
func (r *run) logPoint(w loggedWrite) {
	step := r.steps[w.step]
	step.writes = append(step.writes, w)
	count, limit := len(step.writes), maxCleanWrites
	if r.baseline != nil {
		limit = 100 + 10*len(r.baseline.runs[0].steps[r.step].writes)
	}
	if count > limit/2 {
		r.releaseLocked() // the loop may only be waiting for the held events
	}
	if count > limit {
		r.abort(fmt.Errorf("it never settles: it has made more than %d writes, and the timeline shows the last", limit))
	}
}

func (r *run) noteOutside(call apiCall) {
	for _, o := range r.originals {
		if o.ref == call.ref || call.verb == removeAll && o.resource == call.resource && o.namespace == call.namespace {
			r.scope.outside[o.replace(r.namespace, ownNamespace)] = true
		}
	}
}

// reachedOutside reports whether the run has changed something that others could see.
func (r *run) reachedOutside() bool {
	for obj := range r.scope.outside {
		if !r.owns(obj.replace(ownNamespace, r.namespace)) {
			return true
		}
	}
	return false
}

// owns reports whether an object is the run's namespace, or in it.
func (r *run) owns(obj ref) bool {
	return obj.namespace == r.namespace || obj == ref{resource: namespaces, name: r.namespace}
}

func (r *run) noteStepWrite(w *write, code int) {
	step := r.steps[r.step]
	if code == http.StatusCreated && w.subresource == "" {
		r.made[w.ref], step.created[w.ref] = true, true
	}
	if w.verb == remove {
		step.deleted[w.ref] = true
		kind := schema.GroupKind{Group: w.resource.Group, Kind: r.server.kind(w.resource).name}
		step.deletesPrimary = step.deletesPrimary || len(r.primaries) == 0 || r.primaries[kind]
	}
	step.dependent = step.dependent || !r.made[w.ref]
	clear(r.reads)
}

// noteStepUse notes a read of a step's, or a write that has failed.
func (r *run) noteStepUse(call apiCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	step := r.steps[r.step]
	r.reads[call.ref]++
	waits := r.reads[call.ref] >= pollingReads || call.verb == watch
	if step.dependent = step.dependent || waits || !r.made[call.ref]; waits {
		r.releaseLocked()
	}
}

func (r *run) describe(call apiCall) string {
	return call.describe(r.server.kind(call.resource).name, r.namespace)
}

// stepLog is what happened in one step of a run.
type stepLog struct {
	writes []loggedWrite // the operator's points
	events resourceSet   // whose watches brought something
	// removed has the entries that calls took out of the Outside, and emptied says that they left none.
	removed []string
	emptied bool

	// These describe what the step itself did.
	created, deleted map[ref]bool
	// dependent says that it lists, or uses an object that no step has created.
	dependent bool
	// deletesPrimary says that it deletes an object which a controller may be for.
	deletesPrimary bool
}

type loggedWrite struct {
	point
	target      string // the request's name, if any
	conditional bool
	added       []string // the entries that a call has made
	words       string
}

func newStepLog() *stepLog {
	return &stepLog{events: resourceSet{}, created: map[ref]bool{}, deleted: map[ref]bool{}}
}
