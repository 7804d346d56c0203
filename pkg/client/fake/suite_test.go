package fake_test

import (
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	scheme         = testapi.Scheme()
	installWidgets sync.Once
)

const (
	hold  = "test.vane.dev/hold"
	alice = client.FieldOwner("alice")
	bob   = client.FieldOwner("bob")
)

// backend is the fake or the real server, with an empty namespace.
type backend struct {
	client.WithWatch
	namespace string
	real      bool
}

// onBoth runs test against the fake and against the real API server.
func onBoth(t *testing.T, test func(t *testing.T, c backend)) {
	t.Run("fake", func(t *testing.T) {
		test(t, on(newBuilder().WithStatusSubresource(&testapi.Widget{}).WithReturnManagedFields()))
	})
	t.Run("server", func(t *testing.T) {
		// The fake stands for a manager's client.
		config := testenv.Config(t)
		c, err := client.NewWithWatch(config, client.Options{Scheme: scheme, Hooks: hooks.NewCluster(config, hooks.Identity{}, nil)})
		must(t, err)
		installWidgets.Do(func() { testenv.InstallCRD(t, widgetCRD()) })
		test(t, backend{WithWatch: c, namespace: testenv.Namespace(t), real: true})
	})
}

// widgetCRD adds the field extra, which the Go type lacks, to the status and to its conditions.
func widgetCRD() *apiextensionsv1.CustomResourceDefinition {
	crd := testapi.CRD()
	status := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties
	status["extra"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	status["conditions"].Items.Schema.Properties["extra"] = status["extra"]
	return crd
}

func newBuilder() *fake.ClientBuilder { return fake.NewClientBuilder().WithScheme(scheme) }

// local names objects for a client made by on.
var local = backend{namespace: "shop"}

func on(b *fake.ClientBuilder) backend {
	return backend{WithWatch: b.Build(), namespace: local.namespace}
}

func (b backend) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: b.namespace, Name: name}
}

func (b backend) widget(name string) *testapi.Widget {
	return &testapi.Widget{ObjectMeta: b.meta(name), Spec: testapi.WidgetSpec{Color: "red"}}
}

func (b backend) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.meta(name), Data: map[string]string{"k": "v"}}
}

func (b backend) deployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: b.meta(name), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a:1"}, {Name: "b", Image: "b:1"}}},
		},
	}}
}

func (b backend) unstructured(gvk schema.GroupVersionKind, name string, content map[string]any) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(gvk)
	u.SetNamespace(b.namespace)
	u.SetName(name)
	return u
}

func create[T client.Object](t *testing.T, c backend, obj T) T {
	t.Helper()
	must(t, c.Create(t.Context(), obj))
	return obj
}

// stored returns a fresh copy of obj.
func stored[T client.Object](t *testing.T, c backend, obj T) T {
	t.Helper()
	fresh := obj.DeepCopyObject().(T)
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(obj), fresh))
	return fresh
}

func gone(t *testing.T, c backend, obj client.Object) {
	t.Helper()
	err := c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object))
	refused(t, err, metav1.StatusReasonNotFound)
}

func widgetNames(t *testing.T, c backend, opts ...client.ListOption) []string {
	t.Helper()
	var list testapi.WidgetList
	must(t, c.List(t.Context(), &list, append(opts, client.InNamespace(c.namespace))...))
	var names []string
	for _, w := range list.Items {
		names = append(names, w.Name)
	}
	return names
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

var must = testenv.Must

func refused(t *testing.T, err error, want metav1.StatusReason) {
	t.Helper()
	if apierrors.ReasonForError(err) != want {
		t.Fatalf("got error %v, want reason %s", err, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}
