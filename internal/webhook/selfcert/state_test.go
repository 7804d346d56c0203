package selfcert

import (
	"crypto/x509"
	"flag"
	"maps"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

var (
	epoch  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	yearly = policy{lifetime: defaultLifetime}
)

const host = "hook.ns.svc"

type fataler interface{ Fatal(...any) }

// advanced takes one step, and passes the result through the Secret's format.
func advanced(t fataler, p policy, s state, published, now time.Time, hosts ...string) state {
	next, err := p.advance(s, append(hosts, host), published, now)
	if err != nil {
		t.Fatal(err)
	}
	return decode(encode(&corev1.Secret{}, next).Data)
}

// accepts is the API server's check of what served serves, with the bundle of trusting.
func accepts(trusting, served state, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusting.bundle())
	_, err := served.serving.Cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

// The rotator wakes when it is due, or late, or early for no reason. The API server and
// the other replicas may each still have any state of the last propagation time.
func TestEveryReplicaIsTrustedThroughManyRenewals(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		p := policy{lifetime: rapid.SampledFrom([]time.Duration{minLifetime, time.Hour, defaultLifetime}).Draw(t, "lifetime")}
		now, published := epoch, epoch
		s := advanced(t, p, state{}, time.Time{}, now)
		replacedAt := map[*state]time.Time{}

		for end := epoch.Add(2 * p.lifetime); now.Before(end); {
			wait := p.due(s, published).Sub(now)
			if wait <= 0 {
				t.Fatalf("due again at once, at %v", now)
			}
			now = now.Add(rapid.SampledFrom([]time.Duration{wait, wait + p.lifetime/10, wait/2 + 1}).Draw(t, "wait"))
			old := s
			s = advanced(t, p, old, published, now)
			if !reflect.DeepEqual(s.bundle(), old.bundle()) {
				published = now
			}
			replacedAt[&old] = now
			maps.DeleteFunc(replacedAt, func(_ *state, at time.Time) bool { return now.Sub(at) >= p.propagation() })

			for stale := range replacedAt {
				if err := accepts(*stale, s, now); err != nil {
					t.Fatalf("a lagging API server at %v: %v", now, err)
				}
				if err := accepts(s, *stale, now); err != nil {
					t.Fatalf("a lagging replica at %v: %v", now, err)
				}
			}
			if len(s.trusted) > 3 {
				t.Fatalf("the bundle has grown to %d CAs", len(s.trusted))
			}
		}
	})
}

func TestUnpublishedCAIsNotUsedUntilTheOldCertificateEnds(t *testing.T) {
	first := advanced(t, yearly, state{}, time.Time{}, epoch)
	end := first.serving.Cert.NotAfter

	waiting := advanced(t, yearly, first, epoch, end.Add(-24*time.Hour))
	waiting = advanced(t, yearly, waiting, time.Time{}, end.Add(-time.Hour), "new.example.com")
	if !waiting.renewing() || !waiting.serving.Cert.Equal(first.serving.Cert) {
		t.Error("switched to a CA that nobody trusts")
	}
	if advanced(t, yearly, waiting, time.Time{}, end.Add(-time.Second)).renewing() {
		t.Error("kept a certificate that is about to expire")
	}
}

func TestLongOutageEndsWithFreshCertificates(t *testing.T) {
	later := epoch.Add(2 * defaultLifetime)
	s := advanced(t, yearly, advanced(t, yearly, state{}, time.Time{}, epoch), epoch, later)
	if err := accepts(s, s, later); err != nil || len(s.trusted) != 1 {
		t.Errorf("%d CAs, %v", len(s.trusted), err)
	}
}

func TestHostsAreAddedUnderTheSameCAAndThenStable(t *testing.T) {
	first := advanced(t, yearly, state{}, time.Time{}, epoch, "::1")
	second := advanced(t, yearly, first, epoch, epoch, "Upper.Example.com")
	for _, name := range []string{"::1", "upper.example.com"} {
		if err := second.serving.Cert.VerifyHostname(name); err != nil {
			t.Error(err)
		}
	}
	if err := accepts(first, second, epoch); err != nil {
		t.Error(err)
	}
	if third := advanced(t, yearly, second, epoch, epoch, "Upper.Example.com", "::1"); !third.serving.Cert.Equal(second.serving.Cert) {
		t.Error("issued again for hosts that were covered")
	}
}

func TestRepairKeepsTheOldBundleSufficientWhereItCan(t *testing.T) {
	good := advanced(t, yearly, state{}, time.Time{}, epoch)
	stranger := encode(&corev1.Secret{}, advanced(t, yearly, state{}, time.Time{}, epoch)).Data
	for key, sufficient := range map[string]bool{"tls.crt": true, "tls.key": true, "ca.key": true, "ca.crt": false} {
		for _, damage := range [][]byte{nil, stranger[key][:80], stranger[key]} {
			data := encode(&corev1.Secret{}, good).Data
			data[key] = damage
			repaired := advanced(t, yearly, decode(data), time.Time{}, epoch)
			if err := accepts(repaired, repaired, epoch); err != nil {
				t.Errorf("%s: %v", key, err)
			}
			if err := accepts(good, repaired, epoch); (err == nil) != sufficient {
				t.Errorf("%s: with the old bundle: %v", key, err)
			}
		}
	}
}

func FuzzAnySecretIsRepaired(f *testing.F) {
	data := encode(&corev1.Secret{}, advanced(f, yearly, state{}, time.Time{}, epoch)).Data
	f.Add(data["ca.crt"], data["ca.key"], data["tls.crt"], data["tls.key"], []byte(`{"a":{"first":"2030-01-01T00:00:00Z"}}`))
	f.Add(data["ca.crt"], data["ca.key"], data["ca.crt"], data["ca.key"], []byte(`{"a":1}`))
	f.Fuzz(func(t *testing.T, bundle, signerKey, cert, key, foreign []byte) {
		s := advanced(t, yearly, decode(map[string][]byte{"ca.crt": bundle, "ca.key": signerKey, "tls.crt": cert, "tls.key": key, "foreign.json": foreign}), time.Time{}, epoch)
		if s.signer == nil || s.serving == nil {
			t.Fatal("the result is damaged")
		}
		if err := accepts(s, s, epoch); err != nil {
			t.Error(err)
		}
	})
}
