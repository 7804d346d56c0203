package cache_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func valueIs(value string) labels.Selector { return labels.SelectorFromSet(labels.Set{"value": value}) }

func TestTheMostSpecificSettingWins(t *testing.T) {
	f, second, third := newFixture(t), newFixture(t), newFixture(t)
	for _, in := range []*fixture{f, second, third} {
		for i, name := range []string{"a", "b", "c", "d"} {
			value := fmt.Sprint("p", i+1)
			f.must(errors.Join(f.other.Create(t.Context(), in.configMap(name, value)), f.other.Create(t.Context(), in.widget(name, value)),
				f.other.Create(t.Context(), &corev1.Secret{ObjectMeta: in.meta(name, value)})))
		}
	}
	f.build(cache.Options{
		DefaultLabelSelector: valueIs("p1"),
		DefaultNamespaces:    map[string]cache.Config{f.namespace: {LabelSelector: valueIs("p2")}, cache.AllNamespaces: {}},
		ByObject: map[client.Object]cache.ByObject{
			&testapi.Widget{}:   {Label: valueIs("p3"), Namespaces: map[string]cache.Config{f.namespace: {}, second.namespace: {LabelSelector: valueIs("p4")}}},
			&corev1.Secret{}:    {Label: labels.Everything(), Field: fields.OneTermEqualSelector("metadata.name", "d"), Namespaces: map[string]cache.Config{}},
			&corev1.Namespace{}: {Label: labels.Everything()},
		},
	}).start()

	f.wantListed("b=p2", &corev1.ConfigMapList{}, client.InNamespace(f.namespace))
	f.wantListed("a=p1", &corev1.ConfigMapList{}, client.InNamespace(third.namespace))
	if got := f.listed(&corev1.ConfigMapList{}); strings.Count(got, "a=p1") != 2 || strings.Count(got, "b=p2") != 1 {
		t.Errorf("across namespaces: %s", got)
	}
	f.wantListed("c=p3", &testapi.WidgetList{}, client.InNamespace(f.namespace))
	f.wantListed("d=p4", &testapi.WidgetList{}, client.InNamespace(second.namespace))
	if err := f.cache.Get(t.Context(), third.key("c"), &testapi.Widget{}); err == nil || apierrors.IsNotFound(err) {
		t.Errorf("a read outside the namespaces gave %v", err)
	}
	f.wantListed("d=p4 d=p4 d=p4", &corev1.SecretList{})
	f.must(f.cache.Get(t.Context(), client.ObjectKey{Namespace: "ignored", Name: f.namespace}, &corev1.Namespace{}))
}

func TestOptionsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for want, byObject := range map[string]map[client.Object]cache.ByObject{
		"cluster-scoped": {&corev1.Node{}: {Namespaces: map[string]cache.Config{"a": {}}}},
		"Widget":         {&testapi.Widget{}: {}},
	} {
		if _, err := cache.New(f.config, cache.Options{ByObject: byObject}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	f.build(cache.Options{DefaultLabelSelector: labels.Nothing()}).start()
	if err := f.cache.List(t.Context(), &corev1.SecretList{}); err == nil || !strings.Contains(err.Error(), "matches nothing") {
		t.Errorf("a selector for nothing gave %v", err)
	}
}

func TestWithoutBookmarksNoneAreAskedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{DefaultEnableWatchBookmarks: new(false)}).start()
	f.wantListed("", &corev1.ConfigMapList{})
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	f.awaitListed("a=1", &corev1.ConfigMapList{})
	for _, r := range f.tap.Requests() {
		if r.Query.Has("allowWatchBookmarks") {
			t.Errorf("requested %v", r)
		}
	}
}

func TestStrippingManagedFieldsKeepsTheRest(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{DefaultTransform: cache.TransformStripManagedFields()}).start()
	f.must(errors.Join(f.other.Create(t.Context(), f.configMap("a", "1")), f.other.Create(t.Context(), f.widget("a", "1"))))
	for _, form := range append(formsOf(configMapKind), formsOf(testapi.WidgetKind)...) {
		obj := form.new()
		if f.must(f.cache.Get(t.Context(), f.key("a"), obj)); describe(obj) != "a=1" || obj.GetManagedFields() != nil {
			t.Errorf("%s: got %v", form, obj)
		}
	}
}

func TestReadsGiveExactlyWhatATransformReturned(t *testing.T) {
	t.Parallel()
	precise := metav1.Unix(1700000000, 123)
	f := newFixture(t).build(cache.Options{DefaultTransform: func(in any) (any, error) {
		obj := in.(client.Object)
		switch obj.GetName() {
		case "failing":
			return nil, apierrors.NewNotFound(corev1.Resource("secrets"), "something else")
		case "panicking":
			panic("as asked")
		case "inexact":
			obj.SetCreationTimestamp(precise) // no encoding keeps nanoseconds
		}
		obj.SetLabels(map[string]string{"value": "transformed"})
		return obj, nil
	}}).start()

	for _, build := range []func(string) client.Object{
		func(name string) client.Object { return f.configMap(name, "1") },
		func(name string) client.Object { return f.widget(name, "1") },
	} {
		for _, name := range []string{"plain", "inexact", "failing", "panicking"} {
			f.must(f.other.Create(t.Context(), build(name)))
		}
		for range 2 {
			for _, name := range []string{"plain", "inexact"} {
				obj := build(name)
				f.must(f.cache.Get(t.Context(), f.key(name), obj))
				if describe(obj) != name+"=transformed" || name == "inexact" && obj.GetCreationTimestamp() != precise {
					t.Errorf("got %v", obj)
				}
				obj.GetLabels()["value"] = "scribbled"
			}
		}
		for _, name := range []string{"failing", "panicking"} {
			err := f.cache.Get(t.Context(), f.key(name), build(name))
			if _, ok := errors.AsType[*cache.UndecodableError](err); !ok || apierrors.IsNotFound(err) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
	f.wantListed("inexact=transformed plain=transformed", &testapi.WidgetList{}, client.MatchingLabels{"value": "transformed"})
}

// Replicas of different releases find each other's versions by these names, in a Lease.
func TestPartitionsKeepTheirStoredNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{
		DefaultLabelSelector: valueIs("1"), DefaultFieldSelector: fields.OneTermNotEqualSelector("metadata.name", "x"),
		DefaultNamespaces: map[string]cache.Config{"b": {}, "a": {FieldSelector: fields.Everything()}, cache.AllNamespaces: {}},
	})
	f.informer(&corev1.ConfigMap{})
	var got []string
	for _, p := range f.start().cache.(hooks.Cache).Partitions() {
		got = append(got, p.Name())
	}
	name := func(namespace, byFields string) string {
		return handover.PartitionName(configMapKind.GroupKind(), strings.TrimSuffix(f.config.Host, "/")+"/", namespace, "value=1", byFields)
	}
	want := []string{name("", "metadata.name!=x,metadata.namespace!=a,metadata.namespace!=b"), name("a", ""), name("b", "metadata.name!=x")}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
