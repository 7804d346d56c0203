package pki

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
)

// EncodeCerts returns the certificates as one PEM bundle.
func EncodeCerts(certs ...*x509.Certificate) []byte {
	var bundle []byte
	for _, cert := range certs {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return bundle
}

// encodeKey uses the SEC 1 form, which the API server also reads as a
// service-account key, public or private.
func encodeKey(key *ecdsa.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encoding a private key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), nil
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
