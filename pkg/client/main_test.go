package client_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	configMapKind  = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	installWidgets sync.Once
)

// setUp returns a client of the real server, and a namespace of the test's own.
func setUp(t *testing.T) (client.WithWatch, string) {
	t.Helper()
	return connect(t, testenv.Config(t), client.Options{}), testenv.Namespace(t)
}

func connect(t *testing.T, config *rest.Config, options client.Options) client.WithWatch {
	t.Helper()
	installWidgets.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	if options.Scheme == nil {
		options.Scheme = testapi.Scheme()
	}
	c, err := client.NewWithWatch(config, options)
	must(t, err)
	return c
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// observed returns the server's config with a hook that sees each response, and may lose it.
func observed(t *testing.T, hook func(*http.Request, *http.Response) error) *rest.Config {
	config := rest.CopyConfig(testenv.Config(t))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err != nil {
				return nil, err
			}
			if err := hook(req, resp); err != nil {
				resp.Body.Close()
				return nil, err
			}
			return resp, nil
		})
	})
	return config
}

var must = testenv.Must

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err error, is func(error) bool) {
	t.Helper()
	if err == nil || !is(err) {
		t.Errorf("got error %v, which is not of the expected sort", err)
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that mentions %q", err, text)
	}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func untyped(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	u.SetNamespace(namespace)
	u.SetName(name)
	return u
}

func partial(kind schema.GroupVersionKind, namespace, name string) *metav1.PartialObjectMetadata {
	p := &metav1.PartialObjectMetadata{ObjectMeta: named(namespace, name)}
	p.SetGroupVersionKind(kind)
	return p
}

func createWidget(t *testing.T, c client.Client, namespace, name string) *testapi.Widget {
	t.Helper()
	w := &testapi.Widget{ObjectMeta: named(namespace, name), Spec: testapi.WidgetSpec{Color: "red", Replicas: 1}}
	must(t, c.Create(t.Context(), w))
	return w
}

func stored(t *testing.T, c client.Client, obj client.Object) *testapi.Widget {
	t.Helper()
	w := &testapi.Widget{}
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(obj), w))
	return w
}

func managers(obj client.Object) []string {
	var names []string
	for _, entry := range obj.GetManagedFields() {
		names = append(names, entry.Manager)
	}
	return names
}
