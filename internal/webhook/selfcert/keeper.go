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

	passTimeout = time.Minute
)

// Options are webhook.SelfManaged, where they are described.
type Options struct {
	Secret                          types.NamespacedName
	MutatingWebhookConfigurations   []string
	ValidatingWebhookConfigurations []string
	CRDs                            []string
	Lifetime                        time.Duration
}

// Keeper is one replica's part. Only GetCertificate may be called concurrently.
type Keeper struct {
	log     logr.Logger
	expiry  *prometheus.GaugeVec
	policy  policy
	secret  types.NamespacedName
	secrets corev1client.SecretInterface
	targets []target

	certificate atomic.Pointer[tls.Certificate]

	held      state           // the last complete state that was in the Secret
	published time.Time       // since when every target has had held's bundle, or zero
	idle      map[string]bool // the targets that had no webhook when last read
}

// New checks the options. It makes no request. Once there is a certificate, expiry has
// its end as a Unix time, labelled with the Secret.
func New(config *rest.Config, o Options, log logr.Logger, expiry *prometheus.GaugeVec) (*Keeper, error) {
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

	k := &Keeper{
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
			k.targets = append(k.targets, target{client: client.Resource(resource), resource: resource.Resource, name: name})
		}
	}
	if len(k.targets) == 0 {
		return nil, errors.New("no webhook configuration or CRD is named, so nothing would trust the certificate")
	}
	return k, nil
}

// GetCertificate returns the serving certificate, once Load has succeeded.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.certificate.Load(), nil
}

// pass brings the Secret, the targets and this replica up to date.
//
// It reads the targets before the Secret, and writes each only if it is unchanged.
// So a slow replica can't put an older bundle over a newer one.
func (k *Keeper) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	// A target that fails must not keep the others from being renewed.
	var (
		read     []callers
		hosts    []string
		bundled  []*x509.Certificate
		failures []error
	)
	for _, t := range k.targets {
		found, err := t.read(ctx)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		k.noteIdle(found)
		read, hosts, bundled = append(read, found), append(hosts, found.hosts()...), append(bundled, found.certificates()...)
	}
	outdated := func(c callers) bool { return !c.trust(k.held.trusted) }
	if len(failures) > 0 || slices.ContainsFunc(read, outdated) {
		k.published = time.Time{}
	}

	next, err := k.syncSecret(ctx, hosts, bundled)
	if err != nil {
		return errors.Join(append(failures, fmt.Errorf("keeping certificates in Secret %s: %w", k.secret, err))...)
	}
	k.noteForeign(next.foreign, bundled)
	k.adopt(next)

	keep := func(cert *x509.Certificate) bool { return k.policy.keeps(next.foreign, cert) }
	for _, found := range read {
		if err := found.publish(ctx, next.trusted, keep); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 && k.published.IsZero() {
		k.published = time.Now()
	}
	return errors.Join(failures...)
}

// syncSecret creates, repairs or renews the Secret, and returns what it then holds.
func (k *Keeper) syncSecret(ctx context.Context, hosts []string, bundled []*x509.Certificate) (state, error) {
	secret, err := k.secrets.Get(ctx, k.secret.Name, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	if absent {
		secret, err = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: k.secret.Name}}, nil
	} else if err == nil {
		err = checkOurs(secret)
	}
	if err != nil {
		return state{}, err
	}

	stored := decode(secret.Data)
	damaged := stored.signer == nil || stored.serving == nil
	if damaged && k.held.serving != nil {
		stored = k.held // which the API server trusts already
	}
	if !bytes.Equal(stored.bundle(), k.held.bundle()) {
		k.published = time.Time{}
	}
	now := time.Now()
	stored.foreign = k.policy.sight(stored.foreign, bundled, now.UTC())
	next, err := k.policy.advance(stored, hosts, k.published, now)
	if err != nil {
		return state{}, err
	}

	wanted := encode(secret, next)
	switch {
	case absent:
		_, err = k.secrets.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
	case !equality.Semantic.DeepEqual(wanted, secret):
		_, err = k.secrets.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: fieldManager})
	default:
		return next, nil
	}
	if err == nil {
		k.log.Info("Stored webhook certificates", "created", absent, "repaired", damaged && !absent, "renewing", next.renewing())
	}
	return next, err
}

func (k *Keeper) adopt(next state) {
	if !bytes.Equal(next.bundle(), k.held.bundle()) {
		k.published = time.Time{}
	}
	if k.held.serving == nil || !k.held.serving.Cert.Equal(next.serving.Cert) {
		cert := next.serving.Cert
		k.certificate.Store(new(next.serving.TLS()))
		k.expiry.WithLabelValues(k.secret.String()).Set(float64(cert.NotAfter.Unix()))
		k.log.Info("Serving a self-managed certificate", "hosts", hostsOf(cert), "expires", cert.NotAfter)
	}
	k.held = next
}

// noteForeign tells once of each foreign certificate, whose server will stop being trusted.
func (k *Keeper) noteForeign(foreign sightings, bundled []*x509.Certificate) {
	for id, s := range foreign {
		i := slices.IndexFunc(bundled, func(cert *x509.Certificate) bool { return fingerprint(cert) == id })
		if _, told := k.held.foreign[id]; !told && i >= 0 {
			k.log.Info("Another CA stays in the bundle for now, so that its servers can still be called",
				"subject", bundled[i].Subject.String(), "until", s.First.Add(k.policy.overlap()))
		}
	}
}

// noteIdle tells once of a target with no webhook, which may be a misspelled name.
func (k *Keeper) noteIdle(found callers) {
	name, idle := found.String(), len(found.configs) == 0
	if idle && !k.idle[name] {
		k.log.Info("Waiting for an object that is absent or names no webhook", "object", name)
	}
	k.idle[name] = idle
}
