package faulttest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// namespacePrefix marks the namespaces of runs, which are hidden from each other.
const namespacePrefix = "faulttest-"

// trial is one run of the scenario.
type trial struct {
	*suite
	fault     fault
	reference *reference // nil for a clean run
	patient   bool       // it waits out Patience after each step
	probing   bool       // it ends at the first write beyond its namespace

	namespace string
	// actor records what steps do. observer is for checks, and records nothing.
	actor, observer Cluster
	timeline        timeline
	// ctx ends with the run. abort ends it early, with a failure.
	ctx   context.Context
	abort context.CancelCauseFunc

	operator atomic.Pointer[instance] // the latest
	activity activity
	// writing keeps writes out while the invariant reads.
	writing sync.Mutex

	// The goroutine of play has these to itself.
	settled []snapshot // by step
	trend   trend
	late    bool // the state has changed after it seemed settled
	failure error

	mu     sync.Mutex
	step   int // 0 is the operator's start; set only by play
	steps  []*stepRecord
	struck string // what the fault has struck, once it has
	journal
	hold    *hold // nil unless a watch is held
	streams map[*stream]bool
}

func (s *suite) newTrial(f fault, ref *reference) *trial {
	return &trial{
		suite: s, fault: f, reference: ref,
		activity: activity{signal: make(chan struct{}, 1)}, journal: newJournal(), streams: map[*stream]bool{},
	}
}

// play makes the run, and leaves the cluster as it was.
func (t *trial) play(ctx context.Context) {
	turn := t.server.turns.RLocker()
	if t.alone {
		turn = t.server.turns
	}
	turn.Lock()
	defer turn.Unlock()

	t.ctx, t.abort = context.WithCancelCause(ctx)
	defer t.abort(nil)
	t.timeline.began = time.Now()
	t.beginStep(0)
	if t.failure = t.prepare(); t.failure != nil {
		return
	}
	var operating sync.WaitGroup
	operating.Go(t.operate)
	defer func() {
		t.timeline.close()
		t.abort(nil)
		operating.Wait()
		if err := t.cleanUp(); t.failure == nil {
			t.failure = err
		}
	}()

	t.failure = t.finishStep()
	for i := 1; i <= len(t.Steps) && t.failure == nil; i++ {
		t.beginStep(i)
		if t.failure = t.doStep(); t.failure == nil {
			t.failure = t.finishStep()
		}
	}
	if cause := context.Cause(t.ctx); cause != nil {
		t.failure = cause
	}
}

func (t *trial) prepare() (err error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetGenerateName(namespacePrefix)
	if namespace, err = t.server.resource(namespaces, "").Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("the run's namespace could not be created: %w", err)
	}
	t.namespace = namespace.GetName()
	t.noteNamespace(t.namespace)
	if t.actor, err = t.newCluster(t.configFor(nil)); err == nil {
		t.observer, err = t.newCluster(t.server.config)
	}
	return err
}

func (t *trial) beginStep(step int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.step, t.steps = step, append(t.steps, newStepRecord())
	t.journal.beginStep()
	t.trend = trend{}
	t.timeline.add("", "%s", t.title(step))
	if t.fault.ofWatch() && t.fault.step == step {
		t.beginHold()
	}
}

// excuse is the end of a run in which a step failed through no fault of the operator's.
type excuse struct{ error }

func (t *trial) doStep() error {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	held := t.held() != nil
	// The step may be waiting for something that the hold keeps the operator from doing.
	defer time.AfterFunc(t.holdLimit(), t.release).Stop()

	switch err := t.Steps[t.step-1].Do(ctx, t.actor); {
	case err == nil:
		return nil
	case held:
		return excuse{fmt.Errorf("%s can't be played while the operator lags: %w", t.title(t.step), err)}
	case apierrors.IsConflict(err) && t.reference != nil:
		return excuse{fmt.Errorf("%s lost a race with the operator, which a Patch would not: %w", t.title(t.step), err)}
	case apierrors.IsConflict(err):
		return fmt.Errorf("the step failed: %w\nThe operator writes while a step runs, so use Patch in place of Update", err)
	default:
		return fmt.Errorf("the step failed: %w", err)
	}
}

// finishStep lets the operator settle, and judges the state.
func (t *trial) finishStep() error {
	if t.held() != nil {
		ctx, cancel := context.WithTimeout(t.ctx, t.holdLimit())
		_, err := t.rest(ctx)
		cancel()
		// An operator that can't rest without these events has no fault for that.
		if err == nil && t.step < t.fault.last && t.held() != nil {
			return nil
		}
		t.release()
	}

	limit := t.Timeout
	if t.patient {
		limit += t.Patience
	}
	ctx, cancel := context.WithTimeout(t.ctx, limit)
	defer cancel()
	settled, err := t.settle(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return t.restless(fmt.Sprintf("it has not settled within %s", t.Timeout))
	}
	if err == nil && t.reference == nil {
		t.settled = append(t.settled, t.server.widen(ctx, settled))
	}
	return err
}

// judge returns what is wrong with a state to settle in.
func (t *trial) judge(ctx context.Context, s snapshot) error {
	if t.reference != nil {
		if err := t.reference.judge(t.step, s); err != nil {
			return err
		}
	}
	if t.step > 0 && t.Steps[t.step-1].Check != nil {
		if err := t.Steps[t.step-1].Check(ctx, t.observer); err != nil {
			return fmt.Errorf("it settled, but the step's Check failed:\n\n    %w", err)
		}
	}
	if t.Invariant != nil {
		t.writing.Lock()
		defer t.writing.Unlock()
		if err := t.Invariant(ctx, t.observer); err != nil {
			return fmt.Errorf("it settled in a state that breaks the Invariant:\n\n    %w", err)
		}
	}
	return nil
}

// hides reports whether an object belongs to another run.
func (t *trial) hides(r ref) bool {
	namespace := r.namespace
	if r.resource == namespaces {
		namespace = r.name
	}
	return strings.HasPrefix(namespace, namespacePrefix) && !strings.HasPrefix(namespace, t.namespace)
}
