package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/pkg/certwatcher"
)

// DefaultPort is the port of a server whose Options name none.
var DefaultPort = 9443

// Options configure a Server.
//
// When `vane dev` has pointed webhook manifests at this process, it sets the variable
// VANE_DEV_WEBHOOKS. The server then listens on loopback, at the port and with the
// certificate named there, and asks for no client certificate. SelfManaged stays in force.
type Options struct {
	// Host is the address to listen on. Empty means all addresses.
	Host string

	// Port defaults to DefaultPort. With -1 the server is disabled.
	Port int

	// CertDir holds the files named below. It defaults to
	// k8s-webhook-server/serving-certs in os.TempDir().
	CertDir string

	// CertName and KeyName are the PEM files of the serving certificate, by default
	// tls.crt and tls.key. They are read again when they change, and never if TLSOpts
	// supply a certificate.
	CertName, KeyName string

	// SelfManaged, if set, takes the place of those two files. It is Vane's own, and
	// needs a server that a manager runs.
	SelfManaged *SelfManaged

	// ClientCAName, if set, is a PEM file of certificate authorities, read at Start.
	// Callers must then present a certificate that one of them signed.
	ClientCAName string

	// TLSOpts adjust the server's TLS configuration, in order.
	TLSOpts []func(*tls.Config)

	// WebhookMux is where hooks are registered. It defaults to a new mux.
	WebhookMux *http.ServeMux
}

func (o *Options) setDefaults() {
	o.Port = cmp.Or(o.Port, DefaultPort)
	if o.SelfManaged == nil || o.ClientCAName != "" {
		o.CertDir = cmp.Or(o.CertDir, filepath.Join(os.TempDir(), "k8s-webhook-server", "serving-certs"))
	}
	if o.SelfManaged == nil {
		o.CertName, o.KeyName = cmp.Or(o.CertName, "tls.crt"), cmp.Or(o.KeyName, "tls.key")
	}
	if o.WebhookMux == nil {
		o.WebhookMux = http.NewServeMux()
	}
}

func (o *Options) disabled() bool { return o.Port < 0 }

// tlsConfig builds the server's configuration. The source is nil if TLSOpts supply
// the certificate.
func (o *Options) tlsConfig(ctx context.Context) (*tls.Config, httpserve.CertSource, error) {
	config, fromTLSOpts := httpserve.TLSConfig(o.TLSOpts)
	if o.ClientCAName != "" {
		pool, err := readPool(filepath.Join(o.CertDir, o.ClientCAName))
		if err != nil {
			return nil, nil, err
		}
		config.ClientCAs, config.ClientAuth = pool, tls.RequireAndVerifyClientCert
	}

	source, err := o.loadCertificate(ctx, fromTLSOpts)
	return config, source, err
}

func (o *Options) loadCertificate(ctx context.Context, fromTLSOpts bool) (httpserve.CertSource, error) {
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
