package selfcert

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"strings"
	"time"
)

// A foreign certificate is one in a caBundle that isn't of this Secret. Replicas of the
// release before may still serve under it, so it stays for a while. It is only ever left
// where it is, never added, so we don't fight with whoever else removes it.

const (
	maxOverlap   = 30 * 24 * time.Hour
	maxHeartbeat = 6 * time.Hour
)

// overlap is how long a foreign certificate stays while replicas run.
func (p policy) overlap() time.Duration { return min(p.lifetime, maxOverlap) }

// heartbeat is how often replicas note that they still see a foreign certificate. If two
// are missed, the rollout was undone, and the next attempt gets the whole overlap again.
func (p policy) heartbeat() time.Duration { return min(p.overlap()/10, maxHeartbeat) }

// isOurs also knows the CAs that the Secret no longer has: those that expired, and those
// that were deleted with it, perhaps because the key had leaked.
func (p policy) isOurs(cert *x509.Certificate) bool {
	name, secret, named := strings.Cut(cert.Subject.CommonName, caNameSeparator)
	return strings.HasPrefix(name, caNamePrefix) && (!named || secret == p.secret)
}

// foreignCerts says when replicas have seen foreign certificates, by fingerprint.
type foreignCerts map[string]seen

type seen struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

func fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// observe returns what follows known, if the bundles hold found at now.
func (p policy) observe(known foreignCerts, found []*x509.Certificate, now time.Time) foreignCerts {
	lapsed := func(s seen) bool { return now.Sub(s.Last) >= 3*p.heartbeat() }
	next := foreignCerts{}
	for id, s := range known {
		// Another replica may find it in objects that this one doesn't read.
		if !lapsed(s) && !p.overdue(s) {
			next[id] = s
		}
	}
	for _, cert := range found {
		if p.isOurs(cert) {
			continue
		}
		id := fingerprint(cert)
		s, ok := known[id]
		if !ok || lapsed(s) {
			s = seen{First: now, Last: now}
		} else if now.Sub(s.Last) >= p.heartbeat() {
			s.Last = now
		}
		next[id] = s
	}
	return next
}

func (p policy) overdue(s seen) bool { return s.Last.Sub(s.First) >= p.overlap() }

// keeps reports whether a certificate that isn't one of the Secret's stays in a bundle.
func (p policy) keeps(known foreignCerts, cert *x509.Certificate) bool {
	s, ok := known[fingerprint(cert)]
	return ok && !p.overdue(s)
}
