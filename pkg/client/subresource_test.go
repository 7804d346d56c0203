package client_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	autoscalingv1ac "k8s.io/client-go/applyconfigurations/autoscaling/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func createDeployment(t *testing.T, c client.Client, ns string) *appsv1.Deployment {
	t.Helper()
	set := map[string]string{"app": "web"}
	d := &appsv1.Deployment{ObjectMeta: named(ns, "web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: set},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: set},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:1"}}},
		},
	}}
	must(t, c.Create(t.Context(), d))
	return d
}

func TestStatusWritesChangeOnlyTheStatus(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	w := createWidget(t, c, ns, "w")
	w.Spec.Color, w.Status.Phase = "blue", "Updated"
	must(t, c.Status().Update(t.Context(), w))
	base := w.DeepCopy()
	w.Status.Message = "patched"
	must(t, c.Status().Patch(t.Context(), w, client.MergeFrom(base)))
	u := untyped(testapi.WidgetKind, ns, "w")
	u.Object["status"] = map[string]any{"replicas": int64(3)}
	must(t, c.Status().Apply(t.Context(), client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("test")))

	got := stored(t, c, w)
	equal(t, "color", got.Spec.Color, "red")
	equal(t, "status", got.Status, testapi.WidgetStatus{Phase: "Updated", Message: "patched", Replicas: 3})
	equal(t, "the version that Apply returned", u.GetResourceVersion(), got.ResourceVersion)
}

func TestScaleIsReadAndWrittenForBuiltInAndCustomKinds(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	ctx, scales := t.Context(), c.SubResource("scale")
	for _, obj := range []client.Object{createDeployment(t, c, ns), createWidget(t, c, ns, "w")} {
		scale := &autoscalingv1.Scale{}
		must(t, scales.Get(ctx, obj, scale))
		equal(t, "replicas", scale.Spec.Replicas, 1)
		scale.Spec.Replicas = 2
		must(t, scales.Update(ctx, obj, client.WithSubResourceBody(scale)))
		base := scale.DeepCopy()
		scale.Spec.Replicas++
		must(t, scales.Patch(ctx, obj, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}), client.WithSubResourceBody(scale)))

		u := &unstructured.Unstructured{}
		must(t, scales.Get(ctx, obj, u))
		equal[any](t, "spec", u.Object["spec"], map[string]any{"replicas": int64(3)})
		mentions(t, scales.Get(ctx, obj, &corev1.Pod{}), "it is a Scale")
	}

	body := autoscalingv1ac.Scale().WithSpec(autoscalingv1ac.ScaleSpec().WithReplicas(7))
	must(t, scales.Apply(ctx, appsv1ac.Deployment("web", ns), &client.SubResourceApplyOptions{SubResourceBody: body}, client.FieldOwner("test"), client.ForceOwnership))
	d := &appsv1.Deployment{}
	must(t, c.Get(ctx, client.ObjectKey{Namespace: ns, Name: "web"}, d))
	equal(t, "applied replicas", *d.Spec.Replicas, 7)
}

func TestTokensBindingsAndEvictionsAreCreated(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	ctx := t.Context()
	account := &corev1.ServiceAccount{ObjectMeta: named(ns, "robot")}
	must(t, c.Create(ctx, account))
	token := &authenticationv1.TokenRequest{}
	must(t, c.SubResource("token").Create(ctx, account, token))
	if token.Status.Token == "" {
		t.Error("the response's token wasn't read")
	}

	pod := &corev1.Pod{ObjectMeta: named(ns, "p"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
	must(t, c.Create(ctx, pod))
	must(t, c.SubResource("binding").Create(ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}}))
	must(t, c.Get(ctx, client.ObjectKeyFromObject(pod), pod))
	equal(t, "node", pod.Spec.NodeName, "node")
	must(t, c.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: metav1.NewDeleteOptions(0)}))
	fails(t, c.Get(ctx, client.ObjectKeyFromObject(pod), pod), apierrors.IsNotFound)
	fails(t, c.Status().Update(ctx, account), apierrors.IsNotFound)
}

func TestApplyConflictsUnlessForced(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	setting := func(value string) *corev1ac.ConfigMapApplyConfiguration {
		return corev1ac.ConfigMap("a", ns).WithData(map[string]string{"key": value})
	}
	fails(t, c.Apply(t.Context(), setting("1")), apierrors.IsInvalid)
	must(t, c.Apply(t.Context(), setting("1"), client.FieldOwner("first")))
	fails(t, c.Apply(t.Context(), setting("2"), client.FieldOwner("second")), apierrors.IsConflict)
	forced := setting("2")
	must(t, c.Apply(t.Context(), forced, client.FieldOwner("second"), client.ForceOwnership))

	cm := untyped(configMapKind, ns, "a")
	cm.Object["data"] = map[string]any{"key": "3"}
	fails(t, c.Patch(t.Context(), cm, client.Apply, client.FieldOwner("third")), apierrors.IsConflict)
	must(t, c.Patch(t.Context(), cm, client.Apply, client.FieldOwner("third"), client.ForceOwnership))
	equal(t, "managers", managers(cm), []string{"third"})
	equal(t, "the UID that Apply returned", forced.UID, new(cm.GetUID()))
}
