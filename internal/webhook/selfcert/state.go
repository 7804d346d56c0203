package selfcert

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/vane/vane/internal/pki"
)

// backdate lets a peer whose clock is behind accept a new certificate.
const backdate = time.Hour

// A CA's name is the prefix, the time at which it was made, the separator and its Secret. The last two may be missing.
const (
	caNamePrefix    = "vane-webhook-ca@"
	caNameSeparator = " of "
)

// state is what the replicas share. A renewal takes it through these steps, so that
// whatever any replica serves is trusted at every moment:
//
//	trusted  signer  serving
//	A        A       by A
//	A B      B       by A     half of A's life is over
//	A B      B       by B     the API servers have had time to learn of B
//	B        B       by B     A has expired
type state struct {
	trusted []*x509.Certificate // the CA bundle
	signer  *pki.CA             // nil, or one of trusted
	serving *pki.Pair           // nil, or signed by one of trusted
	foreign foreignCerts
}

func (s state) bundle() []byte { return pki.EncodeCerts(s.trusted...) }

// renewing reports whether the signer has yet to issue the serving certificate.
func (s state) renewing() bool { return !signed(s.serving.Cert, s.signer.Cert) }

func signed(cert, by *x509.Certificate) bool { return cert.CheckSignatureFrom(by) == nil }

// policy is the timing of renewals.
type policy struct {
	lifetime time.Duration
	secret   string // the namespace and name, which mark its CAs
}

// propagation is how long a CA is in every bundle before it is relied on. API servers
// learn of a bundle by a watch, and don't say when they have.
func (p policy) propagation() time.Duration { return min(p.lifetime/10, time.Minute) }

func (p policy) renewAt(s state) time.Time { return s.signer.Cert.NotAfter.Add(-p.lifetime / 2) }

// switchAt is when a renewal replaces the serving certificate. If the bundle can't be
// published, that is just before the old one fails for everybody.
func (p policy) switchAt(s state, published time.Time) time.Time {
	latest := s.serving.Cert.NotAfter.Add(-p.propagation())
	if known := published.Add(p.propagation()); !published.IsZero() && known.Before(latest) {
		return known
	}
	return latest
}

// advance returns the complete state that should follow s at now, with a serving
// certificate that covers hosts. Since published, the signer of s has been in every
// bundle; it is zero if it isn't.
func (p policy) advance(s state, hosts []string, published, now time.Time) (state, error) {
	s.trusted = slices.DeleteFunc(slices.Clone(s.trusted), func(ca *x509.Certificate) bool { return now.After(ca.NotAfter) })

	if s.signer == nil || !now.Before(p.renewAt(s)) {
		validity := pki.Validity{NotBefore: now.Add(-backdate), NotAfter: now.Add(p.lifetime)}
		signer, err := pki.NewCA(fmt.Sprint(caNamePrefix, now.Unix(), caNameSeparator, p.secret), validity)
		if err != nil {
			return state{}, err
		}
		s.signer, s.trusted, published = signer, append(s.trusted, signer.Cert), time.Time{}
	}

	var covered []string
	if s.serving != nil {
		covered = hostsOf(s.serving.Cert)
		lacks := func(host string) bool { return s.serving.Cert.VerifyHostname(host) != nil }
		if s.renewing() && now.Before(p.switchAt(s, published)) || !s.renewing() && !slices.ContainsFunc(hosts, lacks) {
			return s, nil
		}
	}

	// Names are only added, so that replicas which are told of different
	// configurations, as in an upgrade, don't undo each other's work.
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(hosts, covered, []string{"localhost"}))))
	var err error
	s.serving, err = s.signer.IssueServing(names, pki.Validity{NotBefore: now.Add(-backdate), NotAfter: s.signer.Cert.NotAfter})
	return s, err
}

// due returns when advance will next change s, which it has returned.
func (p policy) due(s state, published time.Time) time.Time {
	times := []time.Time{p.renewAt(s)}
	if s.renewing() {
		times = append(times, p.switchAt(s, published))
	}
	for _, ca := range s.trusted {
		times = append(times, ca.NotAfter.Add(time.Second))
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func hostsOf(cert *x509.Certificate) []string {
	hosts := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}
