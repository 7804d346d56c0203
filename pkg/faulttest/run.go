package faulttest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// namespacePrefix marks the namespaces of runs, which are hidden from each other.
const namespacePrefix = "faulttest-"

// run is one play of the scenario, with one fault or none.
type run struct {
	*suite
	fault    fault
	baseline *baseline // nil for a clean run
	patient  bool      // it waits out Patience after each step
	sharing  bool      // other runs may be under way, so it ends at a write beyond its namespace

	namespace string
	// The requests of stepClient go into the journal, and those of checkClient don't.
	stepClient, checkClient Cluster
	timeline                timeline
	// ctx ends with the run. abort ends it early, with a failure.
	ctx   context.Context
	abort context.CancelCauseFunc

	// released ends with the hold of a watch fault, or of a crash that lasts. A run has at most one.
	released     context.Context
	markReleased context.CancelFunc

	operator atomic.Pointer[instance] // the latest
	denied   atomic.Pointer[denial]   // the first
	world    *world
	activity activity
	rest     restLog
	// writing keeps writes out while the invariant reads.
	writing sync.Mutex

	// clients are the run's keys in instancesByClient. Only keepOperatorRunning uses them.
	clients []*http.Client

	// The goroutine of play has these to itself.
	settled  []snapshot // by step
	progress progress
	late     bool // the state has changed after it seemed settled
	failure  error

	mu         sync.Mutex
	step       int // 0 is the operator's start; set only by play
	steps      []*stepLog
	injectedAt string // describes the write or event that the fault hit; empty until then
	journal
	held bool // the events of the fault's resource are kept from the operator, or it is kept down
}

func (s *suite) newRun(f fault, base *baseline) *run {
	r := &run{suite: s, fault: f, baseline: base, journal: newJournal(), world: newWorld()}
	r.scope.resources[outsideEntries] = true
	// Late work of a step must not be taken for a write at rest, nor a late write at rest be missed.
	r.patient = f.what == atRest
	r.rest.controllers = map[string]*probedController{}
	r.released, r.markReleased = context.WithCancel(context.Background())
	return r
}

// play makes the run, and leaves the cluster as it was.
func (r *run) play(ctx context.Context) {
	lock := r.server.lock.RLocker()
	if r.exclusive {
		lock = r.server.lock
	}
	lock.Lock()
	defer lock.Unlock()

	r.ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	r.timeline.began = time.Now()
	r.beginStep(0)
	if r.failure = r.prepare(); r.failure != nil {
		return
	}
	var operating sync.WaitGroup
	operating.Go(r.keepOperatorRunning)
	defer func() {
		r.timeline.close()
		r.abort(nil)
		operating.Wait()
		// It explains any other failure, and an Event's may come as late as the manager's stop.
		if d := r.denied.Load(); d != nil {
			r.failure = d
		}
		if err := r.cleanUp(); r.failure == nil {
			r.failure = err
		}
	}()

	last := len(r.Steps)
	if r.fault.staysDown() {
		last = r.fault.last // What follows may rightly lack the work that the operator has missed.
	}
	r.failure = r.finishStep()
	for i := 1; i <= last && r.failure == nil; i++ {
		r.beginStep(i)
		if r.failure = r.doStep(); r.failure == nil {
			r.failure = r.finishStep()
		}
		if r.failure == nil && r.fault.what == atRest {
			r.failure = r.checkRest()
		}
	}
	if r.failure == nil && r.fault.what == atRest {
		r.failure = r.rest.covered()
	}
	if cause := context.Cause(r.ctx); cause != nil {
		r.failure = cause
	}
}

func (r *run) prepare() (err error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
	defer cancel()
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetGenerateName(namespacePrefix)
	if namespace, err = r.server.resource(namespaces, "").Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("the run's namespace could not be created: %w", err)
	}
	r.namespace = namespace.GetName()
	r.noteNamespace(r.namespace)
	if r.stepClient, err = r.newCluster(r.configFor(nil), stepOutside{r}); err == nil {
		r.checkClient, err = r.newCluster(r.server.config, checkOutside{r})
	}
	return err
}

func (r *run) beginStep(step int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.step, r.steps = step, append(r.steps, newStepLog())
	r.journal.beginStep()
	r.progress = progress{}
	r.timeline.add("", "%s", r.title(step))
	if r.fault.ofWatch() && r.fault.step == step {
		r.held = true
		r.timeline.add(byFault, "the watch of %s stops bringing events", r.fault.kind)
	}
}

// inconclusiveError is the end of a run in which a step failed through no fault of the operator's.
type inconclusiveError struct{ error }

func (r *run) doStep() error {
	ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
	defer cancel()
	held := r.holding()
	// The step may be waiting for something that the hold keeps the operator from doing.
	defer time.AfterFunc(r.holdLimit(), r.release).Stop()

	switch err := r.Steps[r.step-1].Do(ctx, r.stepClient); {
	case err == nil:
		return nil
	case held:
		return inconclusiveError{fmt.Errorf("%s can't be played while the operator lags or is down: %w", r.title(r.step), err)}
	case apierrors.IsConflict(err) && r.baseline != nil:
		return inconclusiveError{fmt.Errorf("%s lost a race with the operator, which a Patch would not: %w", r.title(r.step), err)}
	case apierrors.IsConflict(err):
		return fmt.Errorf("the step failed: %w\nThe operator writes while a step runs, so use Patch in place of Update", err)
	default:
		return fmt.Errorf("the step failed: %w", err)
	}
}

// finishStep lets the operator settle, and judges the state.
func (r *run) finishStep() error {
	if r.down() && r.step == r.fault.last {
		r.release()
	}
	if r.fault.ofWatch() && r.holding() {
		ctx, cancel := context.WithTimeout(r.ctx, r.holdLimit())
		_, err := r.awaitQuiet(ctx)
		cancel()
		// An operator may rightly stay busy without these events. The hold then ends early.
		if err == nil && r.step < r.fault.last && r.holding() {
			return nil
		}
		r.release()
	}

	limit := r.Timeout
	if r.patient {
		limit += r.Patience
	}
	ctx, cancel := context.WithTimeout(r.ctx, limit)
	defer cancel()
	settled, err := r.settle(ctx)
	if errors.Is(err, errDown) {
		return nil
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return r.notSettled(fmt.Sprintf("it has not settled within %s", r.Timeout))
	}
	if err == nil && r.baseline == nil {
		r.settled = append(r.settled, r.server.withOtherKinds(ctx, settled))
	}
	return err
}

// judge returns what is wrong with a state to settle in.
func (r *run) judge(ctx context.Context, s snapshot) error {
	if r.baseline != nil {
		if err := r.compare(r.baseline, s); err != nil {
			return err
		}
	}
	if r.step > 0 && !r.missedSteps() && r.Steps[r.step-1].Check != nil {
		if err := r.Steps[r.step-1].Check(ctx, r.checkClient); err != nil {
			return fmt.Errorf("it settled, but the step's Check failed:\n\n    %w", err)
		}
	}
	if r.Invariant != nil {
		r.writing.Lock()
		defer r.writing.Unlock()
		if err := r.Invariant(ctx, r.checkClient); err != nil {
			return fmt.Errorf("it settled in a state that breaks the Invariant:\n\n    %w", err)
		}
	}
	return nil
}

// missedSteps reports whether the operator has been down until this step. What it would have made
// or changed meanwhile is then rightly missing or stale.
func (r *run) missedSteps() bool { return r.fault.staysDown() && r.step == r.fault.last }

// compare returns a *divergence unless s is what base expects after this step.
func (r *run) compare(base *baseline, s snapshot) error {
	if !r.missedSteps() {
		return base.judge(r.step, s)
	}
	r.mu.Lock()
	kinds := maps.Clone(r.primaries)
	r.mu.Unlock()
	kinds[schema.GroupKind{Group: outsideEntries.Group, Kind: outsideKind}] = true
	return base.judgeLeftovers(r.step, s, kinds)
}

// hides reports whether an object belongs to another run.
func (r *run) hides(obj ref) bool {
	namespace := obj.namespace
	if obj.resource == namespaces {
		namespace = obj.name
	}
	return strings.HasPrefix(namespace, namespacePrefix) && !strings.HasPrefix(namespace, r.namespace)
}
