package faulttest

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
)

// classics are small operators, each with a well-known bug and without it.
var classics = []struct {
	name     string
	operator func(corrected bool) func(manager.Manager) error
	steps    []Step
	// caughtBy is a run that shows the bug, and report is part of what it says.
	caughtBy string
	report   []string
}{
	{
		"generated name", recordsGeneratedName, []Step{createWidget},
		"step1_crash_after_create_ConfigMap",
		[]string{`crashed right after its write (create ConfigMap "w-`, `ConfigMap "w-<generated>": the cluster has 2 (`, "should have 1"},
	},
	{
		"finalizer before cleanup", cleansUp, []Step{createWidget, deleteWidget},
		"step2_crash_after_update_Widget",
		[]string{"in step 2 (delete the widget)", `ConfigMap "w-lease" exists, and should not`},
	},
	{
		"intermediate state", restarts,
		[]Step{createWidget, editWidget("stop it", `{"replicas":0}`), editWidget("start it in blue", `{"replicas":1,"color":"blue"}`)},
		"step2-3_gap_in_Widget_watch",
		[]string{"watch of Widget had a gap", `ConfigMap "w-server": data.color is "red", and should be "blue"`},
	},
	{
		"two children", makesTwoChildren, []Step{createWidget},
		"step1_crash_after_create_ConfigMap",
		[]string{`create ConfigMap "w-first"`, `ConfigMap "w-second" is missing`},
	},
	{
		"two caches", needsSecret, []Step{createSecret, createWidget},
		"step1-2_lag_in_Secret_watch",
		[]string{"watch of Secret lagged", `Widget "w": status.phase is "Rejected", and should be "Accepted"`},
	},
}

func TestClassicBugsAreCaught(t *testing.T) {
	t.Parallel()
	for _, c := range classics {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			all := mustExplore(t, scenario(t, c.operator(false), c.steps...))
			all.expect(t, c.caughtBy, failed, append(c.report, "Timeline:", "FAULT")...)
			t.Log(all[c.caughtBy].report)
		})
	}
}

func TestCorrectedClassicsPass(t *testing.T) {
	t.Parallel()
	for _, c := range classics {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			all := mustExplore(t, scenario(t, c.operator(true), c.steps...))
			all.expectNoFailure(t)
			all.expect(t, c.caughtBy, passed)
		})
	}
}

// recordsGeneratedName creates a child, and then notes its name in the status. The bug
// is to take an empty status for proof that there is none.
func recordsGeneratedName(corrected bool) func(manager.Manager) error {
	return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Status.Message != "" {
			return nil
		}
		owned := client.MatchingLabels{"widget": w.Name}
		var children corev1.ConfigMapList
		if corrected {
			if err := o.List(ctx, &children, client.InNamespace(w.Namespace), owned); err != nil {
				return err
			}
		}
		if len(children.Items) == 0 {
			child := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, GenerateName: w.Name + "-", Labels: owned}}
			if err := o.Create(ctx, &child); err != nil {
				return err
			}
			children.Items = append(children.Items, child)
		}
		w.Status.Message = children.Items[0].Name
		return o.Status().Update(ctx, w)
	}))
}

// cleansUp holds something that no garbage collector frees. The bug is to let the widget go first.
func cleansUp(corrected bool) func(manager.Manager) error {
	const finalizer = "test.vane.dev/lease"
	return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.DeletionTimestamp == nil {
			if controllerutil.AddFinalizer(w, finalizer) {
				if err := o.Update(ctx, w); err != nil {
					return err
				}
			}
			return o.ensure(ctx, childOf(w, "-lease"))
		}
		first := func() error {
			controllerutil.RemoveFinalizer(w, finalizer)
			return o.Update(ctx, w)
		}
		second := func() error { return client.IgnoreNotFound(o.Delete(ctx, childOf(w, "-lease"))) }
		if corrected {
			first, second = second, first
		}
		if err := first(); err != nil {
			return err
		}
		return second()
	}))
}

// restarts runs a server, whose color is fixed when it starts. The bug is to count on
// seeing it stopped before the color changes.
func restarts(corrected bool) func(manager.Manager) error {
	return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		server := childOf(w, "-server")
		lacks, err := o.lacks(ctx, server)
		if err != nil {
			return err
		}
		if !lacks && (w.Spec.Replicas == 0 || corrected && server.Data["color"] != w.Spec.Color) {
			if err := o.Delete(ctx, server); err != nil {
				return err
			}
		}
		if w.Spec.Replicas == 0 {
			return nil
		}
		server = childOf(w, "-server")
		server.Data = map[string]string{"color": w.Spec.Color}
		return o.ensure(ctx, server)
	}))
}

// makesTwoChildren has the bug of taking the first child for proof of the second.
func makesTwoChildren(corrected bool) func(manager.Manager) error {
	return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		lacks, err := o.lacks(ctx, childOf(w, "-first"))
		if err != nil || !lacks && !corrected {
			return err
		}
		if err := o.ensure(ctx, childOf(w, "-first")); err != nil {
			return err
		}
		return o.ensure(ctx, childOf(w, "-second"))
	}))
}

var createSecret = Step{Name: "create its secret", Do: func(ctx context.Context, c Cluster) error {
	return c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "w"}})
}}

// needsSecret rejects for good a widget that has no Secret. The bug is to take the cache's word.
func needsSecret(corrected bool) func(manager.Manager) error {
	return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Status.Phase != "" {
			return nil
		}
		err := o.Get(ctx, client.ObjectKeyFromObject(w), &corev1.Secret{})
		if corrected && apierrors.IsNotFound(err) {
			err = o.live.Get(ctx, client.ObjectKeyFromObject(w), &corev1.Secret{})
		}
		switch {
		case apierrors.IsNotFound(err):
			return o.setPhase(ctx, w, "Rejected")
		case err != nil:
			return err
		}
		return o.setPhase(ctx, w, "Accepted")
	}), func(b *builder.Builder) { b.Watches(&corev1.Secret{}, &handler.EnqueueRequestForObject{}) })
}
