package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/setup"
	"github.com/vane/vane/internal/pki"
)

var (
	mutatingKind   = installable{admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration")}
	validatingKind = installable{admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration")}
)

// WebhookInstallOptions say which webhooks to install. Those that name a
// Service are pointed at a local address instead, where the test serves them.
type WebhookInstallOptions struct {
	// Paths are YAML or JSON files, or directories of them. The configurations
	// in them are added to the two lists; other objects are passed over.
	Paths              []string
	MutatingWebhooks   []*admissionv1.MutatingWebhookConfiguration
	ValidatingWebhooks []*admissionv1.ValidatingWebhookConfiguration

	// IgnoreSchemeConvertible points CRDs at the local conversion webhook even if
	// the scheme has no hub for them: those that declare a webhook, and those
	// that have several versions and declare no conversion.
	IgnoreSchemeConvertible bool
	// IgnoreErrorIfPathMissing passes over a path that does not exist.
	IgnoreErrorIfPathMissing bool

	// LocalServingHost and LocalServingPort are where to serve the webhooks.
	// They default to a free port on loopback.
	LocalServingHost string
	LocalServingPort int
	// LocalServingHostExternalName is the name by which the API server reaches
	// that host, if it is another.
	LocalServingHostExternalName string
	// LocalServingCertDir is set to a temporary directory with tls.crt and tls.key.
	LocalServingCertDir string
	// LocalServingCAData is set to the certificate that signed them, in PEM.
	LocalServingCAData []byte

	// MaxTime limits the wait for the configurations, but lets a check finish that
	// has begun. The default is one minute.
	MaxTime time.Duration
	// PollInterval is the pause between checks. The default is 100 ms.
	PollInterval time.Duration

	port      *controlplane.Port
	authority *pki.CA
	// certDir is not empty from PrepWithoutInstalling until Cleanup.
	certDir string
	origins origins
}

// Install creates or replaces the configurations, and waits until they exist.
// It calls PrepWithoutInstalling if there is no certificate yet.
func (o *WebhookInstallOptions) Install(config *rest.Config) error {
	prepare := o.ModifyWebhookDefinitions
	if cleanedUp := o.authority != nil && o.certDir == ""; cleanedUp || len(o.LocalServingCAData) == 0 {
		prepare = o.PrepWithoutInstalling
	}
	if err := prepare(); err != nil {
		return err
	}
	if err := store(config, mutatingKind, o.MutatingWebhooks, o.origins); err != nil {
		return err
	}
	if err := store(config, validatingKind, o.ValidatingWebhooks, o.origins); err != nil {
		return err
	}
	return WaitForWebhooks(config, o.MutatingWebhooks, o.ValidatingWebhooks, *o)
}

// PrepWithoutInstalling reads Paths, chooses the address, writes the certificate
// and calls ModifyWebhookDefinitions. It needs no cluster.
func (o *WebhookInstallOptions) PrepWithoutInstalling() error {
	if err := o.readPaths(); err != nil {
		return fmt.Errorf("read webhooks: %w", err)
	}
	if err := o.chooseAddress(); err != nil {
		return err
	}
	if err := o.writeCertificate(); err != nil {
		return fmt.Errorf("make the webhooks' certificate: %w", err)
	}
	return o.ModifyWebhookDefinitions()
}

// ModifyWebhookDefinitions replaces each webhook's Service by the local URL, and
// has it trust LocalServingCAData. One with a URL and a CA of its own keeps both.
func (o *WebhookInstallOptions) ModifyWebhookDefinitions() error {
	if err := o.chooseAddress(); err != nil {
		return err
	}
	for _, configuration := range o.MutatingWebhooks {
		for i := range configuration.Webhooks {
			o.redirect(&configuration.Webhooks[i].ClientConfig)
		}
	}
	for _, configuration := range o.ValidatingWebhooks {
		for i := range configuration.Webhooks {
			o.redirect(&configuration.Webhooks[i].ClientConfig)
		}
	}
	return nil
}

// Cleanup removes the certificate's directory.
func (o *WebhookInstallOptions) Cleanup() error {
	dir := o.certDir
	o.certDir = ""
	return os.RemoveAll(dir)
}

// WaitForWebhooks waits until the configurations exist. Of the options, only
// MaxTime and PollInterval apply.
func WaitForWebhooks(config *rest.Config, mutatingWebhooks []*admissionv1.MutatingWebhookConfiguration,
	validatingWebhooks []*admissionv1.ValidatingWebhookConfiguration, options WebhookInstallOptions,
) error {
	if err := poll(options.MaxTime, options.PollInterval, func(ctx context.Context) error {
		return errors.Join(checkExist(ctx, config, mutatingKind, mutatingWebhooks), checkExist(ctx, config, validatingKind, validatingWebhooks))
	}); err != nil {
		return fmt.Errorf("wait for webhooks: %w", err)
	}
	return nil
}

func checkExist[P metav1.Object](ctx context.Context, config *rest.Config, kind installable, objects []P) error {
	client, err := kind.client(config)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if _, err := client.Get(ctx, object.GetName(), metav1.GetOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (o *WebhookInstallOptions) readPaths() error {
	documents, err := loadDocuments(o.Paths, !o.IgnoreErrorIfPathMissing)
	if err != nil {
		return err
	}
	o.origins = origins{}
	if err := putDocuments(&o.MutatingWebhooks, mutatingKind, documents, o.origins); err != nil {
		return err
	}
	return putDocuments(&o.ValidatingWebhooks, validatingKind, documents, o.origins)
}

func (o *WebhookInstallOptions) chooseAddress() (err error) {
	o.LocalServingHost = cmp.Or(o.LocalServingHost, controlplane.Loopback)
	if o.LocalServingPort != 0 {
		return nil
	}
	if o.port, err = controlplane.ReservePort(o.LocalServingHost); err != nil {
		return fmt.Errorf("choose the webhooks' address: %w", err)
	}
	o.LocalServingPort = o.port.Number
	return nil
}

func (o *WebhookInstallOptions) writeCertificate() (err error) {
	if o.authority == nil {
		if o.authority, err = pki.NewCA("vane-webhook-ca", setup.Validity()); err != nil {
			return err
		}
	}
	if o.certDir == "" {
		if o.certDir, err = os.MkdirTemp("", "vane-webhook-"); err != nil {
			return err
		}
	}
	o.LocalServingCertDir, o.LocalServingCAData = o.certDir, o.authority.CertPEM
	return setup.WriteServingPair(o.authority, filepath.Join(o.certDir, "tls.crt"), filepath.Join(o.certDir, "tls.key"),
		o.LocalServingHost, o.LocalServingHostExternalName)
}

func (o *WebhookInstallOptions) redirect(client *admissionv1.WebhookClientConfig) {
	if service := client.Service; service != nil {
		client.URL, client.Service, client.CABundle = o.url(*cmp.Or(service.Path, new("/"))), nil, nil
	}
	if len(client.CABundle) == 0 {
		client.CABundle = o.LocalServingCAData
	}
}

func (o *WebhookInstallOptions) url(path string) *string {
	host := net.JoinHostPort(cmp.Or(o.LocalServingHostExternalName, o.LocalServingHost), strconv.Itoa(o.LocalServingPort))
	return new("https://" + host + "/" + strings.TrimLeft(path, "/"))
}
