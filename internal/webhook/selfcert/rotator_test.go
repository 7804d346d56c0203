package selfcert

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var must = testenv.Must

var expiry = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "expiry"}, []string{"secret"})

// fixture is a namespace for the Secret, and a configuration of the same name. Its
// webhook has no rules, so the API server never calls it.
type fixture struct {
	name  string
	admin *kubernetes.Clientset
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	f := fixture{name: testenv.Namespace(t), admin: kubernetes.NewForConfigOrDie(testenv.Config(t))}
	_, err := f.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: f.name},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name:                    "hook.example.com",
			ClientConfig:            admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{Namespace: "ns", Name: "hook"}},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	must(t, err)
	return f
}

// interceptor sees each request of a rotator first, and may fail it.
type interceptor struct {
	before func(*http.Request) error
	next   http.RoundTripper
}

func (i interceptor) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := i.before(r); err != nil {
		return nil, err
	}
	return i.next.RoundTrip(r)
}

func (f fixture) rotator(t *testing.T, lifetime time.Duration, before func(*http.Request) error) *Rotator {
	t.Helper()
	config := testenv.Config(t)
	if before != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return interceptor{before, next} })
	}
	k, err := New(config, Options{
		Secret:                          types.NamespacedName{Namespace: f.name, Name: "certs"},
		ValidatingWebhookConfigurations: []string{f.name},
		Lifetime:                        lifetime,
	}, logr.Discard(), expiry)
	must(t, err)
	return k
}

func (f fixture) bundle(t *testing.T) []byte {
	t.Helper()
	config, err := f.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), f.name, metav1.GetOptions{})
	must(t, err)
	return config.Webhooks[0].ClientConfig.CABundle
}

func TestLoserOfTheRaceToCreateTakesTheWinnersCertificate(t *testing.T) {
	f := newFixture(t)
	winner := f.rotator(t, 0, nil)
	loser := f.rotator(t, 0, func(r *http.Request) error {
		if r.Method == http.MethodPost {
			return winner.Load(t.Context())
		}
		return nil
	})
	must(t, loser.Load(t.Context()))
	if !loser.current.serving.Cert.Equal(winner.current.serving.Cert) || !bytes.Equal(f.bundle(t), winner.current.bundle()) {
		t.Error("the replicas disagree")
	}
	if got := testutil.ToFloat64(expiry.WithLabelValues(f.name + "/certs")); int64(got) != winner.current.serving.Cert.NotAfter.Unix() {
		t.Errorf("the expiry metric is %v", got)
	}
}

// In this test and the next, a rotator that asks for a longer life starts a renewal at once.
func TestSlowReplicaCannotPublishAnOlderBundle(t *testing.T) {
	f := newFixture(t)
	renewer := f.rotator(t, defaultLifetime, nil)
	slow := f.rotator(t, time.Hour, func(r *http.Request) error {
		if r.Method == http.MethodPatch {
			return renewer.Load(t.Context())
		}
		return nil
	})
	if err := slow.sync(t.Context()); !apierrors.IsConflict(err) {
		t.Errorf("got %v", err)
	}
	if len(renewer.current.trusted) != 2 || !bytes.Equal(f.bundle(t), renewer.current.bundle()) {
		t.Error("the bundle lacks the new CA")
	}
}

func TestPropagationStartsAgainWhenABundleIsLostOrCannotBeWritten(t *testing.T) {
	f := newFixture(t)
	must(t, f.rotator(t, time.Hour, nil).Load(t.Context()))
	patchError := errors.New("cut off")
	k := f.rotator(t, defaultLifetime, func(r *http.Request) error {
		if r.Method == http.MethodPatch {
			return patchError
		}
		return nil
	})
	if err := k.sync(t.Context()); !errors.Is(err, patchError) || !k.published.IsZero() {
		t.Fatalf("published at %v, with %v", k.published, err)
	}
	patchError = nil
	must(t, k.sync(t.Context()))

	k.published = k.published.Add(-k.policy.propagation())
	_, err := f.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), f.name, types.JSONPatchType,
		[]byte(`[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`), metav1.PatchOptions{})
	must(t, err)
	must(t, k.sync(t.Context()))
	if !k.current.renewing() {
		t.Fatal("switched while the bundle was missing")
	}

	k.published = k.published.Add(-k.policy.propagation())
	must(t, k.sync(t.Context()))
	if k.current.renewing() {
		t.Error("didn't switch once the bundle had propagated")
	}
}

func TestForeignSecretThatTakesThePlaceOfOursIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	k := f.rotator(t, 0, nil)
	must(t, k.Load(t.Context()))
	served := k.certificate.Load()

	secrets := f.admin.CoreV1().Secrets(f.name)
	must(t, secrets.Delete(t.Context(), "certs", metav1.DeleteOptions{}))
	foreign, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "certs"}}, metav1.CreateOptions{})
	must(t, err)
	if err := k.sync(t.Context()); !errors.Is(err, errNotOurs) {
		t.Errorf("got %v", err)
	}
	after, err := secrets.Get(t.Context(), "certs", metav1.GetOptions{})
	must(t, err)
	if after.ResourceVersion != foreign.ResourceVersion || k.certificate.Load() != served {
		t.Error("the Secret or the served certificate changed")
	}
}

// expectRepairs starts k, and deletes its Secret a few times.
func (f fixture) expectRepairs(t *testing.T, k *Rotator) {
	t.Helper()
	must(t, k.Load(t.Context()))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := k.Start(t.Context()); err != nil {
			t.Error(err)
		}
	})

	secrets := f.admin.CoreV1().Secrets(f.name)
	for range 3 {
		must(t, secrets.Delete(t.Context(), "certs", metav1.DeleteOptions{}))
		testenv.Eventually(t, "the Secret to return", func() bool {
			_, err := secrets.Get(t.Context(), "certs", metav1.GetOptions{})
			return err == nil
		})
	}
}

func TestRotatorThatCannotWatchPolls(t *testing.T) {
	f := newFixture(t)
	k := f.rotator(t, time.Hour, func(r *http.Request) error {
		if strings.Contains(r.URL.RawQuery, "watch=true") {
			return errors.New("no watching")
		}
		return nil
	})
	f.expectRepairs(t, k)
}

func TestWatchesDoNotWaitForAFreshVersion(t *testing.T) {
	f := newFixture(t)
	var watches atomic.Int32
	f.expectRepairs(t, f.rotator(t, time.Hour, func(r *http.Request) error {
		if query := r.URL.Query(); query.Has("watch") {
			if watches.Add(1); query.Get("resourceVersion") != "0" {
				t.Errorf("a server with an old etcd can time out on %s", r.URL)
			}
		}
		return nil
	}))
	if n := watches.Load(); n != 2 {
		t.Errorf("%d watches, want one of the Secret and one of the configuration", n)
	}
}

func TestLoadRetriesAnOutageUntilItIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	requests := 0
	k := newFixture(t).rotator(t, 0, func(*http.Request) error {
		if requests++; requests == 5 {
			cancel()
		}
		return errors.New("unreachable")
	})
	if err := k.Load(ctx); err == nil || requests < 5 || k.certificate.Load() != nil {
		t.Errorf("got %v after %d requests", err, requests)
	}
}
