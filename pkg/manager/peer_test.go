package manager_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// peer is one replica of an operator of ConfigMaps, in this process.
type peer struct {
	manager.Manager
	*running
	t   *testing.T
	ns  string
	tap *faultproxy.Tap // sees all requests but those for Leases

	mu    sync.Mutex
	notes []string // its log, and what the test adds
}

func newPeer(t *testing.T, ns string, tunings ...func(*manager.Options)) *peer {
	t.Helper()
	config := testenv.Config(t)
	p := &peer{t: t, ns: ns, tap: faultproxy.New(config)}
	opts := electing(ns)
	opts.RetryPeriod, opts.LeaderElectionConfig = new(500*time.Millisecond), testenv.Config(t)
	opts.Logger = funcr.New(func(_, line string) { p.note("%s", line) }, funcr.Options{})
	opts.Cache.DefaultNamespaces, opts.Controller.SkipNameValidation = map[string]cache.Config{ns: {}}, new(true)
	for _, tune := range tunings {
		tune(&opts)
	}
	p.Manager = newManager(t, config, opts)
	return p
}

func (p *peer) configMaps() *builder.Builder {
	return builder.ControllerManagedBy(p.Manager).For(&corev1.ConfigMap{})
}

// runs starts the peer with one more controller.
func (p *peer) runs(b *builder.Builder, r reconcile.Reconciler) *peer {
	p.t.Helper()
	must(p.t, b.Complete(r))
	p.running = start(p.t, p.Manager)
	return p
}

// Reconcile logs what the cache has of the key.
func (p *peer) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var cm corev1.ConfigMap
	err := p.GetClient().Get(ctx, req.NamespacedName, &cm)
	if apierrors.IsNotFound(err) {
		log.FromContext(ctx).Info("saw " + req.Name + " gone")
	} else if err == nil {
		log.FromContext(ctx).Info("saw " + req.Name + " " + cm.Data["value"])
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (p *peer) note(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

func (p *peer) noted(text string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.notes), func(line string) bool { return !strings.Contains(line, text) })
}

func (p *peer) awaitNote(text string) {
	p.t.Helper()
	testenv.Eventually(p.t, text, func() bool { return len(p.noted(text)) > 0 })
}

func (p *peer) wantNoNote(text string) {
	p.t.Helper()
	if lines := p.noted(text); len(lines) > 0 {
		p.t.Errorf("did not want %q, but got %q", text, lines)
	}
}

// requests counts the peer's watches, or its lists, of a resource.
func (p *peer) requests(resource string, watch bool) int {
	return testenv.CountReads(p.t, p.tap, watch, func(r faultproxy.Request) bool {
		return strings.HasSuffix(r.Path, "/"+resource) && r.Query.Get("limit") != "1"
	})
}

// awaitWarmth waits until something else has filled the cache of ConfigMaps.
func (p *peer) awaitWarmth() {
	p.t.Helper()
	testenv.Eventually(p.t, "the standby to watch", func() bool { return p.requests("configmaps", true) > 0 })
	must(p.t, p.GetClient().List(p.t.Context(), &corev1.ConfigMapList{}))
}

func valued(ns, name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}, Data: map[string]string{"value": value}}
}

func createAll(t *testing.T, ns, value string, names ...string) {
	t.Helper()
	c := direct(t)
	for _, name := range names {
		must(t, c.Create(t.Context(), valued(ns, name, value)))
	}
}

// leaseUser returns an account that may do only this to the Leases of a namespace.
func leaseUser(t *testing.T, ns string, verbs ...string) *rest.Config {
	t.Helper()
	name := metav1.ObjectMeta{Namespace: ns, Name: "leases"}
	must(t, direct(t).Create(t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: verbs},
		{APIGroups: []string{"rbac.authorization.k8s.io"}, Resources: []string{"roles"}, Verbs: []string{"get"}},
	}}))
	must(t, direct(t).Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: name,
		RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: ns}}}))
	config := testenv.User(t, ns)
	user, err := client.New(config, client.Options{})
	must(t, err)
	testenv.Eventually(t, "the Role to apply", func() bool {
		return user.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: name.Name}, &rbacv1.Role{}) == nil
	})
	return config
}

func patchLease(t *testing.T, ns, patch string) {
	t.Helper()
	must(t, direct(t).Patch(t.Context(), readLease(t, ns), client.RawPatch("application/merge-patch+json", []byte(patch))))
}

// requestChannel returns a source, and a function that sends it the key of a ConfigMap.
func requestChannel(ns string) (_ source.Source, send func(name string)) {
	events := make(chan event.GenericEvent)
	return source.Channel(events, &handler.EnqueueRequestForObject{}), func(name string) {
		events <- event.GenericEvent{Object: valued(ns, name, "")}
	}
}
