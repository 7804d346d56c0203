package cache_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func TestOneBadObjectSparesItsKind(t *testing.T) {
	f := newFixture(t).build(cache.Options{})
	setSize := func(size string) {
		f.must(f.other.Patch(t.Context(), formWith(formsOf(testapi.WidgetKind)[1], f.key("bad")),
			client.RawPatch(types.MergePatchType, []byte(`{"spec":{"size":"`+size+`"}}`))))
	}
	f.must(errors.Join(f.other.Create(t.Context(), f.widget("bad", "1")), f.other.Create(t.Context(), f.widget("good", "2"))))
	setSize("plenty")
	before := f.metric("vane_cache_decode_errors_total", "Widget")
	f.must(f.cache.IndexField(t.Context(), &testapi.Widget{}, "value", byValue))
	events := f.events(&testapi.Widget{})
	f.start()
	testenv.Eventually(t, "both objects' events", func() bool { return events.count("initial bad=1")+events.count("initial good=2") == 2 })

	err := f.cache.Get(t.Context(), f.key("bad"), &testapi.Widget{})
	if bad, ok := errors.AsType[*cache.UndecodableError](err); !ok || bad.Key != f.key("bad") || apierrors.IsNotFound(err) ||
		!strings.Contains(err.Error(), f.key("bad").String()) || !strings.Contains(err.Error(), "spec.size") {
		t.Errorf("Get gave %v", err)
	}
	// An index can't tell whether the object would match.
	for _, opts := range [][]client.ListOption{nil, {client.MatchingFields{"value": "2"}}} {
		list := &testapi.WidgetList{}
		if _, ok := errors.AsType[*cache.UndecodableError](f.client.List(t.Context(), list, opts...)); !ok || describeAll(list) != "good=2" {
			t.Errorf("List %v gave %q; reported the bad object: %v", opts, describeAll(list), ok)
		}
	}
	f.wantListed("good=2", &testapi.WidgetList{}, client.MatchingLabels{"value": "2"})
	f.wantListed("bad=1 good=2", formsOf(testapi.WidgetKind)[1].list)

	reports := func(logged int, current float64) {
		t.Helper()
		counted, gauge := f.metric("vane_cache_decode_errors_total", "Widget")-before, f.metric("vane_cache_undecodable_objects", "Widget")
		if got := f.logged.count("doesn't fit"); got != logged || counted != float64(logged) || gauge != current {
			t.Errorf("logged %d times, counted %v, %v now; want %d and %v", got, counted, gauge, logged, current)
		}
	}
	reports(1, 1)
	setSize("lots")
	testenv.Eventually(t, "the update", func() bool { return events.count("update bad") == 1 })
	reports(2, 1)
	setSize("1Gi")
	testenv.Eventually(t, "the correction", func() bool { return events.count("update bad") == 2 })
	f.wantListed("bad=1", &testapi.WidgetList{}, client.MatchingFields{"value": "1"})
	reports(2, 0)
}

func formWith(form form, key client.ObjectKey) client.Object {
	obj := form.new()
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

// grant lets the fixture's user do these verbs with ConfigMaps, and no others.
func (f *fixture) grant(verbs ...string) { f.grantTo(f.namespace, verbs...) }

func (f *fixture) grantTo(user string, verbs ...string) {
	role := &rbacv1.Role{ObjectMeta: f.meta("user", ""), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}}}
	f.must(client.IgnoreAlreadyExists(f.other.Create(f.Context(), role.DeepCopy())))
	f.must(f.other.Update(f.Context(), role))
	f.must(client.IgnoreAlreadyExists(f.other.Create(f.Context(), &rbacv1.RoleBinding{
		ObjectMeta: f.meta("user", ""),
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "user"},
	})))
}

// awaitAccess waits until the server lets the fixture's user watch a resource.
func (f *fixture) awaitAccess(namespace, resource string) {
	testenv.Eventually(f, "access to "+resource, func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: f.namespace, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Resource: resource, Verb: "watch"},
		}}
		f.must(f.other.Create(f.Context(), review))
		return review.Status.Allowed
	})
}

func TestAForbiddenReadFailsAtOnceAndWorksOnceGranted(t *testing.T) {
	t.Parallel()
	for name, bookmarks := range map[string]bool{"streaming": true, "paged": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.config = testenv.User(t, f.namespace)
			f.grant("list")
			f.build(cache.Options{DefaultEnableWatchBookmarks: &bookmarks}).start()
			read := func() error { return f.cache.Get(f.inReconcile(), f.key("a"), &corev1.ConfigMap{}) }

			f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
			const rule = `{apiGroups: [""], resources: ["configmaps"], verbs: ["list", "watch"]}`
			if err := read(); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), rule) {
				t.Fatalf("got %v", err)
			}
			f.grant("list", "watch")
			testenv.Eventually(t, "the read to work", func() bool { return read() == nil })
		})
	}
}

func TestAnUnknownKindIsNeverNotFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	if err := f.cache.Get(t.Context(), f.key("a"), &apiextensionsv1.CustomResourceDefinition{}); !runtime.IsNotRegisteredError(err) {
		t.Errorf("a type that the scheme lacks gave %v", err)
	}
	crd := testapi.CRDInGroup("passing.vane.dev")
	obj := formsOf(testapi.WidgetKind)[1].new()
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: "v1", Kind: "Widget"})
	read := func() error { return f.cache.Get(t.Context(), f.key("a"), obj) }
	err := read()
	if _, unwrapped := err.(*meta.NoKindMatchError); !unwrapped || apierrors.IsNotFound(err) { //nolint:errorlint // Operators assert this type.
		t.Errorf("a kind that the server lacks gave %v", err)
	}

	testenv.InstallCRD(t, crd)
	testenv.Eventually(t, "the installed kind to be empty", func() bool { return apierrors.IsNotFound(read()) })
	definition := formsOf(testapi.WidgetKind)[1].new()
	definition.GetObjectKind().SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	definition.SetName(crd.Name)
	f.must(f.other.Delete(t.Context(), definition))
	testenv.Eventually(t, "the removed kind to be unknown", func() bool {
		err := read()
		return meta.IsNoMatchError(err) && !apierrors.IsNotFound(err)
	})
}

func TestAListThatTheServerRejectsFailsReadsAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("spec.nonsense", "x")}).start()
	if err := f.cache.List(t.Context(), &corev1.ConfigMapList{}); !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), "spec.nonsense") {
		t.Errorf("got %v", err)
	}
	f.tap.Handle(func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return faultproxy.Refuse(req, apierrors.NewUnauthorized("the token has expired").ErrStatus)
	})
	if err := f.cache.List(f.inReconcile(), &corev1.SecretList{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v", err)
	}
}

func TestWritesDoNotPileUpInAnInformerThatCannotList(t *testing.T) {
	f := newFixture(t)
	f.config = testenv.User(t, f.namespace)
	f.grant("create")
	f.build(cache.Options{}).start()
	read := func() error { return f.cache.Get(f.inReconcile(), f.key("a"), &corev1.ConfigMap{}) }
	if err := read(); !apierrors.IsForbidden(err) {
		t.Fatalf("got %v", err)
	}
	testenv.Eventually(t, "the permission", func() bool { return f.client.Create(t.Context(), f.configMap("a", "1")) == nil })
	testenv.Eventually(t, "the write to be dropped", func() bool { return f.metric("vane_cache_objects", "ConfigMap") == 0 })
	f.grant("list", "watch")
	testenv.Eventually(t, "the first list to show it", func() bool { return read() == nil })
}

func TestAFailingWatchIsReportedAndHoldsUpOnlyItsKind(t *testing.T) {
	f := newFixture(t).build(cache.Options{}).start()
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/secrets") {
			return faultproxy.Refuse(req, apierrors.NewInternalError(errors.New("conversion is down")).ErrStatus)
		}
		return server.RoundTrip(req)
	})
	_, err := f.cache.GetInformer(t.Context(), &corev1.Secret{}, cache.BlockUntilSynced(false))
	f.must(err)
	if !f.cache.(hooks.Cache).WaitUntilSyncedOrFailed(t.Context()) {
		t.Error("the cache doesn't say that it is failing")
	}
	f.wantListed("", &corev1.ConfigMapList{})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.cache.List(ended, &corev1.SecretList{}); !apierrors.IsTimeout(err) || !strings.Contains(err.Error(), "conversion is down") {
		t.Errorf("a read that gave up got %v", err)
	}
	if f.cache.WaitForCacheSync(ended) {
		t.Error("the cache claims to have synced")
	}
	testenv.Eventually(t, "the log and the metrics to show it", func() bool {
		return f.logged.count("conversion is down") > 1 && f.metric("vane_cache_watch_errors_total", "Secret") > 1 &&
			f.metric("vane_cache_seconds_since_last_contact", "Secret") > f.metric("vane_cache_seconds_since_last_contact", "ConfigMap")
	})
	f.tap.Handle(nil)
	f.wantListed("", &corev1.SecretList{})
}

func TestAWatchErrorHandlerReplacesTheLog(t *testing.T) {
	t.Parallel()
	f, handled := newFixture(t), &journal{}
	f.config = testenv.User(t, f.namespace)
	f.build(cache.Options{DefaultWatchErrorHandler: func(_ context.Context, r *toolscache.Reflector, err error) {
		handled.add(r.TypeDescription() + " " + string(apierrors.ReasonForError(err)))
	}}).start()
	_, err := f.cache.GetInformer(t.Context(), &corev1.Secret{}, cache.BlockUntilSynced(false))
	f.must(err)
	testenv.Eventually(t, "the handler's call", func() bool { return handled.count("*v1.Secret Forbidden") > 0 })
	if lines := f.logged.all(); len(lines) > 0 {
		t.Errorf("logged too: %v", lines)
	}
}

func TestAGetWithoutANamespaceSaysSo(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{DefaultNamespaces: map[string]cache.Config{cache.AllNamespaces: {}}}).start()
	err := f.cache.Get(t.Context(), client.ObjectKey{Name: "a"}, &corev1.ConfigMap{})
	if !apierrors.IsNotFound(err) || !strings.Contains(err.Error(), "has no namespace") {
		t.Errorf("got %v", err)
	}
}
