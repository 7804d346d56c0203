package webhook_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/internal/testing/testenv"
	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/admission"
)

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// gizmoHooks labels every Gizmo, tunes those of over a minute, and guards the rest.
type gizmoHooks struct{}

func (gizmoHooks) Default(_ context.Context, g *gizmo.V1) error {
	metav1.SetMetaDataLabel(&g.ObjectMeta, "example.com/seen", "yes")
	if g.Spec.Seconds > 60 {
		g.Spec.Tuning.Mode = "slow"
	}
	return nil
}

func (gizmoHooks) ValidateCreate(_ context.Context, g *gizmo.V1) (admission.Warnings, error) {
	if g.Spec.Seconds < 0 {
		return admission.Warnings{"time runs forwards"}, apierrors.NewInvalid(g.GroupVersionKind().GroupKind(), g.Name,
			field.ErrorList{field.Invalid(field.NewPath("spec", "seconds"), g.Spec.Seconds, "is negative")})
	}
	return nil, nil
}

func (gizmoHooks) ValidateUpdate(_ context.Context, old, g *gizmo.V1) (admission.Warnings, error) {
	if g.Spec.Seconds < old.Spec.Seconds {
		return nil, errors.New("seconds may only grow")
	}
	return nil, nil
}

func (gizmoHooks) ValidateDelete(_ context.Context, g *gizmo.V1) (admission.Warnings, error) {
	if g.Name == "precious" {
		return nil, errors.New("it is precious")
	}
	return admission.Warnings{"goodbye, " + g.Name}, nil
}

// gizmoClient writes the Gizmos of one test, whose group is its own.
type gizmoClient struct {
	namespace, group string
	client           dynamic.Interface
	warnings         []string
}

func newGizmoClient(t *testing.T) *gizmoClient {
	t.Helper()
	c := &gizmoClient{namespace: testenv.Namespace(t)}
	c.group = "g" + c.namespace[len(c.namespace)-5:] + ".example.com"
	config := testenv.Config(t)
	config.WarningHandler = c
	var err error
	c.client, err = dynamic.NewForConfig(config)
	must(t, err)
	return c
}

func (c *gizmoClient) HandleWarningHeader(_ int, _, text string) {
	c.warnings = append(c.warnings, text)
}

func (c *gizmoClient) in(version string) dynamic.ResourceInterface {
	return c.client.Resource(schema.GroupVersionResource{Group: c.group, Version: version, Resource: "gizmos"}).Namespace(c.namespace)
}

func (c *gizmoClient) create(t *testing.T, version, name, fields string, options metav1.CreateOptions) (*unstructured.Unstructured, error) {
	t.Helper()
	var obj unstructured.Unstructured
	must(t, obj.UnmarshalJSON([]byte(`{"kind":"Gizmo","apiVersion":"`+c.group+"/"+version+`",`+fields+`}`)))
	obj.SetName(name)
	return c.in(version).Create(t.Context(), &obj, options)
}

func (c *gizmoClient) hook(at admissionregistrationv1.WebhookClientConfig) admissionregistrationv1.ValidatingWebhook {
	return validatingHook(c.namespace, c.group, "gizmos", at)
}

func (c *gizmoClient) path(verb string) string {
	return "/" + verb + "-" + strings.ReplaceAll(c.group, ".", "-") + "-v1-gizmo"
}

// awaitHooks returns once the API server calls both admission webhooks.
func (c *gizmoClient) awaitHooks(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, "the webhooks to be called", func() bool {
		_, refusal := c.create(t, "v1", "probe", `"spec":{"seconds":-1}`, dryRun)
		got, err := c.create(t, "v1", "probe", `"spec":{}`, dryRun)
		return apierrors.IsInvalid(refusal) && err == nil && len(got.GetLabels()) > 0
	})
	c.warnings = nil
}

// runGizmoOperator has a manager serve all three webhooks to the API server.
func runGizmoOperator(t *testing.T) *gizmoClient {
	t.Helper()
	c := newGizmoClient(t)
	options, ca := optionsWithFiles(t)
	mgr := newManager(t, testenv.Config(t), gizmo.Scheme(c.group), webhook.NewServer(options))
	must(t, builder.WebhookManagedBy(mgr, &gizmo.V1{}).WithDefaulter(gizmoHooks{}).WithValidator(gizmoHooks{}).Complete())
	run(t, mgr)
	awaitServing(t, mgr.GetWebhookServer())

	at := func(path string) admissionregistrationv1.WebhookClientConfig {
		return admissionregistrationv1.WebhookClientConfig{URL: new(urlOf(options.Port, path)), CABundle: ca.CertPEM}
	}
	testenv.InstallCRD(t, gizmo.CRD(c.group, &apiextensionsv1.WebhookClientConfig{URL: at("/convert").URL, CABundle: ca.CertPEM}))
	installMutating(t, c.namespace, c.hook(at(c.path("mutate"))))
	installValidating(t, c.namespace, c.hook(at(c.path("validate"))))
	c.awaitHooks(t)
	return c
}

func TestAPIServerStoresOnlyTheDefaultersChangesAndRoomForDefaults(t *testing.T) {
	t.Parallel()
	c := runGizmoOperator(t)
	for name, tc := range map[string]struct {
		fields string
		want   any
	}{
		"untouched": {`"spec":{"size":"4000m","future":9007199254740993}`, map[string]any{"size": "4000m", "future": int64(9007199254740993), "tuning": map[string]any{}}},
		"tuned":     {`"spec":{"seconds":61}`, map[string]any{"seconds": int64(61), "tuning": map[string]any{"mode": "slow"}}},
		"no-spec":   {`"other":1`, map[string]any{"tuning": map[string]any{}}},
	} {
		got, err := c.create(t, "v1", name, tc.fields, metav1.CreateOptions{})
		must(t, err)
		if diff := cmp.Diff(tc.want, got.Object["spec"]); diff != "" || got.GetLabels()["example.com/seen"] != "yes" {
			t.Errorf("%s: labels %v, spec (-want +got):\n%s", name, got.GetLabels(), diff)
		}
	}
}

func TestAPIServerPassesOnVerdictsAndWarnings(t *testing.T) {
	t.Parallel()
	c := runGizmoOperator(t)

	_, err := c.create(t, "v1", "negative", `"spec":{"seconds":-1}`, metav1.CreateOptions{})
	if cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); !ok || cause.Field != "spec.seconds" {
		t.Errorf("create: %v", err)
	}

	// From here on the defaulter has nothing to change, and so sends no patch.
	precious, err := c.create(t, "v1", "precious", `"spec":{"seconds":2}`, metav1.CreateOptions{})
	must(t, err)
	for seconds, allowed := range map[int64]bool{1: false, 3: true} {
		must(t, unstructured.SetNestedField(precious.Object, seconds, "spec", "seconds"))
		_, err = c.in("v1").Update(t.Context(), precious, metav1.UpdateOptions{DryRun: dryRun.DryRun})
		if (err == nil) != allowed || (!allowed && !apierrors.IsForbidden(err)) {
			t.Errorf("update to %d: %v", seconds, err)
		}
	}

	if err := c.in("v1").Delete(t.Context(), "precious", metav1.DeleteOptions{}); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "it is precious") {
		t.Errorf("delete: %v", err)
	}
	_, err = c.create(t, "v1", "plain", `"spec":{}`, metav1.CreateOptions{})
	must(t, err)
	must(t, c.in("v1").Delete(t.Context(), "plain", metav1.DeleteOptions{}))

	if want := []string{"time runs forwards", "goodbye, plain"}; !cmp.Equal(c.warnings, want) {
		t.Errorf("warnings %q, want %q", c.warnings, want)
	}
}

func TestAPIServerConvertsThroughTheHub(t *testing.T) {
	t.Parallel()
	c := runGizmoOperator(t)
	_, err := c.create(t, "v2", "g", `"minutes":120`, metav1.CreateOptions{})
	must(t, err)

	for version, tc := range map[string]struct {
		path []string
		want int64
	}{"v1": {[]string{"spec", "seconds"}, 7200}, "v2": {[]string{"minutes"}, 120}, "v3": {[]string{"hours"}, 2}} {
		list, err := c.in(version).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		if len(list.Items) != 1 {
			t.Fatalf("%s: listed %v", version, list.Items)
		}
		if got, _, _ := unstructured.NestedInt64(list.Items[0].Object, tc.path...); got != tc.want {
			t.Errorf("%s: got %v", version, list.Items[0].Object)
		}
	}
	if _, err := c.create(t, "v3", "bad", `"hours":-1`, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "hours are negative") {
		t.Errorf("got %v", err)
	}
}

// Protobuf carries a control character in one byte, and JSON in six.
func TestRawHandlerGetsAReviewFarLargerThanTheAPIServersOwnLimit(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	options, ca := optionsWithFiles(t)
	server, _ := serve(t, options)
	var size atomic.Int64
	server.Register("/raw", &webhook.Admission{
		WithContextFunc: func(ctx context.Context, r *http.Request) context.Context {
			size.Store(r.ContentLength)
			return ctx
		},
		Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
			return webhook.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/metadata/labels", Value: map[string]string{"raw": "yes"}})
		}),
	})
	hook := validatingHook(namespace, "", "podtemplates", admissionregistrationv1.WebhookClientConfig{URL: new(urlOf(options.Port, "/raw")), CABundle: ca.CertPEM})
	hook.AdmissionReviewVersions = []string{"v1beta1"}
	installMutating(t, namespace, hook)

	config := testenv.Config(t)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	templates := client.CoreV1().PodTemplates(namespace)
	holding := func(bytes int) *corev1.PodTemplate {
		template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: "big"}}
		template.Template.Spec.Containers = []corev1.Container{{Name: "c", Image: "i", Args: []string{strings.Repeat("\x01", bytes)}}}
		return template
	}
	testenv.Eventually(t, "the webhook to be called", func() bool {
		got, err := templates.Create(t.Context(), holding(1), dryRun)
		return err == nil && got.Labels["raw"] == "yes"
	})

	// Nearly the most that etcd stores, replaced by nearly the most that a request holds.
	_, err = templates.Create(t.Context(), holding(1500<<10), metav1.CreateOptions{})
	must(t, err)
	got, err := templates.Update(t.Context(), holding(3000<<10), metav1.UpdateOptions{DryRun: dryRun.DryRun})
	must(t, err)
	if got.Labels["raw"] != "yes" || size.Load() < 26<<20 {
		t.Errorf("labels %v after a review of %d bytes", got.Labels, size.Load())
	}
	t.Logf("the review had %d bytes", size.Load())
}
