package children_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
)

func TestMain(m *testing.M) {
	testenv.SideBySide(8)
	testenv.Main(m)
}

// world is an owner in a namespace of its own, an operator's manager, and someone else.
type world struct {
	t         testing.TB
	namespace string
	owner     *testapi.Widget
	other     client.Client
	options   manager.Options

	// These are replaced by restart.
	mgr  manager.Manager
	tap  *faultproxy.Tap
	stop func()
}

func newWorld(t testing.TB, configure ...func(*manager.Options)) *world {
	t.Helper()
	w := &world{t: t, namespace: testenv.Namespace(t), stop: func() {}}
	testenv.InstallCRD(t, testapi.CRD())
	other, err := client.New(testenv.Config(t), client.Options{Scheme: testapi.Scheme(), FieldOwner: "someone"})
	w.must(err)
	w.other, w.owner = other, &testapi.Widget{ObjectMeta: w.meta("db")}
	w.must(other.Create(t.Context(), w.owner))
	w.options.Scheme, w.options.Metrics.BindAddress, w.options.Controller.SkipNameValidation = testapi.Scheme(), "0", new(true)
	for _, f := range configure {
		f(&w.options)
	}
	w.restart()
	t.Cleanup(func() { w.stop() })
	return w
}

// restart gives the operator a new manager, whose cache has all that was written so far.
func (w *world) restart() {
	w.t.Helper()
	w.stop()
	children.ForgetSettled()
	config := testenv.Config(w.t)
	w.tap = faultproxy.New(config)
	mgr, err := manager.New(config, w.options)
	w.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	w.mgr, w.stop = mgr, sync.OnceFunc(func() {
		cancel()
		w.must(<-stopped)
	})
	if !mgr.GetCache().WaitForCacheSync(w.t.Context()) {
		w.t.Fatal("the cache has not started")
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	testenv.Must(w.t, err)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func kinds() []client.Object {
	return []client.Object{
		&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.Service{}, &appsv1.StatefulSet{}, &rbacv1.ClusterRole{}, &testapi.Widget{},
	}
}

func (w *world) set() *children.Set { return children.For(w.mgr.GetClient(), w.owner, kinds()...) }

// apply leaves its arguments as they are, so that they can be applied again.
func (w *world) apply(objs ...client.Object) error {
	copies := make([]client.Object, len(objs))
	for i, obj := range objs {
		copies[i] = obj.DeepCopyObject().(client.Object)
	}
	return children.For(w.mgr.GetClient(), w.owner, objs...).Apply(w.t.Context(), copies...)
}

// requests returns those that are neither discovery nor a cache's watch or list of a whole kind.
func (w *world) requests() []string { return requestsIn(w.tap) }

func requestsIn(tap *faultproxy.Tap) (found []string) {
	for _, r := range tap.Requests() {
		single := r.Query.Get("fieldSelector") != "" && !strings.Contains(r.Query.Get("fieldSelector"), "vane-version-check") ||
			strings.Contains(r.Path, "/namespaces/") && !r.Query.Has("labelSelector")
		if r.Method != http.MethodGet || single && !r.Query.Has("watch") {
			found = append(found, r.Method+" "+r.Path)
		}
	}
	return found
}

// rests fails unless applying objs costs no request, now and after a restart.
func (w *world) rests(objs ...client.Object) {
	w.t.Helper()
	before := len(w.requests())
	w.must(w.apply(objs...))
	if made := w.requests()[before:]; len(made) > 0 {
		w.t.Errorf("at rest, it has sent %v", made)
	}
	w.restart()
	w.must(w.apply(objs...))
	if made := w.requests(); len(made) > 0 {
		w.t.Errorf("after a restart, it has sent %v", made)
	}
}

// edit is someone else's patch, which the operator has seen when it returns.
func (w *world) edit(obj client.Object, patchType types.PatchType, patch string) {
	w.t.Helper()
	w.must(w.other.Patch(w.t.Context(), stored(w, obj), client.RawPatch(patchType, []byte(patch))))
	w.restart()
}

func (w *world) exists(obj client.Object) bool {
	w.t.Helper()
	err := w.other.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object))
	w.must(client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

func stored[T client.Object](w *world, obj T) T {
	w.t.Helper()
	live := obj.DeepCopyObject().(T)
	w.must(w.other.Get(w.t.Context(), client.ObjectKeyFromObject(obj), live))
	return live
}

func (w *world) fromYAML(text string) *unstructured.Unstructured {
	w.t.Helper()
	u := &unstructured.Unstructured{}
	w.must(yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", "  ")), u))
	u.SetNamespace(w.namespace)
	return u
}

func (w *world) configMap(name string, pairs ...string) *corev1.ConfigMap {
	c := &corev1.ConfigMap{ObjectMeta: w.meta(name), Data: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		c.Data[pair[0]] = pair[1]
	}
	return c
}

func (w *world) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: w.meta("db"), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "db"},
		Ports:    []corev1.ServicePort{{Name: "tcp", Port: 53}, {Name: "udp", Port: 53, Protocol: corev1.ProtocolUDP}},
	}}
}

func (w *world) statefulSet() *appsv1.StatefulSet {
	labels := map[string]string{"app": "db"}
	s := &appsv1.StatefulSet{ObjectMeta: w.meta("db")}
	s.Labels, s.Spec.Template.Labels, s.Spec.Selector = labels, labels, &metav1.LabelSelector{MatchLabels: labels}
	s.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	s.Spec.Template.Spec.Containers = []corev1.Container{{
		Name: "db", Image: "db:1", Args: []string{"serve"},
		Ports: []corev1.ContainerPort{{ContainerPort: 5432}},
		Env: []corev1.EnvVar{
			{Name: "A", Value: "1"}, {Name: "EMPTY"},
			{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("0.0001")}},
	}}
	s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1024Mi")}},
		},
	}}
	return s
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// export returns the stored object as someone would save it, to apply it later.
func (w *world) export(obj client.Object) *unstructured.Unstructured {
	w.t.Helper()
	kind, err := w.other.GroupVersionKindFor(obj)
	w.must(err)
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	w.must(w.other.Get(w.t.Context(), client.ObjectKeyFromObject(obj), u))
	u.SetManagedFields(nil)
	u.SetResourceVersion("")
	return u
}

// force is someone else's apply, which the operator has seen when it returns.
func (w *world) force(u *unstructured.Unstructured) {
	w.t.Helper()
	w.must(w.other.Apply(w.t.Context(), client.ApplyConfigurationFromUnstructured(u.DeepCopy()), client.ForceOwnership))
	w.restart()
}

// installGadgets installs a kind that has every way to merge a field. Its cluster-scoped twin is ClusterGadget.
func (w *world) installGadgets() {
	w.t.Helper()
	for kind, scope := range map[string]apiextensionsv1.ResourceScope{"Gadget": apiextensionsv1.NamespaceScoped, "ClusterGadget": apiextensionsv1.ClusterScoped} {
		text, err := os.ReadFile("testdata/gadgets.yaml")
		crd := &apiextensionsv1.CustomResourceDefinition{}
		w.must(errors.Join(err, yaml.UnmarshalStrict(text, crd)))
		crd.Spec.Scope, crd.Spec.Names = scope, apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: strings.ToLower(kind) + "s"}
		crd.Name = crd.Spec.Names.Plural + "." + crd.Spec.Group
		testenv.InstallCRD(w.t, crd)
	}
	w.restart()
}
