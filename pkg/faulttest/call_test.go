package faulttest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

var errNoBucket = errors.New("no such bucket")

// cloud has buckets with random IDs, each with a tag.
type cloud struct{ Outside }

func (c cloud) create(tag string) (string, error) {
	id := rand.Text()
	if err := c.Call("create bucket", func(buckets map[string]string) error { buckets[id] = tag; return nil }); err != nil {
		return "", err
	}
	return id, nil
}

func (c cloud) find(tag string) (id string, _ error) {
	if err := c.Call("find bucket", func(buckets map[string]string) error {
		for candidate := range buckets {
			if buckets[candidate] == tag {
				id = candidate
			}
		}
		return nil
	}); err != nil {
		return "", err
	}
	return id, nil
}

func (c cloud) delete(id string) error {
	return c.Call("delete bucket", func(buckets map[string]string) error {
		if _, ok := buckets[id]; !ok {
			return errNoBucket
		}
		delete(buckets, id)
		return nil
	})
}

// cloudOperator returns the Setup of a controller for Widgets that has a cloud.
func cloudOperator(do func(context.Context, widgetOperator, cloud, *testapi.Widget) error) func(manager.Manager) error {
	return func(mgr manager.Manager) error {
		// A test may hand on a wrapper of the manager.
		c := cloud{OutsideOf(struct{ manager.Manager }{mgr})}
		return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error { return do(ctx, o, c, w) }))(mgr)
	}
}

// bucketBugs are the ways to get a bucket for each widget wrong.
type bucketBugs struct {
	finalizerAddedLate, createsBlindly, trustsRecordedID, finalizerRemovedEarly, dropsDeleteError, failsOnNotFound, dropsFindError bool
}

const bucketFinalizer = "test.vane.dev/bucket"

func (b bucketBugs) reconcile(ctx context.Context, o widgetOperator, c cloud, w *testapi.Widget) (err error) {
	if w.DeletionTimestamp != nil {
		return b.finalize(ctx, o, c, w)
	}
	protect := func() error {
		if controllerutil.AddFinalizer(w, bucketFinalizer) {
			return o.Update(ctx, w)
		}
		return nil
	}
	if !b.finalizerAddedLate {
		if err := protect(); err != nil {
			return err
		}
	}
	id := w.Status.Message
	if id != "" {
		return nil
	}
	if !b.createsBlindly {
		if id, err = c.find(w.Name); err != nil {
			return err
		}
	}
	if id == "" {
		if id, err = c.create(w.Name); err != nil {
			return err
		}
	}
	if err := protect(); err != nil {
		return err
	}
	w.Status.Message = id
	return o.Status().Update(ctx, w)
}

func (b bucketBugs) finalize(ctx context.Context, o widgetOperator, c cloud, w *testapi.Widget) (err error) {
	release := func() error {
		if controllerutil.RemoveFinalizer(w, bucketFinalizer) {
			return o.Update(ctx, w)
		}
		return nil
	}
	if b.finalizerRemovedEarly {
		if err := release(); err != nil {
			return err
		}
	}
	id := w.Status.Message
	if id == "" && !b.trustsRecordedID || b.dropsFindError {
		if id, err = c.find(w.Name); err != nil && !b.dropsFindError {
			return err
		}
	}
	if err := c.delete(id); err != nil && !b.dropsDeleteError && (b.failsOnNotFound || !errors.Is(err, errNoBucket)) {
		return err
	}
	return release()
}

func bucketScenario(t *testing.T, bugs bucketBugs) Scenario {
	return scenario(t, cloudOperator(bugs.reconcile), createWidget, editWidget("paint it", `{"color":"blue"}`), deleteWidget)
}

func TestFinalizerBugsAreCaught(t *testing.T) {
	t.Parallel()
	const leak, stuck = `" exists, and should not`, `Widget "w" exists, and should not`
	for name, c := range map[string]struct {
		bugs     bucketBugs
		caughtBy string
		report   []string
	}{
		"the finalizer goes before the clean-up": {bucketBugs{finalizerRemovedEarly: true}, "step3_failure_of_call_delete_bucket",
			[]string{`call "delete bucket" failed once`, `Outside "`, leak, "only after the clean-up has succeeded"}},
		"the finalizer goes in spite of an error": {bucketBugs{dropsDeleteError: true}, "step3_failure_of_call_delete_bucket",
			[]string{`FAULT     call "delete bucket" fails`, `Outside "`, leak}},
		"an error is taken for absence": {bucketBugs{dropsFindError: true}, "step3_failure_of_call_find_bucket",
			[]string{`Outside "`, leak}},
		"the bucket comes before the finalizer": {bucketBugs{finalizerAddedLate: true}, "step1-3_crash_after_call_create_bucket",
			[]string{"was down until", `Outside "`, leak, "Add the finalizer before"}},
		"the clean-up trusts the recorded ID": {bucketBugs{trustsRecordedID: true}, "step1-3_crash_after_call_create_bucket",
			[]string{`call "delete bucket": no such bucket`, `Outside "`, leak}},
		"a crash comes before the ID is recorded": {bucketBugs{createsBlindly: true}, "step1_crash_after_call_create_bucket",
			[]string{`crashed right after its call "create bucket"`, "Outside with a random name: the state has 2", "look for the result"}},
		"the response with the ID is lost": {bucketBugs{createsBlindly: true}, "step1_lost_response_to_call_create_bucket",
			[]string{"the response was lost", "the state has 2"}},
		"the write of the ID fails": {bucketBugs{createsBlindly: true}, "step1_500_on_update_Widget_status",
			[]string{"the state has 2"}},
		"the delete is not idempotent": {bucketBugs{failsOnNotFound: true}, "step3_crash_after_call_delete_bucket",
			[]string{stuck, "no such bucket"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := bucketScenario(t, c.bugs)
			s.Patience = 200 * time.Millisecond // it has no work that its queue doesn't show
			all := mustExplore(t, s, c.caughtBy)
			all.expect(t, c.caughtBy, failed, c.report...)
			t.Log(all[c.caughtBy].report)
		})
	}
}

func TestARightFinalizerPassesEveryFault(t *testing.T) {
	t.Parallel()
	s := bucketScenario(t, bucketBugs{})
	s.NoWritesAtRest = true
	all := mustExplore(t, s)
	all.expectNoFailure(t)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if strings.Contains(name, "_call_") {
			all.expect(t, name, passed)
			got = append(got, name)
		}
	}
	want := []string{
		"step1-3_crash_after_call_create_bucket",
		"step1_crash_after_call_create_bucket", "step1_crash_after_call_find_bucket",
		"step1_failure_of_call_create_bucket", "step1_failure_of_call_find_bucket",
		"step1_lost_response_to_call_create_bucket", "step1_lost_response_to_call_find_bucket",
		"step3_crash_after_call_delete_bucket", "step3_failure_of_call_delete_bucket", "step3_lost_response_to_call_delete_bucket",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the runs at calls (-want +got):\n%s", diff)
	}
}

// keepsReplicas has an entry for each replica of a widget. It retains those of a deleted blue one,
// and has the bug of adding the finalizer of a green one last.
func keepsReplicas(ctx context.Context, o widgetOperator, c cloud, w *testapi.Widget) error {
	resize := func(n int) error {
		return c.Call("resize", func(state map[string]string) error {
			maps.DeleteFunc(state, func(_, owner string) bool { return owner == w.Name })
			for i := range n {
				state[fmt.Sprint(w.Name, i)] = w.Name
			}
			return nil
		})
	}
	if w.DeletionTimestamp != nil {
		if w.Spec.Color != "blue" {
			if err := resize(0); err != nil {
				return err
			}
		}
		controllerutil.RemoveFinalizer(w, bucketFinalizer)
		return o.Update(ctx, w)
	}
	if w.Spec.Color != "green" && controllerutil.AddFinalizer(w, bucketFinalizer) {
		return o.Update(ctx, w)
	}
	if err := resize(int(w.Spec.Replicas)); err != nil || !controllerutil.AddFinalizer(w, bucketFinalizer) {
		return err
	}
	return o.Update(ctx, w)
}

// lifeOf returns the steps that create and delete a widget with two replicas.
func lifeOf(name, color string) (creation, deletion Step) {
	w := func() *testapi.Widget {
		w := widget()
		w.Name, w.Spec.Color, w.Spec.Replicas = name, color, 2
		return w
	}
	return Step{Do: func(ctx context.Context, c Cluster) error { return c.Create(ctx, w()) }},
		Step{Do: func(ctx context.Context, c Cluster) error { return c.Delete(ctx, w()) }}
}

func TestWhatIsRetainedOnPurposeIsNoLeak(t *testing.T) {
	t.Parallel()
	const name = "step1-3_crash_after_call_resize"
	shrunk := func(color string) results {
		creation, deletion := lifeOf("w", color)
		return mustExplore(t, scenario(t, cloudOperator(keepsReplicas), creation, editWidget("shrink it", `{"replicas":1}`), deletion), name)
	}
	shrunk("blue").expectNoFailure(t)
	shrunk("green").expect(t, name, failed, `Outside "w1" exists, and should not`)
}

func TestTheOperatorStaysDownPastTheDeletionOfAnotherObject(t *testing.T) {
	t.Parallel()
	createRight, deleteRight := lifeOf("right", "red")
	createWrong, deleteWrong := lifeOf("wrong", "green")
	const right, wrong = "step1-3_crash_after_call_resize", "step2-4_crash_after_call_resize"
	const beyond = "step1-4_crash_after_call_resize"
	all := mustExplore(t, scenario(t, cloudOperator(keepsReplicas), createRight, createWrong, deleteRight, deleteWrong), right, wrong, beyond)
	all.expect(t, wrong, failed, `Outside "wrong0" exists, and should not`)
	all.expect(t, right, passed)
	if _, ok := all[beyond]; ok {
		t.Error("the operator stays down beyond the deletion of the call's own object")
	}
}

// A fake cloud may register what it makes in the cluster, as a machine does its Node.
func TestACallMayWriteToTheClusterUnderAnInvariant(t *testing.T) {
	t.Parallel()
	s := scenario(t, cloudOperator(func(ctx context.Context, o widgetOperator, c cloud, w *testapi.Widget) error {
		return c.Call("boot", func(machines map[string]string) error {
			machines[w.Name] = "up"
			return o.ensure(ctx, childOf(w, ""))
		})
	}), createWidget)
	s.Invariant = func(context.Context, Cluster) error { return nil }
	all := mustExplore(t, s)
	all.expectNoFailure(t)
	all.expect(t, "step1_crash_after_call_boot", passed)
	all.expect(t, "step1_crash_after_create_ConfigMap", passed)
}

func put(o Outside, key, value string) error {
	return o.Call("put", func(state map[string]string) error { state[key] = value; return nil })
}

func TestAFailurePassesOverIdempotentRepeats(t *testing.T) {
	t.Parallel()
	s := scenario(t, cloudOperator(func(_ context.Context, _ widgetOperator, c cloud, w *testapi.Widget) error {
		if err := errors.Join(put(c, "steady", "grey"), put(c, "steady", "grey")); err != nil {
			return err
		}
		_ = put(c, "color", w.Spec.Color)
		return nil
	}), createWidget, editWidget("paint it", `{"color":"blue"}`))
	s.NoWritesAtRest = true
	const name = "step2_failure_of_call_put"
	all := mustExplore(t, s, name, name+"_2", restRun)
	all.expect(t, name, failed, `Outside "color": value is "red", and should be "blue"`)
	all.expect(t, restRun, passed)
	if len(all) != 2 {
		t.Errorf("a repeat has become a point: %v", slices.Collect(maps.Keys(all)))
	}
}

func TestACallThatChangesSomethingAtRestIsNamed(t *testing.T) {
	t.Parallel()
	s := restingScenario(t, cloudOperator(func(_ context.Context, _ widgetOperator, c cloud, _ *testapi.Widget) error {
		return put(c, "token", rand.Text())
	}), createWidget)
	mustExplore(t, s, restRun).expect(t, restRun, failed, `call "put" (once)`)
	s.Ignore = []string{"Outside"}
	mustExplore(t, s, restRun).expect(t, restRun, passed)
}

func TestAnOperatorThatPollsMendsWhatAStepBreaks(t *testing.T) {
	t.Parallel()
	polls := func(mgr manager.Manager) error {
		return operator(func(_ context.Context, _ widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
			return reconcile.Result{RequeueAfter: time.Hour}, put(OutsideOf(mgr), w.Namespace+"/"+string(w.UID), "ready")
		})(mgr)
	}
	s := scenario(t, polls, createWidget, Step{
		Do: func(_ context.Context, c Cluster) error {
			return c.Outside.Call("lose everything", func(state map[string]string) error { clear(state); return nil })
		},
		Check: func(_ context.Context, c Cluster) error {
			return c.Outside.Call("count", func(state map[string]string) error {
				if len(state) != 1 {
					return fmt.Errorf("the state is %v", state)
				}
				return nil
			})
		},
	})
	all := mustExplore(t, s)
	all.expectNoFailure(t)
	all.expect(t, "step2_failure_of_call_put", passed)
}

func TestTheInvariantFollowsACall(t *testing.T) {
	t.Parallel()
	s := bucketScenario(t, bucketBugs{finalizerAddedLate: true})
	s.Invariant = func(ctx context.Context, c Cluster) error {
		w := widget()
		if id, err := (cloud{c.Outside}).find(w.Name); id == "" || err != nil {
			return err
		}
		if err := c.Get(ctx, client.ObjectKeyFromObject(w), w); err != nil || len(w.Finalizers) > 0 {
			return err
		}
		return errors.New("a bucket has no finalizer")
	}
	expectRefusal(t, s, `its call "create bucket" broke the Invariant`, "a bucket has no finalizer")
}

// The fake keeps its own state here, and the call is made by a goroutine that has no context.
func TestCallsAreWaitedForAndEndWithACrash(t *testing.T) {
	t.Parallel()
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	var finished sync.Map // by namespace
	var refused atomic.Int32
	s := scenario(t, cloudOperator(func(_ context.Context, _ widgetOperator, c cloud, w *testapi.Widget) error {
		began := make(chan struct{})
		goroutines.Go(func() {
			err := c.Call("upload", func(map[string]string) error {
				close(began)
				time.Sleep(time.Second) // far longer than Patience
				finished.Store(w.Namespace, true)
				return nil
			})
			if errors.Is(err, errCrashed) {
				if c.Call("upload", func(map[string]string) error { t.Error("a dead operator's call got through"); return nil }) != nil {
					refused.Add(1)
				}
			}
		})
		<-began
		return nil
	}), createWidget)
	s.Patience = 50 * time.Millisecond
	s.Steps[0].Check = func(_ context.Context, c Cluster) error {
		if _, ok := finished.Load(c.Namespace); !ok {
			t.Error("the operator has settled during a call")
		}
		return nil
	}
	const name = "step1_crash_after_call_upload"
	mustExplore(t, s, name).expect(t, name, passed)
	if goroutines.Wait(); refused.Load() != 1 {
		t.Errorf("%d calls were refused after the crash, want 1", refused.Load())
	}
}

func TestAMisusedOutsideIsReported(t *testing.T) {
	t.Parallel()
	nothing := func(map[string]string) error { return nil }
	for cause, call := range map[string]func(cloud) error{
		"has no name":               func(c cloud) error { return c.Call("", nothing) },
		"the same name in each run": func(c cloud) error { return c.Call("create "+rand.Text(), nothing) },
		`the call "outer" has not returned; does its function make another?`: func(c cloud) error {
			return c.Call("outer", func(map[string]string) error { return c.Call("inner", nothing) })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s := scenario(t, cloudOperator(func(_ context.Context, _ widgetOperator, c cloud, _ *testapi.Widget) error { return call(c) }), createWidget)
			s.Timeout = 15 * time.Second
			expectRefusal(t, s, cause)
		})
	}
	s := bucketScenario(t, bucketBugs{})
	s.Invariant = func(_ context.Context, c Cluster) error { return put(c.Outside, "a", "b") }
	expectRefusal(t, s, "only a step's Do may")
}
