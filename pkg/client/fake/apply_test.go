package fake_test

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func (b backend) data(key, value string) *corev1ac.ConfigMapApplyConfiguration {
	return corev1ac.ConfigMap("a", b.namespace).WithData(map[string]string{key: value})
}

func TestApplyTracksWhoOwnsEachField(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx := t.Context()
		refused(t, c.Apply(ctx, c.data("x", "1")), metav1.StatusReasonInvalid)
		must(t, c.Apply(ctx, c.data("x", "1"), alice))
		config := c.data("y", "2")
		must(t, c.Apply(ctx, config, bob))
		equal(t, config.Data, map[string]string{"x": "1", "y": "2"})

		refused(t, c.Apply(ctx, c.data("x", "3"), bob), metav1.StatusReasonConflict)
		must(t, c.Apply(ctx, c.data("x", "3"), bob, client.ForceOwnership))
		equal(t, stored(t, c, c.configMap("a")).Data, map[string]string{"x": "3"})
		refused(t, c.Apply(ctx, c.data("x", "4").WithResourceVersion(*config.ResourceVersion), bob), metav1.StatusReasonConflict)
	})
}

func TestApplyMergesBuiltInListsByKey(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		create(t, c, c.deployment("a"))
		config := appsv1ac.Deployment("a", c.namespace).WithSpec(appsv1ac.DeploymentSpec().
			WithTemplate(corev1ac.PodTemplateSpec().WithSpec(corev1ac.PodSpec().
				WithContainers(corev1ac.Container().WithName("c").WithImage("c:1")))))
		must(t, c.Apply(t.Context(), config, alice))
		equal(t, len(config.Spec.Template.Spec.Containers), 3)
		equal(t, *config.Spec.Replicas, 2)
	})
}

func TestApplyAsAPatch(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		cm := c.configMap("a")
		patch := func(text string) error {
			return c.Patch(t.Context(), cm, client.RawPatch(types.ApplyPatchType, []byte(text)), alice)
		}
		refused(t, patch("metadata: {name: a}"), metav1.StatusReasonBadRequest)
		refused(t, patch("{"), metav1.StatusReasonBadRequest)
		refused(t, patch("{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}"), metav1.StatusReasonBadRequest)
		must(t, patch("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {from: yaml}"))
		equal(t, cm.Data, map[string]string{"from": "yaml"})
	})
}

func TestApplyKeepsSpecAndStatusApart(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		both := func(value string) runtime.ApplyConfiguration {
			return client.ApplyConfigurationFromUnstructured(c.unstructured(testapi.WidgetKind, "a", map[string]any{
				"spec": map[string]any{"color": value}, "status": map[string]any{"phase": value},
			}))
		}
		must(t, c.Apply(t.Context(), both("first"), alice))
		equal(t, stored(t, c, c.widget("a")).Status.Phase, "")
		must(t, c.Status().Apply(t.Context(), both("second"), bob))
		must(t, c.Apply(t.Context(), both("third"), alice))
		refused(t, c.Status().Apply(t.Context(), both("fourth"), alice), metav1.StatusReasonConflict)

		w := stored(t, c, c.widget("a"))
		equal(t, []string{w.Spec.Color, w.Status.Phase}, []string{"third", "second"})
		var owners []string
		for _, entry := range w.ManagedFields {
			owners = append(owners, fmt.Sprintf("%s %s /%s", entry.Manager, entry.Operation, entry.Subresource))
		}
		slices.Sort(owners)
		equal(t, owners, []string{"alice Apply /", "bob Apply /status"})
	})
}

func TestApplyCanRemoveTheLastFinalizer(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		must(t, c.Apply(t.Context(), c.data("x", "1").WithFinalizers(hold), alice))
		must(t, c.Delete(t.Context(), c.configMap("a")))
		must(t, c.Apply(t.Context(), c.data("x", "1"), alice))
		gone(t, c, c.configMap("a"))
	})
}

func TestApplyWithAUIDCreatesNothing(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		if c.real { // A manager's client takes any such UID for that of a deleted object.
			plain, err := client.NewWithWatch(testenv.Config(t), client.Options{})
			must(t, err)
			c.WithWatch = plain
		}
		const manifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: unseen}}`
		for _, err := range []error{
			c.Apply(t.Context(), c.data("x", "1").WithUID("unseen"), alice),
			c.Apply(t.Context(), c.data("x", "1").WithUID("unseen"), alice, client.DryRunAll),
			c.Patch(t.Context(), c.configMap("a"), client.RawPatch(types.ApplyPatchType, []byte(manifest)), alice),
		} {
			refused(t, err, metav1.StatusReasonConflict)
			mentions(t, err, "uid mismatch")
		}
		gone(t, c, c.configMap("a"))
	})
}

func TestAnObjectAppliedAsTerminatingGoesWithItsFinalizer(t *testing.T) {
	c, since := on(newBuilder()), metav1.Unix(1000, 0)
	must(t, c.Apply(t.Context(), c.data("x", "1").WithFinalizers(hold).WithDeletionTimestamp(since), alice))
	must(t, c.Apply(t.Context(), c.data("x", "2").WithFinalizers(hold).WithDeletionTimestamp(metav1.Now()), alice))
	equal(t, stored(t, c, c.configMap("a")).DeletionTimestamp, &since)
	must(t, c.Apply(t.Context(), c.data("x", "2"), alice))
	gone(t, c, c.configMap("a"))
}

func TestAnEmptyListOfManagedFieldsClearsThem(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx := t.Context()
		update := func(entries []metav1.ManagedFieldsEntry) func(*unstructured.Unstructured) error {
			return func(u *unstructured.Unstructured) error {
				u.SetManagedFields(entries)
				return c.Update(ctx, u)
			}
		}
		for name, test := range map[string]struct {
			write func(*unstructured.Unstructured) error
			left  int
		}{
			"no-list":     {update(nil), 1},
			"empty-list":  {update([]metav1.ManagedFieldsEntry{}), 0},
			"empty-entry": {update([]metav1.ManagedFieldsEntry{{}}), 0},
			"patch": {func(u *unstructured.Unstructured) error {
				return c.Patch(ctx, u, merge(`{"metadata":{"managedFields":[]}}`))
			}, 0},
			"status": {func(u *unstructured.Unstructured) error {
				u.SetManagedFields([]metav1.ManagedFieldsEntry{})
				return c.Status().Update(ctx, u)
			}, 1},
		} {
			t.Run(name, func(t *testing.T) {
				create(t, c, c.deployment(name))
				u := stored(t, c, c.unstructured(appsv1.SchemeGroupVersion.WithKind("Deployment"), name, nil))
				must(t, test.write(u))
				equal(t, len(stored(t, c, u).GetManagedFields()), test.left)
			})
		}
	})
}
