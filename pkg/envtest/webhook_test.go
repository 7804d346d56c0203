package envtest_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/conversion"
	"github.com/vane/vane/pkg/envtest"
)

// serve runs handler where, and with the certificate that, options say.
func serve(t *testing.T, options envtest.WebhookInstallOptions, handler http.HandlerFunc) {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(filepath.Join(options.LocalServingCertDir, "tls.crt"), filepath.Join(options.LocalServingCertDir, "tls.key"))
	check(t, err)
	listener, err := net.Listen("tcp", net.JoinHostPort(options.LocalServingHost, strconv.Itoa(options.LocalServingPort)))
	check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}
	server.StartTLS()
	t.Cleanup(server.Close)
}

func webhookYAML(kind string) string {
	return strings.NewReplacer("KIND", kind, "NAME", strings.ToLower(kind)).Replace(`---
apiVersion: admissionregistration.k8s.io/v1
kind: KINDWebhookConfiguration
metadata: {name: NAME}
webhooks:
- name: NAME.envtest.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: webhook-service, namespace: system, path: /NAME}}
  objectSelector: {matchLabels: {hook: NAME}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
`)
}

func TestServerCallsWebhooksFromFilesAtTheLocalAddress(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "manifests.yaml", webhookYAML("Mutating")+webhookYAML("Validating"))
	writeFile(t, dir, "kustomizeconfig.yaml", "nameReference: []")
	env := onSharedServer(t, &envtest.Environment{WebhookInstallOptions: envtest.WebhookInstallOptions{
		Paths: []string{dir, filepath.Join(dir, "missing")}, IgnoreErrorIfPathMissing: true, LocalServingHostExternalName: "localhost",
	}})
	maps := start(t, env).CoreV1().ConfigMaps(testenv.Namespace(t))
	serve(t, env.WebhookInstallOptions, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		host, _, _ := net.SplitHostPort(r.Host)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "refused at " + host + r.URL.Path}}
		_ = json.NewEncoder(w).Encode(review)
	})

	for _, hook := range []string{"mutating", "validating"} {
		var err error
		testenv.Eventually(t, "the webhook to take effect", func() bool {
			_, err = maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c-", Labels: map[string]string{"hook": hook}}}, metav1.CreateOptions{})
			return err != nil
		})
		wantError(t, err, "refused at localhost/"+hook)
	}
}

func TestWebhookFileThatTheServerRefusesIsNamed(t *testing.T) {
	file := writeFile(t, t.TempDir(), "hooks.yaml", strings.Replace(webhookYAML("Validating"), "None", "Plenty", 1))
	options := envtest.WebhookInstallOptions{Paths: []string{file}}
	wantError(t, options.Install(testenv.Config(t)), file, "sideEffects")
	check(t, options.Cleanup())
}

func TestInstallAfterCleanupWritesTheCertificateAgain(t *testing.T) {
	var options envtest.WebhookInstallOptions
	for range 2 {
		check(t, options.Install(testenv.Config(t)))
		_, err := os.Stat(filepath.Join(options.LocalServingCertDir, "tls.crt"))
		check(t, errors.Join(err, options.Cleanup()))
	}
}

type (
	hub   struct{ metav1.PartialObjectMetadata }
	spoke struct{ metav1.PartialObjectMetadata }
)

func (*hub) Hub()                               {}
func (*spoke) ConvertTo(conversion.Hub) error   { return nil }
func (*spoke) ConvertFrom(conversion.Hub) error { return nil }

func TestConversionGoesToTheLocalWebhookOnlyIfItCanBeServed(t *testing.T) {
	types := runtime.NewScheme()
	types.AddKnownTypeWithName(schema.GroupVersionKind{Group: "hub.test", Version: "v1", Kind: "Thing"}, &hub{})
	types.AddKnownTypeWithName(schema.GroupVersionKind{Group: "hub.test", Version: "v2", Kind: "Thing"}, &spoke{})
	behindService := &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "system", Name: "webhook"}},
		},
	}
	for _, test := range []struct {
		group        string
		declared     *apiextensionsv1.CustomResourceConversion
		ignoreScheme bool
		wantCall     bool
	}{
		{group: "hub.test", wantCall: true},
		{group: "unknown.test", declared: behindService},
		{group: "forced.test", declared: behindService, ignoreScheme: true, wantCall: true},
		{group: "undeclared.test", ignoreScheme: true, wantCall: true},
	} {
		t.Run(test.group, func(t *testing.T) {
			t.Parallel()
			crd := newCRD(test.group, "v1", "v2")
			crd.Spec.Conversion = test.declared
			env := onSharedServer(t, &envtest.Environment{
				Scheme: types, CRDs: crds{crd}, WebhookInstallOptions: envtest.WebhookInstallOptions{IgnoreSchemeConvertible: test.ignoreScheme},
			})
			client := start(t, env)
			serve(t, env.WebhookInstallOptions, func(w http.ResponseWriter, r *http.Request) {
				http.Error(w, "called at "+r.URL.Path, http.StatusTeapot)
			})

			err := client.RESTClient().Post().AbsPath("/apis", test.group, "v2/namespaces/default/things").
				Body([]byte(`{"apiVersion": "` + test.group + `/v2", "kind": "Thing", "metadata": {"generateName": "t-"}}`)).Do(t.Context()).Error()
			if test.wantCall {
				wantError(t, err, "conversion webhook", "status code 418")
			} else {
				check(t, err)
			}
		})
	}
}
