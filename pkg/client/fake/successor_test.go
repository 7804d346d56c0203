package fake_test

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

// succeed creates and deletes obj, and then creates it again. Only the fake takes the UIDs that it is given.
func succeed[T client.Object](t *testing.T, c backend, obj T, successor types.UID) (old, current T) {
	t.Helper()
	old, current = obj.DeepCopyObject().(T), obj
	old.SetUID("old")
	must(t, c.Delete(t.Context(), create(t, c, old)))
	current.SetUID(successor)
	return old, stored(t, c, create(t, c, current))
}

func TestAnOldCopyLeavesItsSuccessorAlone(t *testing.T) {
	t.Parallel()
	with := func(successor types.UID) func(*testing.T, backend) {
		return func(t *testing.T, c backend) {
			ctx := t.Context()
			oldWidget, w := succeed(t, c, c.widget("a"), successor)
			oldDeployment, d := succeed(t, c, c.deployment("a"), successor)
			oldAccount, _ := succeed(t, c, &corev1.ServiceAccount{ObjectMeta: c.meta("default")}, successor)
			oldPod, pod := succeed(t, c, &corev1.Pod{ObjectMeta: c.meta("a"), Spec: d.Spec.Template.Spec}, successor)
			edited := func() *testapi.Widget {
				e := oldWidget.DeepCopy()
				e.Spec.Color, e.Status.Phase = "blue", "Old"
				return e
			}
			stated := c.unstructured(testapi.WidgetKind, "a", object{"status": object{"phase": "Old"}})
			stated.SetUID(oldWidget.UID)
			scale := client.WithSubResourceBody(&autoscalingv1.Scale{})
			for name, err := range map[string]error{
				"update":        c.Update(ctx, edited()),
				"patch":         c.Patch(ctx, edited(), client.MergeFrom(oldWidget)),
				"raw patch":     c.Patch(ctx, edited(), merge(`{"spec":{"color":"blue"}}`)),
				"JSON patch":    c.Patch(ctx, edited(), client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec"}]`))),
				"apply":         c.Apply(ctx, client.ApplyConfigurationFromUnstructured(stated.DeepCopy()), alice),
				"delete":        c.Delete(ctx, oldWidget),
				"dry run":       c.Delete(ctx, oldWidget, client.DryRunAll),
				"update status": c.Status().Update(ctx, edited()),
				"patch status":  c.Status().Patch(ctx, edited(), client.MergeFrom(oldWidget)),
				"apply status":  c.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(stated.DeepCopy()), alice),
				"update scale":  c.SubResource("scale").Update(ctx, oldDeployment, scale),
				"patch scale":   c.SubResource("scale").Patch(ctx, oldDeployment, merge(`{"spec":{"replicas":9}}`), scale),
				"evict":         c.SubResource("eviction").Create(ctx, oldPod, &policyv1.Eviction{}),
				"token":         c.SubResource("token").Create(ctx, oldAccount, &authenticationv1.TokenRequest{}),
			} {
				t.Run(name, func(t *testing.T) { refused(t, err, metav1.StatusReasonNotFound) })
			}
			refused(t, c.Delete(ctx, oldWidget, client.Preconditions{UID: &oldWidget.UID}), metav1.StatusReasonConflict)
			equal(t, stored(t, c, w), w)
			equal(t, stored(t, c, d), d)
			equal(t, stored(t, c, pod), pod)

			must(t, c.Patch(ctx, c.widget("a"), merge(`{"spec":{"color":"blue"}}`)))
			must(t, c.Delete(ctx, c.widget("a")))
			gone(t, c, w)
		}
	}
	onBoth(t, with("new"))
	t.Run("fake, where only the first has a UID", func(t *testing.T) {
		with("")(t, on(newBuilder().WithStatusSubresource(&testapi.Widget{})))
	})
}

func TestAUIDIsCheckedUnlessItWasCopiedFromAnotherObject(t *testing.T) {
	t.Parallel()
	parent, child := local.widget("a"), local.configMap("a")
	parent.UID, child.UID = "parent", "child"
	c := on(newBuilder().WithObjects(parent, child))
	other := child.DeepCopy()
	other.UID = "other"
	refused(t, c.Delete(t.Context(), other), metav1.StatusReasonNotFound)
	refused(t, c.Patch(t.Context(), c.configMap("a"), merge(`{"metadata":{"uid":"other"}}`)), metav1.StatusReasonInvalid)

	copied := &corev1.ConfigMap{ObjectMeta: parent.ObjectMeta}
	refused(t, c.Update(t.Context(), copied), metav1.StatusReasonConflict)
	must(t, c.Delete(t.Context(), copied))
}

func TestTheMetadataOfADeletedParentStillAddressesItsChild(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		parent, child := c.widget("a"), c.configMap("a")
		parent.UID, child.UID = "parent", "child"
		create(t, c, child)
		must(t, c.Delete(t.Context(), create(t, c, parent)))
		must(t, c.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: parent.ObjectMeta}))
		gone(t, c, child)
	})
}
