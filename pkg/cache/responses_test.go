package cache_test

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func TestTheMetadataOfAScaleIsNotTakenForTheObjects(t *testing.T) {
	t.Parallel()
	f, metadata := newFixture(t).build(cache.Options{}).start(), formsOf(testapi.WidgetKind)[2]
	f.must(f.other.Create(t.Context(), f.widget("a", "1")))
	events := f.events(metadata.new())
	release := f.stall()
	f.must(f.client.SubResource("scale").Patch(t.Context(), formWith(metadata, f.key("a")),
		client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":3}}`))))
	f.wantListed("a=1", metadata.list)
	release()
	events.await(t, "initial a=1", "update a=1")
	f.wantListed("a=1", metadata.list)
}

// JSON gives a claim template a kind, and protobuf doesn't.
func TestAJSONResponseShowsInNeitherEventsNorReadsOfAProtobufWatch(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	updates := make(chan string, 1)
	_, err := f.informer(&appsv1.StatefulSet{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, current any) {
		updates <- cmp.Diff(old.(*appsv1.StatefulSet).Spec, current.(*appsv1.StatefulSet).Spec)
	}})
	f.must(err)
	release := f.stall()

	labels := map[string]string{"app": "db"}
	claim := corev1apply.PersistentVolumeClaim("data", "").WithSpec(corev1apply.PersistentVolumeClaimSpec().WithAccessModes(corev1.ReadWriteOnce).
		WithResources(corev1apply.VolumeResourceRequirements().WithRequests(corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")})))
	pod := corev1apply.PodTemplateSpec().WithLabels(labels).
		WithSpec(corev1apply.PodSpec().WithContainers(corev1apply.Container().WithName("c").WithImage("i")))
	f.must(f.client.Apply(t.Context(), appsv1apply.StatefulSet("a", f.namespace).WithSpec(appsv1apply.StatefulSetSpec().
		WithSelector(metav1apply.LabelSelector().WithMatchLabels(labels)).WithTemplate(pod).WithVolumeClaimTemplates(claim)), client.FieldOwner("test")))
	var early, late appsv1.StatefulSet
	f.must(f.client.Get(t.Context(), f.key("a"), &early))
	release()

	f.must(f.other.Patch(t.Context(), early.DeepCopy(), setValue("1")))
	if diff := <-updates; diff != "" {
		t.Errorf("the event of a new label changes the spec:\n%s", diff)
	}
	f.must(f.client.Get(t.Context(), f.key("a"), &late))
	if diff := cmp.Diff(early.Spec, late.Spec); diff != "" || f.requests("statefulsets", false) > 0 {
		t.Errorf("after %d requests, the read after the apply differs from a later one:\n%s", f.requests("statefulsets", false), diff)
	}
}

// A response may differ from its event in any way, as when two servers are of two releases.
func TestAnEventIsWhatTheWatchSent(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	events := f.events(&testapi.Widget{})
	release := f.stall()
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		resp.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"value":"1"`), []byte(`"value":"2"`), 1)))
		return resp, err
	})
	f.must(f.client.Create(t.Context(), f.widget("a", "1")))
	f.wantListed("a=2", &testapi.WidgetList{})
	release()
	events.await(t, "add a=1")
	f.wantListed("a=1", &testapi.WidgetList{})
}

func TestACreateThatAWebhookRenamesIsRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.mutateCreates("configmaps", json.RawMessage(`[{"op":"replace","path":"/metadata/name","value":"renamed"}]`))
	testenv.Eventually(t, "the webhook", func() bool {
		probe := f.configMap("a", "1")
		f.must(f.other.Create(t.Context(), probe, client.DryRunAll))
		return probe.Name == "renamed"
	})
	f.stall(&corev1.ConfigMap{})
	f.must(f.client.Create(t.Context(), f.configMap("a", "1")))
	f.wantListed("renamed=1", &corev1.ConfigMapList{})
}

// client-go sends a request again after a 5xx with Retry-After.
func TestAWriteThatIsSentTwiceIsRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.stall(&corev1.ConfigMap{})
	f.must(f.client.Create(t.Context(), f.configMap("a", "1"), client.DryRunAll)) // the client discovers the kind
	failOnce := func() {
		var failed atomic.Bool
		f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if failed.Swap(true) {
				return server.RoundTrip(req)
			}
			resp, err := storedThen(unavailable)(req, server)
			if err == nil {
				resp.Header.Set("Retry-After", "0")
			}
			return resp, err
		})
	}
	want := func(is func(error) bool, err error, listed string) {
		t.Helper()
		if !is(err) {
			t.Fatalf("the write gave %v", err)
		}
		f.wantListed(listed, &corev1.ConfigMapList{})
	}

	failOnce()
	want(apierrors.IsAlreadyExists, f.client.Create(t.Context(), f.configMap("a", "1")), "a=1")
	obj := &corev1.ConfigMap{}
	f.must(f.client.Get(t.Context(), f.key("a"), obj))
	obj.Labels["value"] = "2"
	failOnce()
	want(apierrors.IsConflict, f.client.Update(t.Context(), obj), "a=2")
	failOnce()
	want(apierrors.IsNotFound, f.client.Delete(t.Context(), obj), "")

	failOnce()
	f.must(f.client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, GenerateName: "twice-"}}))
	var list corev1.ConfigMapList
	if f.listed(&list); len(list.Items) != 2 {
		t.Errorf("of the two generated names, the cache shows %q", describeAll(&list))
	}
}

// mutateCreates installs a webhook that patches what is created in the fixture's namespace.
func (f *fixture) mutateCreates(resource string, patch json.RawMessage) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
			f.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch)}
		_ = json.NewEncoder(w).Encode(review)
	}))
	f.Cleanup(server.Close)
	f.must(f.other.Create(f.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: f.namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "mutate.test.vane.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: f.namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
		}},
	}))
}
