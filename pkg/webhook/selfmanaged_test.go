package webhook_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook"
)

func (d *deployment) patchSecret(t *testing.T, patch string) {
	t.Helper()
	_, err := d.admin.CoreV1().Secrets(d.namespace).Patch(t.Context(), "certs", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(t, err)
}

// expireCA spares a test the wait for a renewal. It replaces the Secret's CA by one with the
// same name and key that ends soon, and returns that.
func (d *deployment) expireCA(t *testing.T, after time.Duration) *x509.Certificate {
	t.Helper()
	data := d.secret(t).Data
	ca, err := pki.ParseCA(data["ca.crt"], data["ca.key"])
	must(t, err)
	ca.Cert.NotAfter = time.Now().Add(after)
	der, err := x509.CreateCertificate(rand.Reader, ca.Cert, ca.Cert, ca.Key.Public(), ca.Key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	d.patchSecret(t, fmt.Sprintf(`{"stringData":{"ca.crt":%q}}`, pki.EncodeCerts(cert)))
	return cert
}

// startError returns why a manager stops by itself.
func startError(t *testing.T, mgr manager.Runnable) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := mgr.Start(ctx)
	if err == nil {
		t.Fatal("it ran without an error")
	}
	return err.Error()
}

func TestReplicasThatStartTogetherAgreeOnOneCA(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.install(t)
	replicas, stop := d.start(t, 4)

	secret := d.secret(t)
	if cas, err := certutil.ParseCertsPEM(secret.Data["ca.crt"]); len(cas) != 1 {
		t.Errorf("%d CAs, %v", len(cas), err)
	}
	for _, r := range replicas {
		served, err := r.certificate(secret.Data["ca.crt"], loopback)
		must(t, err)
		metrictest.Expect(t, float64(served.NotAfter.Unix()), "vane_webhook_certificate_expiry_timestamp_seconds", "secret="+d.namespace+"/certs")
	}
	d.awaitWorking(t)

	stop()
	d.start(t, 1)
	must(t, d.callAll(t))
	if diff := cmp.Diff(secret, d.secret(t)); diff != "" {
		t.Errorf("a restart changed the Secret:\n%s", diff)
	}
}

func TestNoCallFailsWhileCertificatesAreRenewed(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.install(t)
	_, stop := d.start(t, 1) // its CA is valid for a year
	stop()

	// This gives the API server six seconds to learn of a new CA.
	d.selfManaged.Lifetime = time.Minute
	replicas, _ := d.start(t, 3)
	d.awaitWorking(t)
	stopCalling := d.keepCalling(t)
	first := d.expireCA(t, 12*time.Second)
	testenv.Eventually(t, "the renewal to begin", func() bool { return bytes.Count(d.secret(t).Data["ca.crt"], []byte("BEGIN")) > 1 })
	late, _ := d.start(t, 1)
	var bundle []byte
	testenv.Eventually(t, "the first CA to expire and be dropped", func() bool {
		config, err := d.admin.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), d.namespace, metav1.GetOptions{})
		must(t, err)
		bundle = config.Webhooks[0].ClientConfig.CABundle
		cas, err := certutil.ParseCertsPEM(bundle)
		must(t, err)
		return !slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return bytes.Equal(ca.SubjectKeyId, first.SubjectKeyId) })
	})
	stopCalling()

	for _, r := range append(replicas, late...) {
		_, err := r.certificate(bundle, loopback)
		must(t, err)
	}
}

func TestRunningReplicasRestoreTheSecretAndNoCallFails(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.install(t)
	d.start(t, 2)
	d.awaitWorking(t)
	good := d.secret(t)
	restored := func() bool {
		secret := d.secret(t)
		return maps.EqualFunc(secret.Data, good.Data, bytes.Equal) && secret.Annotations["vane/format"] == "1"
	}

	defer d.keepCalling(t)()
	for _, damage := range []string{
		`{"stringData":{"tls.key":"garbage"}}`,
		`{"stringData":{"ca.crt":"garbage"}}`,
		`{"data":{"ca.key":null}}`,
		`{"data":null,"metadata":{"annotations":null}}`,
	} {
		d.patchSecret(t, damage)
		testenv.Eventually(t, "the repair of "+damage, restored)
	}
	must(t, d.admin.CoreV1().Secrets(d.namespace).Delete(t.Context(), "certs", metav1.DeleteOptions{}))
	testenv.Eventually(t, "the Secret to return", restored)
}

func TestStartRepairsADamagedSecret(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.install(t)
	_, stop := d.start(t, 1)
	for _, tc := range []struct {
		key    string
		sameCA bool
	}{{"tls.crt", true}, {"ca.crt", false}} {
		stop()
		before := d.secret(t).Data["ca.crt"]
		d.patchSecret(t, `{"stringData":{"`+tc.key+`":"garbage"}}`)
		_, stop = d.start(t, 2)
		d.awaitWorking(t)
		if same := bytes.Equal(before, d.secret(t).Data["ca.crt"]); same != tc.sameCA {
			t.Errorf("after damage to %s, the CA stayed: %t", tc.key, same)
		}
	}
}

func TestSecretOfSomeoneElseOrOfANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.install(t)
	secrets := d.admin.CoreV1().Secrets(d.namespace)
	for want, secret := range map[string]*corev1.Secret{
		"Vane didn't create it": {StringData: map[string]string{"password": "x"}},
		"it has format 2":       {Type: "vane/webhook-certificates", ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"vane/format": "2"}}},
	} {
		secret.Name = "certs"
		created, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{})
		must(t, err)
		if got := startError(t, d.newReplica(t)); !strings.Contains(got, want) || !strings.Contains(got, d.namespace+"/certs") {
			t.Errorf("want %q, got %s", want, got)
		}
		if d.secret(t).ResourceVersion != created.ResourceVersion {
			t.Error("the Secret was written")
		}
		must(t, secrets.Delete(t.Context(), "certs", metav1.DeleteOptions{}))
	}
}

func TestObjectsThatAppearOrChangeLaterAreCompleted(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	replicas, _ := d.start(t, 2)
	d.install(t)
	d.awaitWorking(t)

	// Applying a manifest again wipes the bundle. This one also names a Service, and has no rules.
	configs := d.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	config, err := configs.Get(t.Context(), d.namespace, metav1.GetOptions{})
	must(t, err)
	config.Webhooks[1].Rules = nil
	config.Webhooks[1].ClientConfig = admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{Namespace: "system", Name: "hooks"}}
	_, err = configs.Update(t.Context(), config, metav1.UpdateOptions{})
	must(t, err)
	for _, r := range replicas {
		testenv.Eventually(t, "a trusted certificate for the Service", func() bool {
			config, err := configs.Get(t.Context(), d.namespace, metav1.GetOptions{})
			must(t, err)
			_, err = r.certificate(config.Webhooks[1].ClientConfig.CABundle, "hooks.system.svc")
			return err == nil
		})
	}
}

func TestSelfManagedNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	ownCertificate := func(c *tls.Config) { c.Certificates = make([]tls.Certificate, 1) }
	options := func(spoil func(*webhook.Options)) webhook.Options {
		o := webhook.Options{Host: loopback, Port: freePort(t), SelfManaged: new(d.selfManaged)}
		spoil(&o)
		return o
	}
	for want, spoil := range map[string]func(*webhook.Options){
		`Secret's namespace is ""`:        func(o *webhook.Options) { o.SelfManaged.Secret.Namespace = "" },
		`Secret's name is "A"`:            func(o *webhook.Options) { o.SelfManaged.Secret.Name = "A" },
		`"" is no valid name`:             func(o *webhook.Options) { o.SelfManaged.CRDs = []string{""} },
		"no webhook configuration or CRD": func(o *webhook.Options) { o.SelfManaged = &webhook.SelfManaged{Secret: d.selfManaged.Secret} },
		"below the minimum":               func(o *webhook.Options) { o.SelfManaged.Lifetime = time.Second },
		"unset CertDir":                   func(o *webhook.Options) { o.CertDir = "certs" },
		"choose one":                      func(o *webhook.Options) { o.TLSOpts = append(o.TLSOpts, ownCertificate) },
		`cannot get resource "secrets"`:   func(o *webhook.Options) { o.SelfManaged.Secret.Name = "other" },
		"customresourcedefinitions/other": func(o *webhook.Options) { o.SelfManaged.CRDs = []string{"other"} },
	} {
		if got := startError(t, newManager(t, d.account, nil, webhook.NewServer(options(spoil)))); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}

	nowhere := options(func(o *webhook.Options) { o.SelfManaged.Secret.Namespace = "nowhere" })
	if got := startError(t, newManager(t, testenv.Config(t), nil, webhook.NewServer(nowhere))); !strings.Contains(got, `"nowhere" not found`) {
		t.Errorf("in a missing namespace: %s", got)
	}
	if got := startError(t, webhook.NewServer(nowhere)); !strings.Contains(got, "manager.Options.WebhookServer") {
		t.Errorf("without a manager: %s", got)
	}
}
