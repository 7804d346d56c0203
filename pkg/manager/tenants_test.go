package manager_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

// tenants are numbered namespaces, each with the ConfigMap "app", and an operator whose replicas divide them.
// Those see only the objects and namespaces with its label, since other tests share the server.
type tenants struct {
	t      *testing.T
	config *rest.Config
	client client.Client
	id     string
	names  []string
}

func newTenants(t *testing.T, config *rest.Config) *tenants {
	t.Helper()
	c, err := client.New(config, client.Options{})
	must(t, err)
	w := &tenants{t: t, config: config, client: c, id: "t" + strings.ToLower(rand.Text()[:10])}
	for i := range 8 {
		ns := fmt.Sprintf("%s-%03d", w.id, i)
		w.names = append(w.names, ns)
		w.create(&corev1.Namespace{ObjectMeta: w.meta("", ns)})
		w.create(&corev1.ConfigMap{ObjectMeta: w.meta(ns, "app"), Data: map[string]string{"value": "old"}})
	}
	return w
}

func (w *tenants) meta(ns, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns, Name: name, Labels: map[string]string{"test": w.id}}
}

func (w *tenants) create(obj client.Object) {
	w.t.Helper()
	must(w.t, w.client.Create(w.t.Context(), obj))
}

// touch changes an object on the server. It leaves obj alone, which reconcilers may be reading.
func (w *tenants) touch(obj client.Object) {
	w.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":%q}}}`, rand.Text())
	must(w.t, w.client.Patch(w.t.Context(), obj.DeepCopyObject().(client.Object), client.RawPatch("application/merge-patch+json", patch)))
}

// replica returns one that has not been started.
func (w *tenants) replica(tunings ...func(*manager.Options)) *peer {
	w.t.Helper()
	p, selector := &peer{t: w.t}, labels.SelectorFromSet(labels.Set{"test": w.id})
	config := rest.CopyConfig(w.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transportFunc(func(req *http.Request) (*http.Response, error) {
			if query := req.URL.Query(); req.URL.Path == "/api/v1/namespaces" && !query.Has("labelSelector") {
				req = req.Clone(req.Context())
				query.Set("labelSelector", selector.String())
				req.URL.RawQuery = query.Encode()
			}
			return next.RoundTrip(req)
		})
	})
	opts := electing(w.names[0])
	opts.ShardByNamespace, opts.RetryPeriod = true, new(500*time.Millisecond)
	opts.Logger = funcr.New(func(_, line string) { p.note("%s", line) }, funcr.Options{})
	opts.Cache.DefaultLabelSelector, opts.Controller.SkipNameValidation = selector, new(true)
	for _, tune := range tunings {
		tune(&opts)
	}
	p.Manager = newManager(w.t, config, opts)
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Log(strings.Join(p.noted(""), "\n"))
		}
	})
	return p
}

// two starts two replicas with the controllers that setUp adds, and waits until they have their shares. The first leads.
func (w *tenants) two(setUp func(*peer), tunings ...func(*manager.Options)) (first, second *peer) {
	w.t.Helper()
	first = w.join(setUp, tunings...)
	w.settle(first)
	second = w.join(setUp, tunings...)
	w.settle(first, second)
	return first, second
}

func (w *tenants) join(setUp func(*peer), tunings ...func(*manager.Options)) *peer {
	w.t.Helper()
	p := w.replica(tunings...)
	setUp(p)
	p.running = start(w.t, p.Manager)
	return p
}

// settle waits until all slots are open, and each replica has as many tenants as the others.
func (w *tenants) settle(replicas ...*peer) {
	w.t.Helper()
	testenv.Eventually(w.t, "the replicas to have their shares", func() bool {
		var open slots.Set
		for _, p := range replicas {
			if open = open.With(manager.OpenNamespaces(p.Manager)); len(w.of(p)) != len(w.names)/len(replicas) {
				return false
			}
		}
		return open == slots.All
	})
}

// of returns the tenants of a replica.
func (w *tenants) of(p *peer) []string {
	open := manager.OpenNamespaces(p.Manager)
	return slices.DeleteFunc(slices.Clone(w.names), func(ns string) bool { return !open.HasNamespace(ns) })
}

// secret creates one in a namespace. It has a controlling owner if that is given.
func (w *tenants) secret(ns, name string, owner ...metav1.OwnerReference) *corev1.Secret {
	w.t.Helper()
	secret := &corev1.Secret{ObjectMeta: w.meta(ns, name)}
	secret.OwnerReferences = owner
	w.create(secret)
	return secret
}

func ownedBy(apiVersion, kind, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, UID: "u", Controller: new(true)}
}

// logging returns a reconciler that logs its name and each key, with the causes.
func logging(name string) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		log.FromContext(ctx).Info(name + " ran " + req.String())
		return reconcile.Result{}, nil
	})
}

// awaitRun waits for a reconcile that has logged the text, and has that cause.
func (p *peer) awaitRun(text, cause string) {
	p.t.Helper()
	testenv.Eventually(p.t, text+" for "+cause, func() bool {
		return slices.ContainsFunc(p.noted(text), func(line string) bool { return strings.Contains(line, cause) })
	})
}

// awaitCached waits until the replica's cache has so many objects of a kind.
func (p *peer) awaitCached(kind string, want int) {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprintf("%d cached objects of the kind %s", want, kind), func() bool {
		for _, i := range manager.HooksOf(p.Manager).Informers() {
			if i.Kind().Kind == kind {
				return i.Report().Objects == want
			}
		}
		return false
	})
}

func bySlot(a, b string) int { return cmp.Compare(slots.OfNamespace(a), slots.OfNamespace(b)) }
