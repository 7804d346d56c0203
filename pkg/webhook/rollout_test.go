package webhook_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/webhook"
)

// selfSigned returns what cert-manager's self-signed issuer does: a certificate that
// is no CA, and is its own bundle.
func selfSigned(t *testing.T) *pki.Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(loopback)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &pki.Pair{Cert: cert, Key: key, CertPEM: pki.EncodeCerts(cert)}
}

// startServing starts a replica of the release before SelfManaged.
func (d *deployment) startServing(t *testing.T, pair *pki.Pair) (stop func()) {
	t.Helper()
	own := func(c *tls.Config) { c.Certificates = []tls.Certificate{pair.TLS()} }
	return d.launch(t, d.replicaWith(t, webhook.Options{TLSOpts: []func(*tls.Config){own}}))
}

// trusting returns how many of the deployment's four webhooks have cert in their bundle.
func (d *deployment) trusting(t *testing.T, cert *x509.Certificate) (n int) {
	t.Helper()
	mutating, err := d.admin.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), d.namespace, metav1.GetOptions{})
	must(t, err)
	validating, err := d.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), d.namespace, metav1.GetOptions{})
	must(t, err)
	crd, err := apiextensionsclient.NewForConfigOrDie(testenv.Config(t)).CustomResourceDefinitions().Get(t.Context(), "gizmos."+d.group, metav1.GetOptions{})
	must(t, err)
	for _, bundle := range [][]byte{
		mutating.Webhooks[0].ClientConfig.CABundle, crd.Spec.Conversion.Webhook.ClientConfig.CABundle,
		validating.Webhooks[0].ClientConfig.CABundle, validating.Webhooks[1].ClientConfig.CABundle,
	} {
		certs, err := certutil.ParseCertsPEM(bundle)
		must(t, err)
		if slices.ContainsFunc(certs, cert.Equal) {
			n++
		}
	}
	return n
}

// awaitSteady returns once the API server has called each ready replica, for each webhook,
// with no failure between. A new CA takes a moment to reach it.
func (d *deployment) awaitSteady(t *testing.T) {
	t.Helper()
	var streak int
	testenv.Eventually(t, "calls to all replicas to succeed", func() bool {
		if streak++; d.callAll(t) != nil {
			streak = 0
		}
		return streak == 10
	})
}

func TestARolloutToSelfManagedCanBeUndoneAndFinished(t *testing.T) {
	t.Parallel()
	ca := newCA(t)
	issued, err := ca.IssueServing([]string{loopback}, pki.ValidFor(time.Hour))
	must(t, err)
	alone := selfSigned(t)
	for i, other := range []struct{ root, served *pki.Pair }{{&ca.Pair, issued}, {alone, alone}} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			d := newDeployment(t)
			d.installTrusting(t, other.root.CertPEM)
			stopOld := d.startServing(t, other.served)
			d.awaitWorking(t)

			_, stopNew := d.start(t, 1)
			if n := d.trusting(t, other.root.Cert); n != 4 {
				t.Fatalf("%d of 4 webhooks still trust the old replica", n)
			}
			d.awaitSteady(t)

			stopNew()
			must(t, d.callAll(t))

			d.start(t, 2)
			d.awaitSteady(t)
			stopOld()
			must(t, d.callAll(t))
		})
	}
}

func TestTheOtherCALeavesEveryBundleInTheEnd(t *testing.T) {
	t.Parallel()
	d, other := newDeployment(t), newCA(t)
	d.selfManaged.Lifetime = 10 * time.Second
	d.installTrusting(t, other.CertPEM)
	began := time.Now()
	d.start(t, 2)
	testenv.Eventually(t, "the other CA to go", func() bool { return d.trusting(t, other.Cert) == 0 })
	if stayed := time.Since(began); stayed < d.selfManaged.Lifetime {
		t.Errorf("it went after %s", stayed)
	}
}

func TestADeletedSecretsCAIsNotKept(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.install(t)
	_, stop := d.start(t, 1)
	leaked, err := certutil.ParseCertsPEM(d.secret(t).Data["ca.crt"])
	must(t, err)
	stop()
	must(t, d.admin.CoreV1().Secrets(d.namespace).Delete(t.Context(), "certs", metav1.DeleteOptions{}))
	d.start(t, 1)
	if n := d.trusting(t, leaked[0]); n != 0 {
		t.Errorf("%d webhooks still trust it", n)
	}
}
