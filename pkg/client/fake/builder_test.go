package fake_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/client/interceptor"
)

func TestFirstObjectsAreStoredAsGiven(t *testing.T) {
	a, b := local.widget("a"), local.widget("b")
	b.ResourceVersion, b.Status.Phase = "5", "Ready"
	b.Finalizers, b.DeletionTimestamp = []string{hold}, new(metav1.Now())
	c := on(newBuilder().WithStatusSubresource(a).WithObjects(a, b).
		WithLists(&testapi.WidgetList{Items: []testapi.Widget{*local.widget("c")}}).
		WithRuntimeObjects(local.unstructured(testapi.WidgetKind, "d", nil)))

	equal(t, widgetNames(t, c), []string{"a", "b", "c", "d"})
	equal(t, a.ResourceVersion, "999")
	equal(t, stored(t, c, a), a)
	equal(t, stored(t, c, b).Status.Phase, "Ready")
	b.Finalizers = nil
	must(t, c.Update(t.Context(), b)) // although its deletion timestamp has nanoseconds
	gone(t, c, b)
}

func TestResourceVersionsCountPerObjectOrGlobally(t *testing.T) {
	versions := func(b *fake.ClientBuilder) []string {
		first := local.widget("a")
		c := on(b.WithObjects(first))
		second := create(t, c, c.configMap("b"))
		must(t, c.Update(t.Context(), first))
		refused(t, c.Create(t.Context(), second), metav1.StatusReasonBadRequest)
		return []string{second.ResourceVersion, first.ResourceVersion}
	}
	equal(t, versions(newBuilder()), []string{"1", "1000"})
	equal(t, versions(newBuilder().WithGlobalResourceVersionCounter()), []string{"2", "3"})
}

func TestCreateChangesOnlyWhatItDecides(t *testing.T) {
	c := on(newBuilder())
	cm := c.configMap("a")
	cm.Labels, cm.CreationTimestamp = map[string]string{}, metav1.NewTime(time.Unix(1, 500))
	want := cm.DeepCopy()
	want.ResourceVersion = "1"
	cm.Kind = "ConfigMap"
	equal(t, create(t, c, cm), want)
	equal(t, stored(t, c, cm).ManagedFields, nil)
}

func TestStatusIsAPlainFieldUntilDeclared(t *testing.T) {
	w := local.widget("a")
	c := on(newBuilder().WithObjects(w))
	w.Status.Phase = "Ready"
	refused(t, c.Status().Update(t.Context(), w), metav1.StatusReasonNotFound)
	must(t, c.Update(t.Context(), w))
	equal(t, stored(t, c, w).Status.Phase, "Ready")
}

func TestUpdatingMetadataKeepsTheRest(t *testing.T) {
	c := on(newBuilder().WithObjects(local.configMap("a")))
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: c.meta("a")}
	partial.Labels = map[string]string{"new": "label"}
	must(t, c.Update(t.Context(), partial))
	cm := stored(t, c, c.configMap("a"))
	equal(t, []string{cm.Labels["new"], cm.Data["k"]}, []string{"label", "v"})
}

var gadgetKind = schema.GroupVersionKind{Group: "other.example", Version: "v1", Kind: "Gadget"}

func TestKindsOutsideTheSchemeWorkUnstructured(t *testing.T) {
	seeded := local.unstructured(gadgetKind, "a", map[string]any{"size": 3, "items": []any{"not a list object"}})
	c := on(newBuilder().WithObjects(seeded).WithStatusSubresource(seeded))
	must(t, c.Status().Patch(t.Context(), seeded, merge(`{"size":4,"status":{"ok":true}}`)))
	create(t, c, c.unstructured(gadgetKind, "b", nil))

	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(gadgetKind)
	must(t, c.List(t.Context(), list))
	equal(t, len(list.Items), 2)
	equal(t, []any{list.Items[0].Object["size"], list.Items[0].Object["status"]}, []any{int64(3), map[string]any{"ok": true}})
	equal(t, scheme.Recognizes(gadgetKind), false)
}

func TestTypesOutsideTheSchemeAreRefused(t *testing.T) {
	err := fake.NewFakeClient().Create(t.Context(), local.widget("a"))
	equal(t, runtime.IsNotRegisteredError(err), true)
}

func byTag(obj client.Object) []string { return obj.(*testapi.Widget).Spec.Tags }

func TestFieldSelectorsUseIndexes(t *testing.T) {
	a, b := local.widget("a"), local.widget("b")
	a.Spec.Tags, b.Spec.Tags, b.Spec.Color = []string{"x", "y"}, []string{"y"}, "blue"
	c := on(newBuilder().WithObjects(a, b).WithIndex(a, "tag", byTag).WithInterceptorFuncs(interceptor.Funcs{}))
	equal(t, widgetNames(t, c, client.MatchingFields{"tag": "x"}), []string{"a"})

	both := client.MatchingFields{"tag": "y", "color": "blue"}
	mentions(t, c.List(t.Context(), &testapi.WidgetList{}, both), "no index with name color")
	byColor := func(obj client.Object) []string { return []string{obj.(*testapi.Widget).Spec.Color} }
	must(t, fake.AddIndex(c.WithWatch, a, "color", byColor))
	equal(t, widgetNames(t, c, both), []string{"b"})
	mentions(t, fake.AddIndex(c.WithWatch, a, "color", byColor), "already exists")

	negated := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("tag", "x")}
	mentions(t, c.List(t.Context(), &testapi.WidgetList{}, negated), "key=val")
}

func TestTheRESTMapperAnswersForScope(t *testing.T) {
	_, err := newBuilder().Build().IsObjectNamespaced(&testapi.Widget{})
	equal(t, meta.IsNoMatchError(err), true)
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{testapi.GroupVersion})
	mapper.Add(testapi.WidgetKind, meta.RESTScopeNamespace)
	namespaced, err := newBuilder().WithRESTMapper(mapper).Build().IsObjectNamespaced(&testapi.Widget{})
	must(t, err)
	equal(t, namespaced, true)
}

func TestATrackerIsSharedWithItsOwner(t *testing.T) {
	for name, newTracker := range map[string]func(*runtime.Scheme) clienttesting.ObjectTracker{
		"plain": func(s *runtime.Scheme) clienttesting.ObjectTracker { return clienttesting.NewObjectTracker(s, nil) },
		"field-managed": func(s *runtime.Scheme) clienttesting.ObjectTracker {
			return clienttesting.NewFieldManagedObjectTracker(s, nil, applyconfigurations.NewTypeConverter(s))
		},
	} {
		t.Run(name, func(t *testing.T) {
			own := testapi.Scheme()
			tracker := newTracker(own)
			c := on(fake.NewClientBuilder().WithScheme(own).WithObjectTracker(tracker).WithObjects(local.unstructured(gadgetKind, "g", nil)))
			must(t, tracker.Add(local.widget("a")))
			equal(t, widgetNames(t, c), []string{"a"})
			gadgets := &unstructured.UnstructuredList{}
			gadgets.SetGroupVersionKind(gadgetKind)
			must(t, c.List(t.Context(), gadgets))
			equal(t, len(gadgets.Items), 1)

			for _, value := range []string{"1", "2", "3"} {
				must(t, c.Apply(t.Context(), c.data("x", value), alice))
			}
			obj, err := tracker.Get(corev1.SchemeGroupVersion.WithResource("configmaps"), c.namespace, "a")
			must(t, err)
			equal(t, obj.(*corev1.ConfigMap).Data["x"], "3")
		})
	}
}

func TestTypeConvertersReplaceTheDefaults(t *testing.T) {
	c := on(newBuilder().WithTypeConverters(managedfields.NewDeducedTypeConverter()))
	must(t, c.Apply(t.Context(), c.data("x", "1").WithFinalizers("a/a"), alice))
	// Without ConfigMap's schema, finalizers are one value and not a set.
	refused(t, c.Apply(t.Context(), c.data("x", "1").WithFinalizers("b/b"), bob), metav1.StatusReasonConflict)

	c = on(newBuilder().WithTypeConverters(applyconfigurations.NewTypeConverter(scheme)))
	mentions(t, c.Create(t.Context(), c.widget("a")), "no type converter accepts Widget")
}

func TestAWatchEndsWithItsContext(t *testing.T) {
	for _, opts := range [][]client.ListOption{nil, {client.HasLabels{"a"}}} {
		ctx, cancel := context.WithCancel(t.Context())
		events, err := newBuilder().Build().Watch(ctx, &testapi.WidgetList{}, opts...)
		cancel()
		must(t, err)
		equal(t, nextEvent(t, events).Type, "")
	}
}

func TestUnsupportedSubresourcesNameTheWayOut(t *testing.T) {
	c := on(newBuilder().WithObjects(local.widget("a")))
	mentions(t, c.SubResource("log").Get(t.Context(), c.widget("a"), c.widget("")), "interceptor.Funcs")
	mentions(t, c.SubResource("scale").Patch(t.Context(), c.widget("a"), merge(`{}`)), "interceptor.Funcs")
	refused(t, c.SubResource("eviction").Create(t.Context(), c.widget("a"), &policyv1.Eviction{}), metav1.StatusReasonNotFound)
	refused(t, c.SubResource("token").Create(t.Context(), c.widget("a"), &policyv1.Eviction{}), metav1.StatusReasonBadRequest)
}

func TestMisusePanicsWithTheCause(t *testing.T) {
	deleted, misowned := local.widget("a"), local.widget("a")
	deleted.DeletionTimestamp = new(metav1.Now())
	misowned.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "alice"}}
	for cause, misuse := range map[string]func(){
		"already exists":        func() { newBuilder().WithObjects(local.widget("a"), local.widget("a")).Build() },
		"no finalizers":         func() { newBuilder().WithObjects(deleted).Build() },
		"invalid managedFields": func() { newBuilder().WithObjects(misowned).Build() },
		"no kind is registered": func() { fake.NewFakeClient(local.widget("a")) },
		"index tag":             func() { newBuilder().WithIndex(deleted, "tag", byTag).WithIndex(deleted, "tag", byTag) },
		"needs a fake client":   func() { _ = fake.AddIndex(client.NewDryRunClient(fake.NewFakeClient()), deleted, "tag", byTag) },
		"cannot be combined": func() {
			newBuilder().WithObjectTracker(clienttesting.NewObjectTracker(scheme, nil)).
				WithTypeConverters(managedfields.NewDeducedTypeConverter()).Build()
		},
	} {
		t.Run(cause, func(t *testing.T) {
			defer func() { mentions(t, fmt.Errorf("panic: %v", recover()), cause) }()
			misuse()
		})
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that mentions %q", err, text)
	}
}

func TestWatchToleratesANilContext(t *testing.T) {
	var none context.Context
	c := fake.NewClientBuilder().Build()
	w, err := c.Watch(none, &corev1.ConfigMapList{})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Stop()
	if err := c.Create(none, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}); err != nil {
		t.Fatal(err)
	}
	if got := (<-w.ResultChan()).Object.(*corev1.ConfigMap); got.Name != "a" {
		t.Errorf("the event is of %q", got.Name)
	}
}

func TestEachBuildGivesAClientOfItsOwn(t *testing.T) {
	b := newBuilder().WithObjects(local.widget("a"))
	first, second := on(b), on(b)
	must(t, first.Delete(t.Context(), local.widget("a")))
	equal(t, widgetNames(t, second), []string{"a"})
}

func TestYourOwnTrackerTakesInvalidManagedFields(t *testing.T) {
	misowned := local.configMap("a")
	misowned.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "bob"}}
	for _, write := range []func(backend) error{
		func(c backend) error { return c.Apply(t.Context(), c.data("x", "1"), alice) },
		func(c backend) error { return c.Patch(t.Context(), c.configMap("a"), merge(`{"data":{"x":"1"}}`)) },
	} {
		c := on(newBuilder().WithObjectTracker(clienttesting.NewObjectTracker(scheme, nil)).WithObjects(misowned).WithReturnManagedFields())
		equal(t, stored(t, c, misowned).ManagedFields, misowned.ManagedFields)
		must(t, write(c))
		equal(t, stored(t, c, misowned).Data, map[string]string{"k": "v", "x": "1"})
	}
}
