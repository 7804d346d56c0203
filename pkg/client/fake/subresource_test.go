package fake_test

import (
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	autoscalingv1ac "k8s.io/client-go/applyconfigurations/autoscaling/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/vane/vane/pkg/client"
)

func TestStatusIsWrittenOnlyThroughItsSubresource(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := create(t, c, c.widget("a"))
		stale := w.DeepCopy()
		expect := func(err error, color, phase string) {
			t.Helper()
			must(t, err)
			equal(t, []string{w.Spec.Color, w.Status.Phase}, []string{color, phase})
			equal(t, stored(t, c, w), w)
		}
		w.Spec.Color, w.Status.Phase = "a", "a"
		expect(c.Update(t.Context(), w), "a", "")
		w.Spec.Color, w.Status.Phase = "b", "b"
		expect(c.Status().Update(t.Context(), w), "a", "b")
		expect(c.Patch(t.Context(), w, merge(`{"spec":{"color":"c"},"status":{"phase":"c"}}`)), "c", "b")
		expect(c.Status().Patch(t.Context(), w, merge(`{"spec":{"color":"d"},"status":{"phase":"d"}}`)), "c", "d")
		refused(t, c.Status().Update(t.Context(), stale), metav1.StatusReasonConflict)
	})
}

func TestOnlySomeKindsHaveAStatusSubresource(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		refused(t, c.Status().Update(t.Context(), create(t, c, c.configMap("a"))), metav1.StatusReasonNotFound)
		d := create(t, c, c.deployment("a"))
		d.Status.Replicas = 2
		must(t, c.Status().Update(t.Context(), d))
		equal(t, stored(t, c, d).Status.Replicas, 2)
	})
}

func TestScaleReadsAndWritesTheReplicaCount(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx, sub := t.Context(), c.SubResource("scale")
		d := create(t, c, c.deployment("a"))
		scale := &autoscalingv1.Scale{}
		must(t, sub.Get(ctx, d, scale))
		equal(t, scale.Spec.Replicas, 2)
		equal(t, scale.Status.Selector, "app=a")

		stale := scale.DeepCopy()
		scale.Spec.Replicas = 0
		must(t, sub.Update(ctx, d, client.WithSubResourceBody(scale)))
		equal(t, *stored(t, c, d).Spec.Replicas, 0)
		refused(t, sub.Update(ctx, d, client.WithSubResourceBody(stale)), metav1.StatusReasonConflict)

		must(t, sub.Patch(ctx, d, merge(`{"spec":{"replicas":4}}`), client.WithSubResourceBody(scale)))
		equal(t, scale.Spec.Replicas, 4)

		body := autoscalingv1ac.Scale().WithName("a").WithSpec(autoscalingv1ac.ScaleSpec().WithReplicas(5))
		must(t, sub.Apply(ctx, appsv1ac.Deployment("a", c.namespace), alice, client.ForceOwnership,
			&client.SubResourceApplyOptions{SubResourceBody: body}))
		equal(t, *stored(t, c, d).Spec.Replicas, 5)
		refused(t, sub.Get(ctx, c.deployment("b"), scale), metav1.StatusReasonNotFound)
	})
}

func TestAScaleUpdateIgnoresTheRestOfItsParent(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		stale := create(t, c, c.deployment("a"))
		must(t, c.Patch(t.Context(), c.deployment("a"), merge(`{"spec":{"minReadySeconds":9}}`)))
		scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 3}}
		must(t, c.SubResource("scale").Update(t.Context(), stale, client.WithSubResourceBody(scale)))
		spec := stored(t, c, stale).Spec
		equal(t, []int32{*spec.Replicas, spec.MinReadySeconds}, []int32{3, 9})
	})
}

func TestAnApplyWithABodyAnswersInTheObject(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		d := create(t, c, c.deployment("a"))
		apply := func(sub string, obj, body runtime.ApplyConfiguration) {
			t.Helper()
			before, err := json.Marshal(body)
			must(t, err)
			must(t, c.SubResource(sub).Apply(t.Context(), obj, alice, client.ForceOwnership, &client.SubResourceApplyOptions{SubResourceBody: body}))
			after, err := json.Marshal(body)
			must(t, err)
			equal(t, string(after), string(before))
			d = stored(t, c, d)
		}
		for _, count := range []int32{5, 0} {
			scale := autoscalingv1ac.Scale().WithSpec(autoscalingv1ac.ScaleSpec().WithReplicas(count))
			typed := appsv1ac.Deployment("a", c.namespace).WithSpec(appsv1ac.DeploymentSpec().WithReplicas(2).
				WithSelector(metav1ac.LabelSelector().WithMatchLabels(d.Spec.Selector.MatchLabels)))
			apply("scale", typed, scale)
			equal(t, typed.ResourceVersion, &d.ResourceVersion)
			equal(t, []any{*typed.Kind, *typed.Spec.Replicas, typed.Spec.Selector.MatchLabels["app"]}, []any{"Deployment", count, "a"})

			u := c.unstructured(appsv1.SchemeGroupVersion.WithKind("Deployment"), "a", nil)
			apply("scale", client.ApplyConfigurationFromUnstructured(u), scale)
			equal(t, []any{u.GetAPIVersion(), u.GetResourceVersion(), u.Object["spec"].(object)["replicas"]}, []any{"apps/v1", d.ResourceVersion, int64(count)})
		}

		parent := appsv1ac.Deployment("a", c.namespace)
		apply("status", parent, appsv1ac.Deployment("a", c.namespace).WithStatus(appsv1ac.DeploymentStatus().WithReplicas(4)))
		equal(t, parent.ResourceVersion, &d.ResourceVersion)
		equal(t, *parent.Status.Replicas, 4)
	})
}

func TestPodAndServiceAccountSubresources(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		account := create(t, c, &corev1.ServiceAccount{ObjectMeta: c.meta("runner")})
		token := &authenticationv1.TokenRequest{}
		must(t, c.SubResource("token").Create(t.Context(), account, token))
		equal(t, token.Status.Token == "", false)

		pod := &corev1.Pod{ObjectMeta: c.meta("a"), Spec: c.deployment("a").Spec.Template.Spec}
		pod.Spec.ServiceAccountName = account.Name
		create(t, c, pod)
		pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{
			EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug", Image: "debug:1"},
		}}
		must(t, c.SubResource("ephemeralcontainers").Update(t.Context(), pod))
		equal(t, len(stored(t, c, pod).Spec.EphemeralContainers), 1)

		must(t, c.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{ObjectMeta: c.meta("a")}))
		gone(t, c, pod)
	})
}

func TestAMissingStatusSubresourceIsNamed(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx, status, configMap := t.Context(), c.SubResource("status"), create(t, c, c.configMap("a"))
		for _, err := range []error{
			status.Update(ctx, configMap),
			status.Patch(ctx, configMap, merge(`{}`)),
			status.Apply(ctx, corev1ac.ConfigMap("a", c.namespace), alice),
			status.Get(ctx, configMap, &corev1.ConfigMap{}),
		} {
			refused(t, err, metav1.StatusReasonNotFound)
			equal(t, strings.Contains(err.Error(), "ConfigMap of v1 has no status subresource"), true)
		}
	})
}
