package pki_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/vane/vane/internal/pki"
)

func newCA(t testing.TB) *pki.CA {
	t.Helper()
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func TestCertificatesAreValidOnlyForTheirPurpose(t *testing.T) {
	ca := newCA(t)
	serving, err := ca.IssueServing([]string{"hook.ns.svc", "127.0.0.1"}, pki.ValidFor(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	client, err := ca.IssueClient("ada", []string{"admins"}, pki.ValidFor(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	if got := client.Cert.Subject.String(); got != "CN=ada,O=admins" {
		t.Errorf("the client is %s", got)
	}
	asClient := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	for name, tc := range map[string]struct {
		pair  *pki.Pair
		opts  x509.VerifyOptions
		valid bool
	}{
		"DNS name":         {serving, x509.VerifyOptions{Roots: trusting(ca), DNSName: "hook.ns.svc"}, true},
		"IP address":       {serving, x509.VerifyOptions{Roots: trusting(ca), DNSName: "127.0.0.1"}, true},
		"client":           {client, x509.VerifyOptions{Roots: trusting(ca), KeyUsages: asClient}, true},
		"other name":       {serving, x509.VerifyOptions{Roots: trusting(ca), DNSName: "other"}, false},
		"other CA":         {serving, x509.VerifyOptions{Roots: trusting(newCA(t))}, false},
		"too late":         {serving, x509.VerifyOptions{Roots: trusting(ca), CurrentTime: time.Now().Add(2 * time.Minute)}, false},
		"server as client": {serving, x509.VerifyOptions{Roots: trusting(ca), KeyUsages: asClient}, false},
		"client as server": {client, x509.VerifyOptions{Roots: trusting(ca)}, false},
	} {
		if _, err := tc.pair.Cert.Verify(tc.opts); (err == nil) != tc.valid {
			t.Errorf("%s: got %v, want valid=%t", name, err, tc.valid)
		}
	}
}

func TestParseCAAcceptsOnlyAnAuthorityWithItsKey(t *testing.T) {
	ca := newCA(t)
	parsed, err := pki.ParseCA(ca.CertPEM, ca.KeyPEM)
	if err != nil || !parsed.Cert.Equal(ca.Cert) || !parsed.Key.Equal(ca.Key) {
		t.Fatalf("the CA didn't survive PEM: %v", err)
	}
	if _, err := pki.ParseCA(ca.CertPEM, newCA(t).KeyPEM); err == nil {
		t.Error("accepted another CA's key")
	}
	leaf, err := ca.IssueServing([]string{"a"}, pki.ValidFor(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pki.ParseCA(leaf.CertPEM, leaf.KeyPEM); err == nil {
		t.Error("accepted a serving certificate")
	}
}

func trusting(ca *pki.CA) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Cert)
	return pool
}
