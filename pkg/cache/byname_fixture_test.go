package cache_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// byName returns the options of a cache that has these settings, and ByName, for obj's kind.
func byName(obj client.Object, settings cache.ByObject) cache.Options {
	settings.ByName = true
	return cache.Options{ByObject: map[client.Object]cache.ByObject{obj: settings}}
}

func configMapsByName() cache.Options { return byName(&corev1.ConfigMap{}, cache.ByObject{}) }

func (f *fixture) create(objects ...client.Object) {
	f.Helper()
	for _, obj := range objects {
		f.must(f.other.Create(f.Context(), obj))
	}
}

// change has someone else set a ConfigMap's value.
func (f *fixture) change(name, value string) {
	f.Helper()
	f.must(f.other.Patch(f.Context(), f.configMap(name, ""), setValue(value)))
}

// outcome returns an object's value, "absent", or the error of its Get.
func outcome(ctx context.Context, c client.Reader, key client.ObjectKey, obj client.Object) string {
	switch err := c.Get(ctx, key, obj); {
	case apierrors.IsNotFound(err):
		return "absent"
	case err != nil:
		return err.Error()
	}
	return obj.GetLabels()["value"]
}

// value returns the outcome for a ConfigMap.
func (f *fixture) value(name string) string {
	return outcome(f.inReconcile(), f.client, f.key(name), &corev1.ConfigMap{})
}

func (f *fixture) wantValue(name, want string) {
	f.Helper()
	if got := f.value(name); got != want {
		f.Fatalf("%q reads as %q, want %q", name, got, want)
	}
}

func (f *fixture) awaitValue(name, want string) {
	f.Helper()
	testenv.Eventually(f, name+"="+want, func() bool { return strings.Contains(f.value(name), want) })
}

// letNamesIdle does what two minutes without a read do.
func (f *fixture) letNamesIdle() {
	for range 2 {
		for _, inf := range f.cache.(hooks.Cache).Informers() {
			inf.EndIdleNames()
		}
	}
}

func (f *fixture) wantNames(want int) {
	f.Helper()
	got := 0
	for _, inf := range f.cache.(hooks.Cache).Informers() {
		got += inf.Report().Names
	}
	if got != want {
		f.Fatalf("%d names are watched, want %d", got, want)
	}
}

// grantNames lets the fixture's user write ConfigMaps, and list and watch only those names.
func (f *fixture) grantNames(names ...string) {
	f.Helper()
	meta := f.meta(names[0], "")
	f.create(
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch"}, ResourceNames: names},
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create", "update", "patch", "delete", "deletecollection"}},
		}},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: []rbacv1.Subject{{Kind: "User", Name: f.namespace}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}})
	testenv.Eventually(f, "the Role", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: f.namespace, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: f.namespace, Resource: "configmaps", Name: names[0], Verb: "watch"},
		}}
		f.create(review)
		return review.Status.Allowed
	})
}

// newNarrow returns a fixture whose account has grantNames and nothing else.
func newNarrow(t *testing.T, names ...string) *fixture {
	f := newFixture(t)
	f.config = testenv.User(t, f.namespace)
	f.grantNames(names...)
	return f
}

func (f *fixture) wantOnlyNamesAskedFor() {
	f.Helper()
	for _, r := range f.tap.Requests() {
		selector := r.Query.Get("fieldSelector")
		if r.Method == http.MethodGet && strings.Contains(r.Path, "/configmaps") && (!strings.HasPrefix(selector, "metadata.name=") || strings.Contains(selector, "vane-")) {
			f.Errorf("the cache asked for %s?%s", r.Path, r.Query.Encode())
		}
	}
}
