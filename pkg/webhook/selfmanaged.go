package webhook

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/internal/webhook/selfcert"
	"github.com/vane/vane/pkg/metrics"
)

var expiry = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "vane_webhook_certificate_expiry_timestamp_seconds",
	Help: "When the self-managed certificate that this replica serves expires.",
}, []string{"secret"})

// SelfManaged has a server make and renew its own certificates, so that it needs no
// cert-manager. All replicas share them through one Secret.
//
// The server writes its CA into every webhook of the objects named here, and its
// certificate covers the Services and URLs that they call. An object that doesn't
// exist yet is completed when it appears. docs/guides/webhooks.md lists the permissions.
//
// Another CA that a webhook trusts stays beside the server's for 30 days, or for Lifetime
// if that is less, so that a rollout from other certificates can be finished or undone.
//
// To end that sooner, remove caBundle: it comes back with only the Secret's CAs. The count starts
// again after 18 hours without a replica that has this option. A CA whose name doesn't end with
// that of a Secret counts as this Secret's and isn't kept, so don't rename such a Secret while
// replicas serve under it.
//
// A refused request fails Start. After the start it is logged and retried. Without the permission
// to watch, a replica polls.
type SelfManaged struct {
	// Secret is created if absent, and repaired if damaged. If one of that name
	// exists that Vane didn't create, Start fails and leaves it alone.
	Secret types.NamespacedName

	// MutatingWebhookConfigurations, ValidatingWebhookConfigurations and CRDs are the
	// names of the objects whose webhooks this server answers. At least one is needed.
	MutatingWebhookConfigurations   []string
	ValidatingWebhookConfigurations []string
	CRDs                            []string

	// Lifetime is how long a new CA and its serving certificate are valid: by default
	// a year, and at least ten seconds. Both are renewed when half of that is left.
	Lifetime time.Duration
}

// load returns once there is a certificate, and the named objects trust it.
func (m *SelfManaged) load(ctx context.Context) (httpserve.CertSource, error) {
	cluster := hooks.ClusterFrom(ctx)
	if cluster == nil {
		return nil, errors.New("it needs a manager's connection to the cluster: set the server as manager.Options.WebhookServer")
	}
	rotator, err := selfcert.New(cluster.Config, selfcert.Options(*m), logger(), expiry)
	if err != nil {
		return nil, err
	}
	return rotator, rotator.Load(ctx)
}
