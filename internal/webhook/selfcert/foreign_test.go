package selfcert

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
)

func namedCA(t *testing.T, name string) *pki.CA {
	t.Helper()
	ca, err := pki.NewCA(name, pki.ValidFor(defaultLifetime))
	must(t, err)
	return ca
}

func TestAForeignCAStaysForThirtyDaysOfRunning(t *testing.T) {
	const day = 24 * time.Hour
	other := namedCA(t, "other").Cert
	stored := advanced(t, yearly, state{}, time.Time{}, epoch)
	now := epoch
	// runFor syncs every hour, each time as a replica that knows only the Secret.
	runFor := func(d time.Duration, found ...*x509.Certificate) (kept bool) {
		for end := now.Add(d); now.Before(end); now = now.Add(time.Hour) {
			stored.foreign = yearly.observe(stored.foreign, found, now)
			stored.foreign = decode(encode(&corev1.Secret{}, stored).Data).foreign
		}
		return yearly.keeps(stored.foreign, other)
	}

	if !runFor(29*day, other) {
		t.Error("it went early")
	}
	now = now.Add(2 * day)
	if !runFor(29*day, other) {
		t.Error("the rollout was undone, and its second attempt had less time")
	}
	if runFor(2*day, other) {
		t.Error("it stayed")
	}
	if runFor(time.Hour); len(stored.foreign) > 0 {
		t.Errorf("the Secret still has %v", stored.foreign)
	}
	if !runFor(time.Hour, other) {
		t.Error("it was put back, and went at once")
	}
}

func (f fixture) setBundle(t *testing.T, bundle []byte) {
	t.Helper()
	encoded, err := json.Marshal(bundle)
	must(t, err)
	_, err = f.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), f.name, types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":`+string(encoded)+`}]`), metav1.PatchOptions{})
	must(t, err)
}

// A replica that keeps no foreign CA writes the Secret's bundle over any other.
func TestAForeignCAThatSomeoneRemovesIsNotPutBack(t *testing.T) {
	f, other := newFixture(t), namedCA(t, "other")
	f.setBundle(t, append([]byte("Subject: other\r\n"), bytes.ReplaceAll(other.CertPEM, []byte("\n"), []byte("\r\n"))...))
	k := f.rotator(t, 0, nil)
	must(t, k.Load(t.Context()))
	if want := append(k.current.bundle(), other.CertPEM...); !bytes.Equal(f.bundle(t), want) {
		t.Errorf("the bundle is %s", f.bundle(t))
	}
	f.setBundle(t, k.current.bundle())
	must(t, k.sync(t.Context()))
	if !bytes.Equal(f.bundle(t), k.current.bundle()) {
		t.Errorf("the bundle is %s", f.bundle(t))
	}
}

func TestReplicasWithDifferentSecretsKeepEachOthersCA(t *testing.T) {
	f := newFixture(t)
	old := f.rotator(t, 0, nil)
	renamed, err := New(testenv.Config(t), Options{
		Secret: types.NamespacedName{Namespace: f.name, Name: "renamed"}, ValidatingWebhookConfigurations: []string{f.name},
	}, logr.Discard(), expiry)
	must(t, err)
	must(t, old.Load(t.Context()))
	must(t, renamed.Load(t.Context()))
	must(t, old.sync(t.Context()))
	if want := append(renamed.current.bundle(), old.current.bundle()...); !bytes.Equal(f.bundle(t), want) {
		t.Errorf("the bundle is %s", f.bundle(t))
	}
}

func TestASecretWhoseCANamesNoSecretIsUsedAsItIs(t *testing.T) {
	f, ca := newFixture(t), namedCA(t, "vane-webhook-ca@1")
	serving, err := ca.IssueServing([]string{host}, pki.ValidFor(defaultLifetime))
	must(t, err)
	secrets := f.admin.CoreV1().Secrets(f.name)
	created, err := secrets.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "certs", Annotations: map[string]string{"vane/format": "1"}},
		Type:       "vane/webhook-certificates",
		Data:       map[string][]byte{"ca.crt": ca.CertPEM, "ca.key": ca.KeyPEM, "tls.crt": serving.CertPEM, "tls.key": serving.KeyPEM},
	}, metav1.CreateOptions{})
	must(t, err)
	f.setBundle(t, append(namedCA(t, "vane-webhook-ca@0").CertPEM, ca.CertPEM...))

	must(t, f.rotator(t, 0, nil).Load(t.Context()))
	after, err := secrets.Get(t.Context(), "certs", metav1.GetOptions{})
	must(t, err)
	if after.ResourceVersion != created.ResourceVersion || !bytes.Equal(f.bundle(t), ca.CertPEM) {
		t.Errorf("the Secret was written, or the bundle has a CA that it lacks: %s", f.bundle(t))
	}
}
