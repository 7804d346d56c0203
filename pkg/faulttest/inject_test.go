package faulttest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
)

func onlySpecChanges(b *builder.Builder) { b.WithEventFilter(predicate.GenerationChangedPredicate{}) }

var dropsErrors = simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
	_ = o.setPhase(ctx, w, "Ready")
	return nil
})

func TestADroppedErrorIsCaught(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(dropsErrors, onlySpecChanges), createWidget))
	const loss = `Widget "w": status is absent, and should be {phase: "Ready"}`
	all.expect(t, "step1_429_on_update_Widget_status", failed, "429 Too Many Requests", loss)
	all.expect(t, "step1_500_on_update_Widget_status", failed, "500 Internal Server Error", loss)
	all.expect(t, "step1_conflict_on_update_Widget_status", failed, `update the status of Widget "w": refused, Conflict`, loss)
	all.expect(t, "step1_lost_response_to_update_Widget_status", passed)
	all.expect(t, "step1_crash_after_update_Widget_status", passed)
}

func TestAConflictMayBeLeftToTheOtherWritersEvent(t *testing.T) {
	t.Parallel()
	const name = "step1_conflict_on_update_Widget_status"
	mustExplore(t, scenario(t, operator(dropsErrors), createWidget), name).expect(t, name, passed)
}

func TestALostResponseHidesAWriteThatHappened(t *testing.T) {
	t.Parallel()
	const name = "step1_lost_response_to_create_ConfigMap"
	all := mustExplore(t, scenario(t, recordsGeneratedName(false), createWidget), name)
	all.expect(t, name, failed, "the response was lost", "the cluster has 2", "the connection was lost")
}

func TestAnInvariantSeesEveryWrite(t *testing.T) {
	t.Parallel()
	// It removes its duplicates, so that only an invariant can tell.
	tidiesUp := simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Status.Message == "" {
			child := childOf(w, "")
			child.Name, child.GenerateName = "", "w-"
			if err := o.Create(ctx, child); err != nil {
				return err
			}
			w.Status.Message = child.Name
			return o.Status().Update(ctx, w)
		}
		var children corev1.ConfigMapList
		err := o.List(ctx, &children, client.InNamespace(w.Namespace))
		for _, child := range children.Items {
			if child.Name != w.Status.Message {
				err = errors.Join(err, o.Delete(ctx, &child))
			}
		}
		return err
	})
	const name = "step1_crash_after_create_ConfigMap"
	s := scenario(t, operator(tidiesUp), createWidget)
	mustExplore(t, s, name).expect(t, name, passed)

	s.Invariant = func(ctx context.Context, c Cluster) error {
		var children corev1.ConfigMapList
		if err := c.List(ctx, &children); err != nil || len(children.Items) < 2 {
			return err
		}
		return fmt.Errorf("%d children at once", len(children.Items))
	}
	mustExplore(t, s, name).expect(t, name, failed, `its write (create ConfigMap "w-`, "broke the Invariant", "2 children at once")
}

func TestACheckSeesWhatIsOutsideTheCluster(t *testing.T) {
	t.Parallel()
	var cloud sync.Map // by namespace
	s := scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Status.Phase == "Ready" {
			return nil
		}
		if err := o.setPhase(ctx, w, "Ready"); err != nil {
			return err
		}
		cloud.Store(w.Namespace, true)
		return nil
	})), createWidget)
	s.Steps[0].Check = func(_ context.Context, c Cluster) error {
		if _, ok := cloud.Load(c.Namespace); !ok {
			return errors.New("there is no bucket")
		}
		return nil
	}
	const crashed, refused = "step1_crash_after_update_Widget_status", "step1_500_on_update_Widget_status"
	all := mustExplore(t, s, crashed, refused)
	all.expect(t, crashed, failed, "Check failed", "there is no bucket")
	all.expect(t, refused, passed)
}

func TestALoopThatOnlyAFaultStartsIsCaught(t *testing.T) {
	t.Parallel()
	const name = "step1_crash_after_create_ConfigMap"
	s := scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Status.Phase == "Ready" {
			return nil
		}
		if err := o.Create(ctx, childOf(w, "")); !apierrors.IsAlreadyExists(err) {
			return errors.Join(err, o.setPhase(ctx, w, "Ready"))
		}
		w.Status.Replicas++
		return o.Status().Update(ctx, w)
	})), createWidget)
	s.Timeout = 10 * time.Minute // the count of writes is to end it, also on a busy machine
	mustExplore(t, s, name).expect(t, name, failed, "never settles", "more than 120 writes", "refused, AlreadyExists")
}

func TestAnOperatorThatExitsAfterAFaultIsRestarted(t *testing.T) {
	setup := func(mgr manager.Manager) error {
		return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			config := childOf(widget(), "-made-at-start")
			config.Namespace = "default"
			return client.IgnoreAlreadyExists(mgr.GetClient().Create(ctx, config))
		}))
	}
	const name = "start_500_on_create_ConfigMap"
	mustExplore(t, scenario(t, setup, createWidget), name).expect(t, name, passed)
}

func TestAStepThatWaitsForTheOperatorEndsAHold(t *testing.T) {
	t.Parallel()
	waits := Step{Do: func(ctx context.Context, c Cluster) error {
		w := widget()
		err := c.Create(ctx, w)
		for err == nil && w.Status.Phase == "" {
			err = c.Get(ctx, client.ObjectKeyFromObject(w), w)
		}
		return err
	}}
	// The operator's child is not there to edit while the widget's watch is held.
	editsChild := Step{Do: func(ctx context.Context, c Cluster) error { return c.Update(ctx, childOf(widget(), "")) }}
	all := mustExplore(t, scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if err := o.ensure(ctx, childOf(w, "")); err != nil {
			return err
		}
		return o.setPhase(ctx, w, "Ready")
	})), waits, editsChild), "step1_lag_in_Widget_watch", "step1_gap_in_Widget_watch", "step1-2_lag_in_Widget_watch")
	all.expectNoFailure(t)
	if len(all) != 2 {
		t.Errorf("got %d runs, want the two that end with the first step", len(all))
	}
}

// With no garbage collector the child stays, in whichever color the operator saw last.
func TestNoHoldLastsIntoTheDeletionOfAControllersObject(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, restarts(true), createWidget, editWidget("paint it", `{"color":"blue"}`), deleteWidget),
		"step1-2_gap_in_Widget_watch", "step2-3_gap_in_Widget_watch")
	all.expectNoFailure(t)
	all.expect(t, "step1-2_gap_in_Widget_watch", passed)
}

// The test runs itself, as a user's test of an operator with a bug.
func TestTheReportedCommandRepeatsOneRun(t *testing.T) {
	const variable = "FAULTTEST_KUBECONFIG"
	if path := os.Getenv(variable); path != "" {
		config, err := clientcmd.BuildConfigFromFlags("", path)
		if err != nil {
			t.Fatal(err)
		}
		Run(t, Scenario{
			Config: config, Options: manager.Options{Scheme: testapi.Scheme()},
			Setup: makesTwoChildren(false), Steps: []Step{createWidget}, Skip: "lost|429|500|watch",
		})
		return
	}
	t.Parallel()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	scenario(t, nil)
	if err := os.WriteFile(path, testenv.KubeConfig(t), 0o600); err != nil {
		t.Fatal(err)
	}
	fail := func(pattern string) string {
		test := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
		test.Env = append(os.Environ(), variable+"="+path)
		output, err := test.CombinedOutput()
		if err == nil {
			t.Fatalf("the test passed:\n%s", output)
		}
		return string(output)
	}

	output := fail("^" + t.Name() + "$")
	mustContain(t, output, "1 passed, 1 failed, 0 inconclusive")
	command := regexp.MustCompile(`go test -run '(.*)' (.*)`).FindStringSubmatch(output)
	if command == nil || !strings.HasSuffix(command[2], "/vane/pkg/faulttest") {
		t.Fatalf("there is no command for this package in:\n%s", output)
	}
	mustContain(t, fail(command[1]), "0 passed, 1 failed", `ConfigMap "w-second" is missing`)
}

func TestARefusalPassesOverWritesThatChangeNothing(t *testing.T) {
	t.Parallel()
	dropsSecondError := simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		for _, suffix := range []string{"-steady", "-color"} {
			child, color := childOf(w, suffix), "grey"
			if suffix == "-color" {
				color = w.Spec.Color
			}
			if err := o.ensure(ctx, child); err != nil {
				return err
			}
			err := o.Patch(ctx, child, client.RawPatch(types.MergePatchType, []byte(`{"data":{"color":"`+color+`"}}`)))
			if err != nil && suffix == "-steady" {
				return err
			}
		}
		return nil
	})
	const name = "step2_500_on_patch_ConfigMap"
	all := mustExplore(t, scenario(t, operator(dropsSecondError), createWidget, editWidget("make it blue", `{"color":"blue"}`)), name)
	all.expect(t, name, failed, `ConfigMap "w-color": data.color is "red", and should be "blue"`)
}
