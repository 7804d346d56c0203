package cache_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func (f *fixture) wantError(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestAnIndexOfUnstructuredObjectsIsUsedOrItsAbsenceExplained(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	forms := formsOf(configMapKind)
	typed, untyped := forms[0], forms[1]
	f.must(f.cache.IndexField(t.Context(), untyped.object, "value", byValue))
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	f.must(f.other.Create(t.Context(), f.configMap("b", "2")))
	f.start()
	connect := func(options client.CacheOptions) client.Client {
		options.Reader = f.cache
		c, err := client.New(f.config, client.Options{Scheme: scheme, Cache: &options})
		f.must(err)
		return c
	}
	f.client = connect(client.CacheOptions{})
	here, two := client.InNamespace(f.namespace), client.MatchingFields{"value": "2"}
	f.wantListed("b=2", untyped.list, here, two)
	f.wantListed("", untyped.list, here, client.MatchingFields{"value": "2", "metadata.name": "a"})
	f.wantError(f.client.List(t.Context(), typed.list, two), "on the Go type that is listed (*v1.ConfigMap)")

	// Without the index, it is a read of the server as before, which alone gives a version.
	if f.wantListed("a=1", untyped.list, here, client.MatchingFields{"metadata.name": "a"}); untyped.list.GetResourceVersion() == "" {
		t.Error("a List that needs no index went to the cache")
	}
	for _, err := range []error{
		f.client.List(t.Context(), untyped.list, client.MatchingFields{"other": "2"}),
		f.client.DeleteAllOf(t.Context(), untyped.object, here, two),
		connect(client.CacheOptions{DisableFor: []client.Object{typed.object}}).List(t.Context(), untyped.list, two),
	} {
		if f.wantError(err, "none of your indexes"); !apierrors.IsBadRequest(err) {
			t.Errorf("%v has lost its reason", err)
		}
	}
}

func TestAListThatTheCacheCannotAnswerSaysWhy(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	for want, opt := range map[string]client.ListOption{
		"unknown namespace":     client.MatchingFields{"metadata.namespace": "default"},
		"a selector in the Raw": &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "a in (b"}},
		"exact resourceVersion": &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "1", ResourceVersionMatch: metav1.ResourceVersionMatchExact}},
	} {
		f.wantError(f.cache.List(t.Context(), &corev1.ConfigMapList{}, opt), want)
	}
}

func TestAnIndexOfYourOwnWinsOverTheKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "metadata.name", byValue))
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	f.start().wantListed("a=1", &corev1.ConfigMapList{}, client.MatchingFields{"metadata.name": "1"})
}

func TestTheCachesOwnSelectorsAreNeverReadAsSyntax(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string]cache.Options{
		`no label can have the value "1,value"`: {DefaultLabelSelector: labels.Set{"value": "1,value"}.AsSelector()},
		`"value!"`:                              {DefaultLabelSelector: labels.Set{"value!": "1"}.AsSelector()},
		`"metadata.name!"`:                      {DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name!", "a")},
		"matches nothing":                       {DefaultFieldSelector: fields.AndSelectors(fields.Nothing(), fields.OneTermEqualSelector("metadata.name", "a"))},
	} {
		f := newFixture(t).build(opts).start()
		f.wantError(f.cache.List(t.Context(), &corev1.ConfigMapList{}), want)
	}
}
