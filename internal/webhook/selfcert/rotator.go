// Package selfcert keeps the certificates of a webhook server in a Secret, and their
// CA in the objects that tell the API server to call it.
//
// Every replica does the same work, and there is no leader: the Secret's resource
// version decides whose certificates count, and a replica serves only what it has
// seen stored there.
package selfcert

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	defaultLifetime = 365 * 24 * time.Hour

	// minLifetime leaves a renewal a few of the whole seconds that certificates count in.
	minLifetime = 10 * time.Second

	syncTimeout = time.Minute
)

// Options are webhook.SelfManaged, where they are described.
type Options struct {
	Secret                          types.NamespacedName
	MutatingWebhookConfigurations   []string
	ValidatingWebhookConfigurations []string
	CRDs                            []string
	Lifetime                        time.Duration
}

// Rotator gets and renews the certificate of one replica. Only GetCertificate may be called concurrently.
type Rotator struct {
	log     logr.Logger
	expiry  *prometheus.GaugeVec
	policy  policy
	secret  types.NamespacedName
	secrets corev1client.SecretInterface
	targets []target

	certificate atomic.Pointer[tls.Certificate]

	current   state           // the last complete state that was in the Secret
	published time.Time       // since when every target has had the bundle of current, or zero
	idle      map[string]bool // the targets that had no webhook when last read
}

// New checks the options. It makes no request. Once there is a certificate, expiry has
// its end as a Unix time, labelled with the Secret.
func New(config *rest.Config, o Options, log logr.Logger, expiry *prometheus.GaugeVec) (*Rotator, error) {
	if problems := validation.IsDNS1123Label(o.Secret.Namespace); len(problems) > 0 {
		return nil, fmt.Errorf("the Secret's namespace is %q: %s", o.Secret.Namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Subdomain(o.Secret.Name); len(problems) > 0 {
		return nil, fmt.Errorf("the Secret's name is %q: %s", o.Secret.Name, strings.Join(problems, "; "))
	}
	lifetime := cmp.Or(o.Lifetime, defaultLifetime)
	if lifetime < minLifetime {
		return nil, fmt.Errorf("a Lifetime of %s is below the minimum of %s", lifetime, minLifetime)
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}

	r := &Rotator{
		log:     log.WithValues("secret", o.Secret.String()),
		expiry:  expiry,
		policy:  policy{lifetime: lifetime, secret: o.Secret.String()},
		secret:  o.Secret,
		secrets: core.Secrets(o.Secret.Namespace),
		idle:    map[string]bool{},
	}
	for resource, names := range map[schema.GroupVersionResource][]string{
		mutating: o.MutatingWebhookConfigurations, validating: o.ValidatingWebhookConfigurations, crds: o.CRDs,
	} {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if len(validation.IsDNS1123Subdomain(name)) > 0 {
				return nil, fmt.Errorf("%q is no valid name for one of the %s", name, resource.Resource)
			}
			r.targets = append(r.targets, target{client: client.Resource(resource), resource: resource.Resource, name: name})
		}
	}
	if len(r.targets) == 0 {
		return nil, errors.New("no webhook configuration or CRD is named, so nothing would trust the certificate")
	}
	return r, nil
}

// GetCertificate returns the serving certificate, once Load has succeeded.
func (r *Rotator) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return r.certificate.Load(), nil
}

// sync brings the Secret, the targets and this replica up to date.
//
// It reads the targets before the Secret, and writes each only if it is unchanged.
// So a slow replica can't put an older bundle over a newer one.
func (r *Rotator) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()

	// A target that fails must not keep the others from being renewed.
	var (
		read     []snapshot
		hosts    []string
		bundled  []*x509.Certificate
		failures []error
	)
	for _, t := range r.targets {
		found, err := t.read(ctx)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		r.logIfIdle(found)
		read, hosts, bundled = append(read, found), append(hosts, found.hosts()...), append(bundled, found.certificates()...)
	}
	outdated := func(s snapshot) bool { return !s.trust(r.current.trusted) }
	if len(failures) > 0 || slices.ContainsFunc(read, outdated) {
		r.published = time.Time{}
	}

	next, err := r.syncSecret(ctx, hosts, bundled)
	if err != nil {
		return errors.Join(append(failures, fmt.Errorf("keeping certificates in Secret %s: %w", r.secret, err))...)
	}
	r.logForeign(next.foreign, bundled)
	r.use(next)

	keep := func(cert *x509.Certificate) bool { return r.policy.keeps(next.foreign, cert) }
	for _, found := range read {
		if err := found.publish(ctx, next.trusted, keep); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 && r.published.IsZero() {
		r.published = time.Now()
	}
	return errors.Join(failures...)
}

// syncSecret creates, repairs or renews the Secret, and returns what it then holds.
func (r *Rotator) syncSecret(ctx context.Context, hosts []string, bundled []*x509.Certificate) (state, error) {
	secret, err := r.secrets.Get(ctx, r.secret.Name, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	if absent {
		secret, err = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: r.secret.Name}}, nil
	} else if err == nil {
		err = checkOurs(secret)
	}
	if err != nil {
		return state{}, err
	}

	stored := decode(secret.Data)
	damaged := stored.signer == nil || stored.serving == nil
	if damaged && r.current.serving != nil {
		stored = r.current // which the API server trusts already
	}
	if !bytes.Equal(stored.bundle(), r.current.bundle()) {
		r.published = time.Time{}
	}
	now := time.Now()
	stored.foreign = r.policy.observe(stored.foreign, bundled, now.UTC())
	next, err := r.policy.advance(stored, hosts, r.published, now)
	if err != nil {
		return state{}, err
	}

	wanted := encode(secret, next)
	switch {
	case absent:
		_, err = r.secrets.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
	case !equality.Semantic.DeepEqual(wanted, secret):
		_, err = r.secrets.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: fieldManager})
	default:
		return next, nil
	}
	if err == nil {
		r.log.Info("Stored webhook certificates", "created", absent, "repaired", damaged && !absent, "renewing", next.renewing())
	}
	return next, err
}

func (r *Rotator) use(next state) {
	if !bytes.Equal(next.bundle(), r.current.bundle()) {
		r.published = time.Time{}
	}
	if r.current.serving == nil || !r.current.serving.Cert.Equal(next.serving.Cert) {
		cert := next.serving.Cert
		r.certificate.Store(new(next.serving.TLS()))
		r.expiry.WithLabelValues(r.secret.String()).Set(float64(cert.NotAfter.Unix()))
		r.log.Info("Serving a self-managed certificate", "hosts", hostsOf(cert), "expires", cert.NotAfter)
	}
	r.current = next
}

// logForeign tells once of each foreign certificate, whose server will stop being trusted.
func (r *Rotator) logForeign(foreign foreignCerts, bundled []*x509.Certificate) {
	for id, s := range foreign {
		i := slices.IndexFunc(bundled, func(cert *x509.Certificate) bool { return fingerprint(cert) == id })
		if _, told := r.current.foreign[id]; !told && i >= 0 {
			r.log.Info("Another CA stays in the bundle for now, so that its servers can still be called",
				"subject", bundled[i].Subject.String(), "until", s.First.Add(r.policy.overlap()))
		}
	}
}

// logIfIdle tells once of a target with no webhook, which may be a misspelled name.
func (r *Rotator) logIfIdle(found snapshot) {
	name, idle := found.String(), len(found.configs) == 0
	if idle && !r.idle[name] {
		r.log.Info("Waiting for an object that is absent or names no webhook", "object", name)
	}
	r.idle[name] = idle
}
