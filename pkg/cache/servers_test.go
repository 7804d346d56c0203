package cache_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// A server whose etcd can't report a watch's progress accepts a streaming list, and then fails it.
func TestAServerWithAnOldEtcdIsListedInPagesWithoutAnError(t *testing.T) {
	t.Parallel()
	var failures journal
	f := newFixture(t).build(cache.Options{
		DefaultWatchErrorHandler: func(_ context.Context, _ *toolscache.Reflector, err error) { failures.add(err.Error()) },
	})
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if !req.URL.Query().Has("sendInitialEvents") {
			return server.RoundTrip(req)
		}
		const event = `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"InternalError","code":500}}`
		return &http.Response{StatusCode: http.StatusOK, Request: req, Body: io.NopCloser(strings.NewReader(event))}, nil
	})
	f.start().wantListed("a=1", &corev1.ConfigMapList{})
	paged := slices.ContainsFunc(f.tap.Requests(), func(r faultproxy.Request) bool {
		return strings.HasSuffix(r.Path, "/configmaps") && !r.Query.Has("watch")
	})
	if got := failures.all(); !paged || len(got) > 0 {
		t.Errorf("listed in pages: %v; the failures %q", paged, got)
	}
}

// The server applies defaults as it reads, so they change an object and not its version.
func TestANewDefaultInACRDReachesTheCache(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	testenv.InstallCRD(t, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "dials." + f.namespace + ".example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: f.namespace + ".example.com", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "dials", Kind: "Dial"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	})
	object := func(apiVersion, kind, name string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}}}
	}
	dial := object(f.namespace+".example.com/v1", "Dial", "a")
	dial.SetNamespace(f.namespace)
	f.must(f.other.Create(t.Context(), dial))
	version := dial.GetResourceVersion()

	var readers []client.Reader
	for _, transform := range []toolscache.TransformFunc{nil, cache.TransformStripManagedFields(), func(obj any) (any, error) { return obj, nil }} {
		g := &fixture{T: t, namespace: f.namespace, config: testenv.Config(t)}
		g.build(cache.Options{DefaultTransform: transform}).start()
		f.must(g.cache.Get(t.Context(), f.key("a"), dial))
		readers = append(readers, g.cache)
	}

	const addDefault = `[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties","value":{"unit":{"type":"string","default":"bar"}}}]`
	crd := object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "dials."+f.namespace+".example.com")
	f.must(f.other.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(addDefault))))
	for _, reader := range readers {
		testenv.Eventually(t, "the default", func() bool {
			f.must(reader.Get(t.Context(), f.key("a"), dial))
			return dial.Object["unit"] == "bar"
		})
		if got := dial.GetResourceVersion(); got != version {
			t.Errorf("the version went from %s to %s", version, got)
		}
	}
}

// Of two names in a field selector, the server authorizes the one that sorts first.
func TestACacheOfOneNameNeverAsksForAnother(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	user := f.namespace
	for _, obj := range []client.Object{
		f.configMap("a", "1"), f.configMap("b", "1"),
		&rbacv1.Role{ObjectMeta: f.meta(user, ""), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch"}, ResourceNames: []string{"b"}},
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"patch"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: f.meta(user, ""), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: user},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
		},
	} {
		f.must(f.other.Create(t.Context(), obj))
	}
	f.config = testenv.User(t, user)
	f.build(cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", "b")}).start()
	testenv.Eventually(t, "the Role", func() bool { return f.client.List(t.Context(), &corev1.ConfigMapList{}) == nil })

	// The responses to these are not what the cache holds, and no event settles them.
	f.tap.Hold()
	for _, name := range []string{"a", "b"} {
		partial := &metav1.PartialObjectMetadata{ObjectMeta: f.meta(name, "1")}
		partial.SetGroupVersionKind(configMapKind)
		f.must(f.client.Patch(t.Context(), partial, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"value":"2"}}}`))))
	}
	f.wantListed("b=2", &corev1.ConfigMapList{})
}
