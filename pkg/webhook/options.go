package webhook

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
)

// DefaultPort is the port of a server whose Options name none.
var DefaultPort = 9443

// Options configure a Server.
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
