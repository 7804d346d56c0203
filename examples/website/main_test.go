package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/examples/internal/localhooks"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/chart"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/examples/website/webhook"
	"github.com/vane/vane/internal/localcluster/manifest"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var must = testenv.Must

// startOperator runs the operator with the generated roles and no other
// permission, until the test ends. It returns an administrator's client, and the operator's requests.
func startOperator(t *testing.T) (client.Client, *faultproxy.Tap) {
	var crd apiextensionsv1.CustomResourceDefinition
	must(t, yaml.Unmarshal(chart.CRD, &crd))
	testenv.InstallCRD(t, &crd)
	scheme := runtime.NewScheme()
	must(t, errors.Join(clientgoscheme.AddToScheme(scheme), websitev1.AddToScheme(scheme)))
	admin, err := client.New(testenv.Config(t), client.Options{Scheme: scheme})
	must(t, err)

	port := testenv.FreePort()
	must(t, localhooks.Install(t.Context(), admin, port))
	account := testenv.User(t, "operator")
	grant(t, admin)
	user, err := client.New(account, client.Options{})
	must(t, err)
	testenv.Eventually(t, "the roles to apply", func() bool {
		return client.IgnoreNotFound(user.Get(t.Context(), client.ObjectKey{Namespace: chart.Namespace, Name: webhook.Secret}, &corev1.Secret{})) == nil &&
			user.Get(t.Context(), client.ObjectKey{Name: "website-operator"}, &admissionv1.MutatingWebhookConfiguration{}) == nil
	})

	tap := faultproxy.New(account)
	options := ctrl.Options{LeaderElection: true}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true) // for go test -count
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx, account, options, chart.Namespace, fmt.Sprint(localhooks.Host, ":", port)) }()
	t.Cleanup(func() {
		stop()
		must(t, <-done)
	})
	testenv.Eventually(t, "the API server to call both webhooks", func() bool {
		create := func(content string) error {
			site := &websitev1.Website{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe"}, Spec: websitev1.WebsiteSpec{Content: content}}
			return admin.Create(t.Context(), site, client.DryRunAll)
		}
		return create("") == nil && apierrors.IsInvalid(create("/"))
	})
	return admin, tap
}

// grant gives the operator's account the generated roles.
func grant(t *testing.T, admin client.Client) {
	for _, role := range apply(t, admin, "chart/generated/role.yaml") {
		name := metav1.ObjectMeta{Namespace: role.GetNamespace(), Name: role.GetName()}
		ref, subjects := rbacv1.RoleRef{Kind: role.GetKind(), Name: role.GetName()}, []rbacv1.Subject{{Kind: "User", Name: "operator"}}
		var binding client.Object = &rbacv1.ClusterRoleBinding{ObjectMeta: name, RoleRef: ref, Subjects: subjects}
		if ref.Kind == "Role" {
			binding = &rbacv1.RoleBinding{ObjectMeta: name, RoleRef: ref, Subjects: subjects}
		}
		must(t, client.IgnoreAlreadyExists(admin.Create(t.Context(), binding)))
	}
}

// apply sends the objects in a file to the server, and returns them.
func apply(t *testing.T, c client.Client, file string) []manifest.Document {
	documents, err := manifest.Load(file)
	must(t, err)
	for _, document := range documents {
		must(t, c.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(document.DeepCopy()), client.FieldOwner("test")))
	}
	return documents
}

// fixture is one site in a namespace of its own. The test plays the part of
// the Deployment controller; the tour's test has the real one.
type fixture struct {
	*testing.T
	client.Client
	site       *websitev1.Website
	content    *corev1.ConfigMap
	deployment *appsv1.Deployment
	service    *corev1.Service
	directory  *corev1.ConfigMap
}

func newFixture(t *testing.T, c client.Client) fixture {
	namespace := testenv.Namespace(t)
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
	return fixture{
		T: t, Client: c,
		site:       &websitev1.Website{ObjectMeta: named("blog"), Spec: websitev1.WebsiteSpec{Content: "pages", Replicas: 2}},
		content:    &corev1.ConfigMap{ObjectMeta: named("pages"), Data: map[string]string{"index.html": "one"}},
		deployment: &appsv1.Deployment{ObjectMeta: named("blog")},
		service:    &corev1.Service{ObjectMeta: named("blog")},
		directory:  &corev1.ConfigMap{ObjectMeta: named(controller.Directory)},
	}
}

func (f fixture) create(objects ...client.Object) {
	f.Helper()
	for _, obj := range objects {
		must(f.T, f.Create(f.Context(), obj))
	}
}

func (f fixture) patch(obj client.Object, patch string) {
	f.Helper()
	must(f.T, f.Patch(f.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (f fixture) read(obj client.Object) error {
	return f.Get(f.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (f fixture) await(what string, obj client.Object, holds func() bool) {
	f.Helper()
	testenv.Eventually(f.T, what, func() bool { return f.read(obj) == nil && holds() })
}

func (f fixture) awaitReason(reason string) {
	f.Helper()
	f.await("the site to be "+reason, f.site, func() bool {
		ready := meta.FindStatusCondition(f.site.Status.Conditions, websitev1.Ready)
		return ready != nil && ready.Reason == reason && (ready.Status == metav1.ConditionTrue) == (reason == "Serving")
	})
}

func (f fixture) rollOut() {
	f.Helper()
	f.awaitReason("RollingOut")
	must(f.T, f.read(f.deployment))
	n := *f.deployment.Spec.Replicas
	f.deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: f.deployment.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
	}
	must(f.T, f.Status().Update(f.Context(), f.deployment))
	f.awaitReason("Serving")
}

func TestOperator(t *testing.T) {
	c, tap := startOperator(t)
	for name, test := range map[string]func(fixture){
		"waits for missing content":          waitsForContent,
		"rolls Pods when content changes":    rollsNewContent,
		"repairs children and the directory": repairs,
		"leaves a stranger's Service alone":  sparesStrangers,
		"unlists a deleted site":             unlists,
		"refuses names that no Service has":  refusesBadNames,
		"names content after the site":       defaultsContent,
		"refuses content it can't serve":     refusesBadContent,
		"accepts the sample":                 acceptsTheSample,
	} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, c)) })
	}
	if n := testenv.CountReads(t, tap, true, func(r faultproxy.Request) bool {
		return strings.HasSuffix(r.Path, "/configmaps") && !strings.Contains(r.Query.Get("fieldSelector"), "metadata.name=")
	}); n > 0 {
		t.Errorf("%d watches of ConfigMaps were not limited to a name", n)
	}
}

func TestAWebhookAddressNeedsAFixedPort(t *testing.T) {
	for _, address := range []string{"", "9443", "127.0.0.1:0", "127.0.0.1:https"} {
		err := run(t.Context(), testenv.Config(t), ctrl.Options{}, "default", address)
		if err == nil || !strings.Contains(err.Error(), "--webhook-bind-address") {
			t.Errorf("%q: got %v, want an error that names the flag", address, err)
		}
	}
}

func waitsForContent(f fixture) {
	f.create(f.site)
	f.awaitReason("NoContent")
	if !meta.IsStatusConditionFalse(f.site.Status.Conditions, websitev1.ContentFound) {
		f.Errorf("conditions: %v", f.site.Status.Conditions)
	}
	f.create(f.content)
	f.rollOut()
	if want := "http://blog." + f.site.Namespace + ".svc"; f.site.Status.URL != want {
		f.Errorf("got URL %q, want %q", f.site.Status.URL, want)
	}
}

func rollsNewContent(f fixture) {
	f.create(f.content, f.site)
	f.rollOut()
	old := f.site.Status.Revision
	f.patch(f.content, `{"data":{"index.html":"two"}}`)
	f.awaitReason("RollingOut")
	if f.site.Status.Revision != old {
		f.Error("the new revision was reported before any Pod had it")
	}
	f.rollOut()
	if now, inPods := f.site.Status.Revision, f.deployment.Spec.Template.Annotations[controller.RevisionAnnotation]; now == old || now != inPods {
		f.Errorf("the revision went from %q to %q, and the Pods have %q", old, now, inPods)
	}
}

func repairs(f fixture) {
	f.create(f.content, f.site)
	f.rollOut()
	f.patch(f.deployment, `{"spec":{"replicas":9}}`)
	f.await("the replica count to return", f.deployment, func() bool { return *f.deployment.Spec.Replicas == 2 })
	must(f.T, f.Delete(f.Context(), f.service))
	f.await("the Service to return", f.service, func() bool { return metav1.IsControlledBy(f.service, f.site) })
	must(f.T, f.Delete(f.Context(), f.directory))
	f.await("the directory to return", f.directory, func() bool { return f.directory.Data["blog"] == f.site.Status.URL })
}

func sparesStrangers(f fixture) {
	f.service.Spec.Ports = []corev1.ServicePort{{Port: 5432}}
	f.create(f.service, f.content, f.site)
	version := f.service.ResourceVersion
	f.awaitReason("Failed")
	if must(f.T, f.read(f.service)); f.service.ResourceVersion != version {
		f.Errorf("the Service was changed: %v", f.service)
	}
	must(f.T, f.Delete(f.Context(), f.service))
	f.rollOut()
}

func unlists(f fixture) {
	other := f.site.DeepCopy()
	other.Name = "shop"
	f.create(f.site, other)
	f.await("both entries", f.directory, func() bool { return len(f.directory.Data) == 2 })
	must(f.T, f.Delete(f.Context(), f.site))
	testenv.Eventually(f.T, "the site to go", func() bool { return apierrors.IsNotFound(f.read(f.site)) })
	if must(f.T, f.read(f.directory)); len(f.directory.Data) != 1 || f.directory.Data["shop"] == "" {
		f.Errorf("the directory holds %v, want only shop", f.directory.Data)
	}
}

func refusesBadNames(f fixture) {
	f.site.Name = "example.org"
	if err := f.Create(f.Context(), f.site); !apierrors.IsInvalid(err) {
		f.Errorf("got %v, want Invalid", err)
	}
}

func defaultsContent(f fixture) {
	f.site.Spec.Content = ""
	if f.create(f.site); f.site.Spec.Content != "blog-pages" {
		f.Errorf("the content is %q", f.site.Spec.Content)
	}
}

func refusesBadContent(f fixture) {
	f.create(f.site)
	for _, content := range []string{"Not a name", controller.Directory} {
		err := f.Patch(f.Context(), f.site, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"content":"`+content+`"}}`)))
		if !apierrors.IsInvalid(err) {
			f.Errorf("%s: got %v, want Invalid", content, err)
		}
	}
}

func acceptsTheSample(f fixture) {
	apply(f.T, f.Client, "sample.yaml")
	f.site.Namespace, f.site.Name = "default", "hello"
	f.awaitReason("RollingOut")
}
