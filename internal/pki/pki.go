// Package pki makes certificate authorities and the certificates that they sign.
// Keys are ECDSA P-256, which take microseconds to generate.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Validity is the period in which a certificate is accepted.
type Validity struct {
	NotBefore, NotAfter time.Time
}

// ValidFor returns a period that ends d from now. It begins an hour ago, for
// peers whose clocks are behind.
func ValidFor(d time.Duration) Validity {
	now := time.Now()
	return Validity{NotBefore: now.Add(-time.Hour), NotAfter: now.Add(d)}
}

// Pair is a certificate with its private key. Treat it as immutable.
type Pair struct {
	Cert    *x509.Certificate
	Key     *ecdsa.PrivateKey
	CertPEM []byte
	KeyPEM  []byte
}

// TLS returns the pair in the form that crypto/tls takes.
func (p *Pair) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{p.Cert.Raw}, PrivateKey: p.Key, Leaf: p.Cert}
}

// CA is a pair that signs other certificates.
type CA struct {
	Pair
}

// NewCA makes a self-signed certificate authority.
func NewCA(name string, valid Validity) (*CA, error) {
	pair, err := sign(nil, valid, &x509.Certificate{
		Subject:        pkix.Name{CommonName: name},
		KeyUsage:       x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:           true,
		MaxPathLenZero: true,
	})
	if err != nil {
		return nil, err
	}
	return &CA{Pair: *pair}, nil
}

// IssueServing issues a server's certificate for the given DNS names and IP addresses.
func (ca *CA) IssueServing(hosts []string, valid Validity) (*Pair, error) {
	if len(hosts) == 0 {
		return nil, errors.New("a serving certificate needs at least one host")
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "server"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(ca, valid, template)
}

// IssueClient issues a certificate that Kubernetes reads as this user in these groups.
func (ca *CA) IssueClient(user string, groups []string, valid Validity) (*Pair, error) {
	return sign(ca, valid, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// sign completes template with a new key. Without an issuer, that key signs it.
func sign(issuer *CA, valid Validity, template *x509.Certificate) (*Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generating a key for %q: %w", template.Subject.CommonName, err)
	}
	template.NotBefore, template.NotAfter = valid.NotBefore, valid.NotAfter
	template.BasicConstraintsValid = true
	parent, parentKey := template, key
	if issuer != nil {
		parent, parentKey = issuer.Cert, issuer.Key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate for %q: %w", template.Subject.CommonName, err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("reading back the certificate for %q: %w", template.Subject.CommonName, err)
	}
	// This is the SEC 1 form, "EC PRIVATE KEY".
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	return &Pair{Cert: cert, Key: key, CertPEM: EncodeCerts(cert), KeyPEM: keyPEM}, nil
}

// EncodeCerts returns the certificates as one PEM bundle.
func EncodeCerts(certs ...*x509.Certificate) []byte {
	var bundle []byte
	for _, cert := range certs {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return bundle
}

// ParsePair reads a certificate and its ECDSA key, and checks that they belong together.
func ParsePair(certPEM, keyPEM []byte) (*Pair, error) {
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("the private key is a %T, not ECDSA", parsed.PrivateKey)
	}
	cert, err := x509.ParseCertificate(parsed.Certificate[0])
	if err != nil {
		return nil, err
	}
	return &Pair{Cert: cert, Key: key, CertPEM: EncodeCerts(cert), KeyPEM: keyPEM}, nil
}

// ParseCA is ParsePair for a certificate authority.
func ParseCA(certPEM, keyPEM []byte) (*CA, error) {
	pair, err := ParsePair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	if !pair.Cert.IsCA {
		return nil, errors.New("the certificate is not a certificate authority's")
	}
	return &CA{Pair: *pair}, nil
}

// WriteFiles saves the pair in two files that only their owner may read.
func (p *Pair) WriteFiles(certPath, keyPath string) error {
	if err := os.WriteFile(keyPath, p.KeyPEM, 0o600); err != nil {
		return err
	}
	return os.WriteFile(certPath, p.CertPEM, 0o600)
}
