package client_test

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// form is one way to hold objects of a kind.
type form struct {
	kind   schema.GroupVersionKind
	object client.Object
	list   client.ObjectList
}

func (f form) new(namespace, name string) client.Object {
	obj := f.object.DeepCopyObject().(client.Object)
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

func forEachForm(t *testing.T, test func(t *testing.T, f form)) {
	for _, typed := range []form{
		{configMapKind, &corev1.ConfigMap{}, &corev1.ConfigMapList{}},
		{testapi.WidgetKind, &testapi.Widget{}, &testapi.WidgetList{}},
	} {
		kind := typed.kind
		untypedList, partialList := &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{}
		untypedList.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		partialList.SetGroupVersionKind(untypedList.GroupVersionKind())
		t.Run(kind.Kind+"/typed", func(t *testing.T) { test(t, typed) })
		t.Run(kind.Kind+"/unstructured", func(t *testing.T) { test(t, form{kind, untyped(kind, "", ""), untypedList}) })
		t.Run(kind.Kind+"/metadata", func(t *testing.T) { test(t, form{kind, partial(kind, "", ""), partialList}) })
	}
}

func seed(t *testing.T, c client.Client, kind schema.GroupVersionKind, namespace, name string, set labels.Set) {
	t.Helper()
	obj := untyped(kind, namespace, name)
	obj.SetLabels(set)
	must(t, c.Create(t.Context(), obj))
}

func listed(t *testing.T, c client.Client, list client.ObjectList, opts ...client.ListOption) string {
	t.Helper()
	must(t, c.List(t.Context(), list, opts...))
	var names []string
	must(t, meta.EachListItem(list, func(item runtime.Object) error {
		names = append(names, item.(client.Object).GetName())
		return nil
	}))
	return strings.Join(names, " ")
}

func TestAnObjectIsCreatedUpdatedPatchedAndDeleted(t *testing.T) {
	t.Parallel()
	forEachForm(t, func(t *testing.T, f form) {
		c, ns := setUp(t)
		ctx, obj := t.Context(), f.new(ns, "a")
		key := client.ObjectKeyFromObject(obj)
		if _, onlyMetadata := obj.(*metav1.PartialObjectMetadata); onlyMetadata {
			mentions(t, c.Create(ctx, obj), "PartialObjectMetadata")
			mentions(t, c.Update(ctx, obj), "PartialObjectMetadata")
			seed(t, c, f.kind, ns, "a", labels.Set{"step": "update"})
		} else {
			must(t, c.Create(ctx, obj))
			fails(t, c.Create(ctx, f.new(ns, "a")), apierrors.IsAlreadyExists)
			stale := obj.DeepCopyObject().(client.Object)
			obj.SetLabels(labels.Set{"step": "update"})
			must(t, c.Update(ctx, obj))
			fails(t, c.Update(ctx, stale), apierrors.IsConflict)
		}

		obj.SetAnnotations(map[string]string{"left": "over"})
		must(t, c.Get(ctx, key, obj))
		equal(t, "labels", obj.GetLabels(), map[string]string{"step": "update"})
		equal(t, "annotations that the target held", obj.GetAnnotations(), nil)

		base := obj.DeepCopyObject().(client.Object)
		obj.SetLabels(labels.Set{"patched": "yes"})
		must(t, c.Patch(ctx, obj, client.MergeFrom(base)))
		read := f.new("", "")
		must(t, c.Get(ctx, key, read))
		equal(t, "the patch's response", obj, read)
		equal(t, "labels", read.GetLabels(), map[string]string{"patched": "yes"})

		fails(t, c.Delete(ctx, obj, client.Preconditions{ResourceVersion: new(base.GetResourceVersion())}), apierrors.IsConflict)
		must(t, c.Delete(ctx, obj))
		fails(t, c.Get(ctx, key, read), apierrors.IsNotFound)
		equal(t, "the target of a failed read", read, obj)
		must(t, client.IgnoreNotFound(c.Delete(ctx, obj)))
	})
}

func TestListAndDeleteAllOfSelect(t *testing.T) {
	t.Parallel()
	forEachForm(t, func(t *testing.T, f form) {
		c, ns := setUp(t)
		in := client.InNamespace(ns)
		seed(t, c, f.kind, ns, "a", labels.Set{"app": "web", "tier": "1"})
		seed(t, c, f.kind, ns, "b", labels.Set{"app": "web"})
		seed(t, c, f.kind, ns, "c", labels.Set{"tier": "2"})

		equal(t, "all", listed(t, c, f.list, in), "a b c")
		items, err := meta.ExtractList(f.list)
		must(t, err)
		kind, err := c.GroupVersionKindFor(items[0])
		must(t, err)
		equal(t, "an item's kind", kind, f.kind)
		equal(t, "by label", listed(t, c, f.list, in, client.MatchingLabels{"app": "web"}), "a b")
		equal(t, "by two label options", listed(t, c, f.list, in, client.HasLabels{"tier"}, client.MatchingLabels{"app": "web"}), "a")
		equal(t, "by field", listed(t, c, f.list, in, client.MatchingFields{"metadata.name": "c"}), "c")
		equal(t, "first page", listed(t, c, f.list, in, client.Limit(2)), "a b")
		equal(t, "second page", listed(t, c, f.list, in, client.Continue(f.list.GetContinue())), "c")
		equal(t, "the last page's token", f.list.GetContinue(), "")
		byField := client.MatchingFieldsSelector{Selector: in.AsSelector()}
		equal(t, "first page of a namespace field", listed(t, c, f.list, byField, client.Limit(2)), "a b")
		equal(t, "its second page", listed(t, c, f.list, byField, client.Limit(2), client.Continue(f.list.GetContinue())), "c")

		must(t, c.DeleteAllOf(t.Context(), f.object, in, client.MatchingLabels{"app": "web"}))
		equal(t, "after DeleteAllOf", listed(t, c, f.list, in), "c")
	})
}

func TestWatchDeliversEventsInTheFormOfItsList(t *testing.T) {
	t.Parallel()
	forEachForm(t, func(t *testing.T, f form) {
		c, ns := setUp(t)
		events, err := c.Watch(t.Context(), f.list, &client.ListOptions{Raw: testenv.WatchStart(t)}, client.InNamespace(ns), client.HasLabels{"watched"})
		must(t, err)
		defer events.Stop()
		seed(t, c, f.kind, ns, "other", nil)
		seed(t, c, f.kind, ns, "a", labels.Set{"watched": ""})
		want := f.new("", "")
		must(t, c.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "a"}, want))
		equal(t, "first event", <-events.ResultChan(), watch.Event{Type: watch.Added, Object: want})
		must(t, c.Delete(t.Context(), want))
		equal(t, "second event", (<-events.ResultChan()).Type, watch.Deleted)
	})
}

func TestAWatchFromAnExpiredVersionDeliversTheStatus(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	// The server's history of this kind begins with its CRD, long after version 1.
	events, err := c.Watch(t.Context(), &testapi.WidgetList{}, &client.ListOptions{Namespace: ns, Raw: &metav1.ListOptions{ResourceVersion: "1"}})
	must(t, err)
	defer events.Stop()
	event := <-events.ResultChan()
	equal(t, "type", event.Type, watch.Error)
	fails(t, apierrors.FromObject(event.Object), apierrors.IsResourceExpired)
}

func TestDeleteSendsItsOptions(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	pod := &corev1.Pod{ObjectMeta: named(ns, "p"), Spec: corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
	must(t, c.Create(t.Context(), pod))
	must(t, c.Delete(t.Context(), pod, client.GracePeriodSeconds(77), client.PropagationPolicy(metav1.DeletePropagationForeground)))
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	equal(t, "grace", pod.DeletionGracePeriodSeconds, new(int64(77)))
	equal(t, "finalizers", pod.Finalizers, []string{metav1.FinalizerDeleteDependents})
}

func TestAClusterScopedKindIgnoresNamespaces(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	must(t, c.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: named("", ns)}))
	must(t, c.Get(t.Context(), client.ObjectKey{Namespace: "any", Name: ns}, &rbacv1.ClusterRole{}))
	equal(t, "roles", listed(t, c, &rbacv1.ClusterRoleList{}, client.InNamespace("any"), client.MatchingFields{"metadata.name": ns}), ns)
}

func TestOnlyUpdatesKeepATypedObjectsStatedKind(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	w := createWidget(t, c, ns, "w")
	equal(t, "after Create", w.Kind, "")
	w.SetGroupVersionKind(testapi.WidgetKind)
	must(t, c.Update(t.Context(), w))
	must(t, c.Status().Patch(t.Context(), w, client.Merge))
	equal(t, "after Update and Patch", w.GroupVersionKind(), testapi.WidgetKind)
}

func TestProtobufIsUsedForTypedBuiltInKinds(t *testing.T) {
	t.Parallel()
	const json, protobuf = runtime.ContentTypeJSON, runtime.ContentTypeProtobuf
	ns := testenv.Namespace(t)
	for _, test := range []struct {
		obj              client.Object
		configured, want string
	}{
		{&corev1.ConfigMap{ObjectMeta: named(ns, "a")}, "", protobuf},
		{&corev1.ConfigMap{ObjectMeta: named(ns, "b")}, json, json},
		{untyped(configMapKind, ns, "c"), "", json},
		{&testapi.Widget{ObjectMeta: named(ns, "d")}, protobuf, json},
	} {
		var got []string
		config := observed(t, func(req *http.Request, resp *http.Response) error {
			got = []string{req.Header.Get("Content-Type"), resp.Header.Get("Content-Type")}
			return nil
		})
		config.ContentType = test.configured
		must(t, connect(t, config, client.Options{}).Create(t.Context(), test.obj))
		equal(t, "content types for "+test.obj.GetName(), got, []string{test.want, test.want})
	}
}
