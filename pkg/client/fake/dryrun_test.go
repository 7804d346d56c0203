package fake_test

import (
	"strings"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func TestADryRunFailsWhereTheWriteWould(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx, dry := t.Context(), client.NewDryRunClient(c)
		old := create(t, c, c.widget("a"))
		must(t, c.Patch(ctx, old.DeepCopy(), merge(`{"spec":{"color":"blue"}}`)))
		current := func() *testapi.Widget { return stored(t, c, old) }
		absent := c.widget("absent")
		absent.ResourceVersion = old.ResourceVersion
		going := c.widget("going")
		going.Finalizers = []string{hold}
		must(t, c.Delete(ctx, create(t, c, going)))
		config := func(name string) runtime.ApplyConfiguration {
			return client.ApplyConfigurationFromUnstructured(c.unstructured(testapi.WidgetKind, name, nil))
		}
		oldVersion := client.Preconditions{ResourceVersion: &old.ResourceVersion}
		locked := client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})

		d, scale := create(t, c, c.deployment("a")), dry.SubResource("scale")
		oldScale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{ResourceVersion: d.ResourceVersion}}
		must(t, c.Patch(ctx, d, merge(`{"spec":{"replicas":3}}`)))
		create(t, c, &corev1.ServiceAccount{ObjectMeta: c.meta("default")})
		pod := create(t, c, &corev1.Pod{ObjectMeta: c.meta("a"), Spec: d.Spec.Template.Spec})
		evict := func(pod client.Object, o *metav1.DeleteOptions) error {
			return dry.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: o})
		}

		shared := c.widget("shared")
		for _, name := range []string{"a", "b"} {
			shared.OwnerReferences = append(shared.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: types.UID(name), Controller: new(true)})
		}

		for want, errs := range map[metav1.StatusReason]map[string]error{
			metav1.StatusReasonAlreadyExists: {"create": dry.Create(ctx, c.widget("a")), "create a copy": dry.Create(ctx, current())},
			metav1.StatusReasonNotFound: {
				"update":        dry.Update(ctx, absent),
				"patch":         dry.Patch(ctx, absent, merge(`{}`)),
				"delete":        dry.Delete(ctx, absent),
				"update status": dry.Status().Update(ctx, absent),
				"patch status":  dry.Status().Patch(ctx, absent, merge(`{}`)),
				"apply status":  dry.Status().Apply(ctx, config("absent"), alice),
				"no status":     dry.Status().Update(ctx, create(t, c, c.configMap("a"))),
				"update scale":  scale.Update(ctx, c.deployment("absent"), client.WithSubResourceBody(&autoscalingv1.Scale{})),
				"patch scale":   scale.Patch(ctx, c.deployment("absent"), merge(`{}`)),
				"evict":         evict(&corev1.Pod{ObjectMeta: c.meta("absent")}, nil),
			},
			metav1.StatusReasonConflict: {
				"update":        dry.Update(ctx, old.DeepCopy()),
				"patch":         dry.Patch(ctx, old.DeepCopy(), locked),
				"delete":        dry.Delete(ctx, old, oldVersion),
				"delete all":    dry.DeleteAllOf(ctx, old, client.InNamespace(c.namespace), oldVersion),
				"update status": dry.Status().Update(ctx, old.DeepCopy()),
				"patch status":  dry.Status().Patch(ctx, old.DeepCopy(), locked),
				"update scale":  scale.Update(ctx, d, client.WithSubResourceBody(oldScale)),
				"evict":         evict(pod, &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: new("12345")}}),
			},
			metav1.StatusReasonInvalid: {
				"no name":        dry.Create(ctx, c.widget("")),
				"name":           dry.Create(ctx, c.widget("Not_A_Name")),
				"applied name":   dry.Apply(ctx, config("Not_A_Name"), alice),
				"namespace name": dry.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a.b"}}),
				"label":          dry.Patch(ctx, current(), merge(`{"metadata":{"labels":{"a":"two words"}}}`)),
				"annotation":     dry.Patch(ctx, current(), merge(`{"metadata":{"annotations":{"two words":""}}}`)),
				"controllers":    dry.Create(ctx, shared),
				"late finalizer": dry.Patch(ctx, going, merge(`{"metadata":{"finalizers":["test.vane.dev/late"]}}`)),
				"create options": dry.Create(ctx, c.widget("b"), client.FieldValidation("Picky")),
				"update options": dry.Update(ctx, current(), client.FieldOwner(strings.Repeat("a", 129))),
				"patch options":  dry.Patch(ctx, current(), merge(`{}`), client.ForceOwnership),
				"delete options": dry.Delete(ctx, current(), client.PropagationPolicy("Sideways")),
				"delete all":     dry.DeleteAllOf(ctx, old, client.InNamespace(c.namespace), client.PropagationPolicy("Sideways")),
				"dry run value":  c.Create(ctx, c.widget("b"), &client.CreateOptions{DryRun: []string{"Some"}}),
			},
			metav1.StatusReasonUnsupportedMediaType: {
				"strategic patch": dry.Patch(ctx, current(), client.RawPatch(types.StrategicMergePatchType, []byte(`{}`))),
			},
		} {
			for name, err := range errs {
				t.Run(string(want)+" "+name, func(t *testing.T) { refused(t, err, want) })
			}
		}

		must(t, dry.Create(ctx, &rbacv1.Role{ObjectMeta: c.meta("system:Reader")}))
		must(t, dry.Create(ctx, absent)) // whose version only the storage would refuse
		must(t, evict(pod, nil))
		must(t, scale.Patch(ctx, d.DeepCopy(), merge(`{"spec":{"replicas":9}}`), client.WithSubResourceBody(&autoscalingv1.Scale{})))
		must(t, dry.Patch(ctx, going.DeepCopy(), merge(`{"metadata":{"finalizers":null}}`)))
		equal(t, stored(t, c, pod), pod)
		equal(t, stored(t, c, d), d)
		equal(t, stored(t, c, going).Finalizers, []string{hold})
	})
}

func TestADryRunIsAnswered(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := c.widget("")
		w.GenerateName = "a-"
		must(t, c.Create(t.Context(), w, client.DryRunAll))
		equal(t, len(w.Name), len("a-12345"))

		version := create(t, c, w).ResourceVersion
		must(t, c.Patch(t.Context(), w, merge(`{"spec":{"color":"blue"}}`), client.DryRunAll))
		equal(t, w.Spec.Color, "blue")
		equal(t, w.ResourceVersion, version)
	})
}

func TestADryRunSendsNoEventAndUsesNoVersion(t *testing.T) {
	t.Parallel()
	c := on(newBuilder().WithGlobalResourceVersionCounter())
	ctx, dry, w := t.Context(), client.NewDryRunClient(c), create(t, c, c.widget("a"))
	events, err := c.Watch(ctx, &testapi.WidgetList{})
	must(t, err)
	defer events.Stop()
	must(t, dry.Create(ctx, c.widget("b")))
	must(t, dry.Update(ctx, w))
	must(t, dry.Patch(ctx, w, merge(`{"spec":{"color":"blue"}}`)))
	must(t, dry.Delete(ctx, w))
	must(t, dry.DeleteAllOf(ctx, w, client.InNamespace(c.namespace)))
	equal(t, create(t, c, c.widget("c")).ResourceVersion, "2")
	equal(t, nextEvent(t, events).Object.(*testapi.Widget).Name, "c")
}
