package builder_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

func TestMain(m *testing.M) {
	testenv.SideBySide(8)
	testenv.Main(m)
}

// site is a running manager over a namespace of its own.
type site struct {
	manager.Manager
	t         *testing.T
	namespace string

	mu    sync.Mutex
	notes []string
}

func newSite(t *testing.T, defaults config.Controller) *site {
	s := &site{t: t, namespace: testenv.Namespace(t)}
	var err error
	s.Manager, err = manager.New(testenv.Config(t), manager.Options{
		Logger:     funcr.New(func(_, line string) { s.note(line) }, funcr.Options{}),
		Metrics:    server.Options{BindAddress: "0"},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{s.namespace: {}}},
		Controller: defaults,
	})
	s.must(err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := s.Start(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) note(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes = append(s.notes, line)
}

func (s *site) noted(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.notes, func(line string) bool { return strings.Contains(line, text) })
}

func (s *site) await(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, text, func() bool { return s.noted(text) })
}

func (s *site) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	log.FromContext(ctx).Info("ran " + req.Name)
	return reconcile.Result{}, nil
}

// create makes obj, with a ConfigMap as its owner if one is named.
func (s *site) create(obj client.Object, name, owner string, controls bool) {
	obj.SetNamespace(s.namespace)
	obj.SetName(name)
	if owner != "" {
		obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner, UID: "u", Controller: &controls}})
	}
	s.must(s.GetClient().Create(s.t.Context(), obj))
}

func notNamed(name string) predicate.Predicate {
	return predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetName() != name })
}

func TestWatchesAndFiltersDecideWhatRuns(t *testing.T) {
	s := newSite(t, config.Controller{GroupKindConcurrency: map[string]int{"Secret": 3}})
	s.must(builder.ControllerManagedBy(s).
		Owns(&corev1.Secret{}).
		Owns(&corev1.ServiceAccount{}, builder.MatchEveryOwner, builder.OnlyMetadata).
		For(&corev1.ConfigMap{}, builder.WithPredicates(notNamed("local"))).
		WithEventFilter(notNamed("global")).
		Complete(s))
	s.await("Starting workers")
	for _, name := range []string{"local", "global", "primary"} {
		s.create(&corev1.ConfigMap{}, name, "", false)
	}
	s.create(&corev1.Secret{}, "global", "filtered", true)
	s.create(&corev1.Secret{}, "loose", "bystander", false)
	s.create(&corev1.Secret{}, "local", "boss", true)
	s.create(&corev1.ServiceAccount{}, "loose", "friend", false)

	s.await(fmt.Sprintf(`"msg"="ran primary" "controller"="configmap" "controllerGroup"="" "controllerKind"="ConfigMap" "ConfigMap"={"name"="primary" "namespace"=%q}`, s.namespace))
	s.await("ran boss")
	s.await("ran friend")
	for _, name := range []string{"local", "global", "filtered", "bystander"} {
		if s.noted("ran " + name) {
			t.Errorf("%s was reconciled", name)
		}
	}
	metrictest.Expect(t, 1, "controller_runtime_max_concurrent_reconciles", "controller=configmap")
}

func TestConcurrencyComesFromTheMostSpecificSetting(t *testing.T) {
	s := newSite(t, config.Controller{MaxConcurrentReconciles: 2, GroupKindConcurrency: map[string]int{"Secret": 3}})
	for want, b := range map[float64]*builder.Builder{
		2: builder.ControllerManagedBy(s).For(&corev1.ConfigMap{}),
		3: builder.ControllerManagedBy(s).For(&corev1.Secret{}),
		4: builder.ControllerManagedBy(s).For(&corev1.Secret{}).WithOptions(controller.Options{MaxConcurrentReconciles: 4}),
	} {
		name := fmt.Sprint(s.namespace, want)
		s.must(b.Named(name).Complete(s))
		metrictest.Expect(t, want, "controller_runtime_max_concurrent_reconciles", "controller="+name)
	}
}

func TestTypedControllerWatchesMetadataWithItsOwnLogger(t *testing.T) {
	s := newSite(t, config.Controller{})
	byType := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string { return []string{fmt.Sprintf("%T", obj)} })
	s.must(builder.TypedControllerManagedBy[string](s).Named(s.namespace).
		WithLogConstructor(func(key *string) logr.Logger { return s.GetLogger().WithValues("key", key) }).
		WatchesMetadata(&corev1.Secret{}, byType).
		Complete(reconcile.TypedFunc[string](func(ctx context.Context, _ string) (reconcile.Result, error) {
			log.FromContext(ctx).Info("ran")
			return reconcile.Result{}, nil
		})))
	s.create(&corev1.Secret{}, "s", "", false)
	s.await(`"msg"="ran" "key"="*v1.PartialObjectMetadata"`)
}

func TestControllerMistakesAreNamedAndClaimNoName(t *testing.T) {
	s := newSite(t, config.Controller{})
	b := func() *builder.Builder { return builder.ControllerManagedBy(s).Named(s.namespace) }
	pod, h := &corev1.Pod{}, &handler.EnqueueRequestForObject{}
	for want, err := range map[string]error{
		"must provide a non-nil Manager":    builder.ControllerManagedBy(nil).For(pod).Complete(s),
		"must provide a non-nil Reconciler": b().For(pod).Complete(nil),
		"two reconcilers":                   b().For(pod).WithOptions(controller.Options{Reconciler: s}).Complete(s),
		"more than one call":                b().For(pod).For(pod).Complete(s),
		"needs one of For":                  b().Owns(pod).Complete(s),
		"nothing is watched":                b().Complete(s),
		"call For or Named":                 builder.ControllerManagedBy(s).Watches(pod, h).Complete(s),
		"For(*testapi.Widget)":              b().For(&testapi.Widget{}).Complete(s),
		"object is nil":                     b().For(pod).Owns(nil).Complete(s),
		"handler is nil":                    b().Watches(pod, nil).Complete(s),
		"predicate is nil":                  b().For(pod).WithEventFilter(nil).Complete(s),
		"nil source":                        b().WatchesRawSource(nil).Complete(s),
		"the key type is string":            builder.TypedControllerManagedBy[string](s).For(pod).Complete(reconcile.TypedFunc[string](nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	s.must(b().For(pod).Complete(s))
	if err := b().For(pod).Complete(s); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("a second controller of that name got %v", err)
	}
}
