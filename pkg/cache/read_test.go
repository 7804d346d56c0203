package cache_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func TestAReadEqualsTheServersInEveryForm(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	configMap := f.configMap("a", "1")
	configMap.BinaryData = map[string][]byte{"key": {0, 1, 2}}
	f.must(f.other.Create(t.Context(), configMap))
	widget := formsOf(testapi.WidgetKind)[1].new().(*unstructured.Unstructured)
	widget.SetNamespace(f.namespace)
	widget.SetName("a")
	widget.Object["spec"] = map[string]any{"size": "1Gi", "replicas": int64(2), "extra": "not in the Go type"}
	f.must(f.other.Create(t.Context(), widget))

	for _, kind := range []schema.GroupVersionKind{configMapKind, testapi.WidgetKind} {
		for _, form := range formsOf(kind) {
			want, got := form.new(), form.new()
			got.SetAnnotations(map[string]string{"stale": "must go"})
			f.must(errors.Join(f.other.Get(t.Context(), f.key("a"), want), f.cache.Get(t.Context(), f.key("a"), got)))
			want.GetObjectKind().SetGroupVersionKind(kind)
			if diff := cmp.Diff(want, got); diff != "" || len(got.GetManagedFields()) == 0 && kind == testapi.WidgetKind {
				t.Errorf("%s as %s: %s", kind.Kind, form, diff)
			}
			f.wantListed(describe(want), form.list)
			if err := f.cache.Get(t.Context(), f.key("none"), got); !apierrors.IsNotFound(err) {
				t.Errorf("a missing %s: %v", form, err)
			}
		}
	}
	if watches := f.requests("widgets", true); watches != 2 {
		t.Errorf("%d watches of Widgets, want one for whole objects and one for metadata", watches)
	}
}

func byValue(obj client.Object) []string { return []string{obj.GetLabels()["value"]} }

// either is a selector that its Requirements, those of the first, don't describe.
type either struct {
	labels.Selector
	second labels.Selector
}

func (e either) Matches(l labels.Labels) bool { return e.Selector.Matches(l) || e.second.Matches(l) }

func TestListAsksASelectorOfTheUsersOwnType(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	for name, value := range map[string]string{"a": "1", "b": "2", "c": "3"} {
		f.must(f.other.Create(t.Context(), f.configMap(name, value)))
	}
	f.start()
	f.wantListed("a=1 c=3", &corev1.ConfigMapList{}, client.MatchingLabelsSelector{Selector: either{valueIs("1"), valueIs("3")}})
}

func TestListSelectsByLabelsIndexesAndPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "before", byValue))
	for name, value := range map[string]string{"a": "1", "b": "2", "c": "1"} {
		f.must(f.other.Create(t.Context(), f.configMap(name, value)))
	}
	f.start()
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "after", func(obj client.Object) []string { return []string{obj.GetName(), "all"} }))

	list := &corev1.ConfigMapList{}
	f.wantListed("a=1 c=1", list, client.MatchingLabels{"value": "1"})
	f.wantListed("", list, client.MatchingLabelsSelector{Selector: labels.Nothing()})
	f.wantListed("b=2", list, client.MatchingFields{"before": "2"}, client.InNamespace(f.namespace))
	f.wantListed("c=1", list, client.MatchingFields{"before": "1", "after": "c"})
	f.wantListed("a=1 b=2", list, client.Limit(2))
	f.wantListed("c=1", list, client.Limit(2), client.Continue(list.Continue))
	if list.Continue != "" {
		t.Errorf("the last page has the token %q", list.Continue)
	}

	f.must(f.other.Update(t.Context(), f.configMap("a", "2")))
	f.awaitListed("a=2 b=2", list, client.MatchingFields{"before": "2", "after": "all"})

	for want, opt := range map[string]client.ListOption{
		"Index with name field:unindexed does not exist; add it with IndexField": client.MatchingFields{"unindexed": "x"},
		"non-exact field matches are not supported":                              client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("before", "1")},
		"continue token": client.Continue("from the server"),
		"because of unknown namespace for the cache": client.InNamespace("default"),
	} {
		if err := f.cache.List(t.Context(), list, opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want an error with %q", opt, err, want)
		}
	}
	if err := f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "before", byValue); err == nil {
		t.Error("a second index took the same name")
	}
}

func TestReadsAreCopiesUnlessSharingIsAsked(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{ByObject: map[client.Object]cache.ByObject{&testapi.Widget{}: {UnsafeDisableDeepCopy: new(true)}}}).start()
	f.must(errors.Join(f.client.Create(t.Context(), f.configMap("a", "1")), f.client.Create(t.Context(), f.widget("a", "1"))))
	shared := func(obj client.Object, opts ...client.GetOption) bool {
		f.must(f.cache.Get(t.Context(), f.key("a"), obj, opts...))
		obj.GetLabels()["scribble"] = "x"
		defer delete(obj.GetLabels(), "scribble")
		f.must(f.cache.Get(t.Context(), f.key("a"), obj, opts...))
		return obj.GetLabels()["scribble"] != ""
	}
	if shared(&corev1.ConfigMap{}) || !shared(&corev1.ConfigMap{}, client.UnsafeDisableDeepCopy) ||
		!shared(&testapi.Widget{}) || shared(&testapi.Widget{}, client.UnsafeDisableDeepCopyOption(false)) {
		t.Error("sharing doesn't follow the options")
	}
	f.must(f.other.Patch(t.Context(), f.widget("a", ""), setValue("2")))
	f.awaitListed("a=2", &testapi.WidgetList{})
}

func TestAReadNeedsAStartedCacheAndMaybeAnInformer(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{ReaderFailOnMissingInformer: true})
	if _, ok := errors.AsType[*cache.ErrCacheNotStarted](f.cache.List(t.Context(), &corev1.ConfigMapList{})); !ok {
		t.Error("a read before Start didn't give ErrCacheNotStarted")
	}
	f.start()
	if missing, ok := errors.AsType[*cache.ErrResourceNotCached](f.cache.List(t.Context(), &corev1.ConfigMapList{})); !ok || missing.GVK != configMapKind {
		t.Errorf("a read without an informer gave %v", missing)
	}
	_, err := f.cache.GetInformerForKind(t.Context(), configMapKind)
	f.must(err)
	f.wantListed("", &corev1.ConfigMapList{})
	if f.cache.Start(t.Context()) == nil {
		t.Error("the cache started twice")
	}
}

func TestReadsTolerateANilContext(t *testing.T) {
	t.Parallel()
	for name, selected := range map[string]bool{"in one namespace": false, "in selected namespaces": true} {
		t.Run(name, func(t *testing.T) {
			f, opts := newFixture(t), cache.Options{}
			if selected {
				opts.DefaultNamespaces = map[string]cache.Config{}
				opts.NamespaceSelector = labels.Set{corev1.LabelMetadataName: f.namespace}.AsSelector()
			}
			f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
			f.build(opts).start()

			// The first read waits for a list, the second for nothing, and the last asks the server.
			var none context.Context
			var list corev1.ConfigMapList
			f.must(f.client.Get(none, f.key("a"), &corev1.ConfigMap{}))
			if f.must(f.client.List(none, &list)); describeAll(&list) != "a=1" {
				t.Errorf("listed %q", describeAll(&list))
			}
			defer f.tap.Hold()()
			f.must(f.client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(f.namespace)))
			if err := f.client.Get(none, f.key("a"), &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
				t.Errorf("after the delete: %v", err)
			}
		})
	}
}
