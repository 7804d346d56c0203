package manager_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook"
)

// relabel converts between versions that differ only in name.
func relabel(w http.ResponseWriter, req *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID}
	review.Response.Result.Status = "Success"
	for _, raw := range review.Request.Objects {
		var obj unstructured.Unstructured
		if err := obj.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: &obj})
	}
	_ = json.NewEncoder(w).Encode(review)
}

func TestCacheSyncsThroughTheManagersOwnConversionWebhook(t *testing.T) {
	t.Parallel()
	certDir, address := t.TempDir(), freeAddress()
	host, portText, err := net.SplitHostPort(address)
	must(t, err)
	port, err := strconv.Atoi(portText)
	must(t, err)
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	must(t, err)
	pair, err := ca.IssueServing([]string{host}, pki.ValidFor(time.Hour))
	must(t, err)
	must(t, pair.WriteFiles(filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key")))

	crd := testapi.CRDInGroup(fmt.Sprintf("port%d.example.com", port))
	stored, newer := crd.Spec.Versions[0], *crd.Spec.Versions[0].DeepCopy()
	newer.Name, newer.Storage = "v9", false
	crd.Spec.Versions = append(crd.Spec.Versions, newer)
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new("https://" + address + "/convert"), CABundle: ca.CertPEM},
		},
	}
	testenv.InstallCRD(t, crd)

	ns := testenv.Namespace(t)
	widget := func(version string) *unstructured.Unstructured {
		var u unstructured.Unstructured
		u.SetAPIVersion(crd.Spec.Group + "/" + version)
		u.SetKind(crd.Spec.Names.Kind)
		u.SetNamespace(ns)
		u.SetName("old")
		return &u
	}
	must(t, direct(t).Create(t.Context(), widget(stored.Name)))

	m := newManager(t, testenv.Config(t), manager.Options{WebhookServer: webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: certDir})})
	m.GetWebhookServer().Register("/convert", http.HandlerFunc(relabel))
	informer := inform(t, m.GetCache(), widget(newer.Name))
	start(t, m)
	await(t, "the start", m.Elected())
	testenv.Eventually(t, "the newer version has synced", informer.HasSynced)
	must(t, m.GetCache().Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "old"}, widget(newer.Name)))
}
