package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vane/vane/pkg/certwatcher"
)

// certSource has a serving certificate, and keeps it current while Start runs.
type certSource interface {
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Start(context.Context) error
}

// tlsConfig builds the server's configuration. The source is nil if TLSOpts supply
// the certificate.
func (o *Options) tlsConfig(ctx context.Context) (*tls.Config, certSource, error) {
	config := &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	for _, adjust := range o.TLSOpts {
		adjust(config)
	}
	if o.ClientCAName != "" {
		pool, err := readPool(filepath.Join(o.CertDir, o.ClientCAName))
		if err != nil {
			return nil, nil, err
		}
		config.ClientCAs, config.ClientAuth = pool, tls.RequireAndVerifyClientCert
	}

	source, err := o.loadCertificate(ctx, config.GetCertificate != nil || len(config.Certificates) > 0)
	if err != nil {
		return nil, nil, err
	}
	if source != nil {
		config.GetCertificate = source.GetCertificate
	}
	return config, source, nil
}

func (o *Options) loadCertificate(ctx context.Context, fromTLSOpts bool) (certSource, error) {
	switch {
	case o.SelfManaged == nil && fromTLSOpts:
		return nil, nil
	case o.SelfManaged == nil:
		return certwatcher.New(filepath.Join(o.CertDir, o.CertName), filepath.Join(o.CertDir, o.KeyName))
	case fromTLSOpts:
		return nil, errors.New("both SelfManaged and TLSOpts supply a certificate: choose one")
	case o.CertName != "" || o.KeyName != "" || (o.CertDir != "" && o.ClientCAName == ""):
		return nil, errors.New("SelfManaged reads no certificate files: unset CertDir, CertName and KeyName")
	}
	source, err := o.SelfManaged.load(ctx)
	if err != nil {
		return nil, fmt.Errorf("SelfManaged: %w", err)
	}
	return source, nil
}

func readPool(path string) (*x509.CertPool, error) {
	bundle, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the client CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("the client CA file %s holds no PEM certificate", path)
	}
	return pool, nil
}
