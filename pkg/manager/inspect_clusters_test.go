package manager_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestASecondClustersObjectsAreNotMergedWithTheManagers(t *testing.T) {
	t.Parallel()
	var causeLogged atomic.Bool
	in := newInspected(t, manager.Options{Logger: funcr.New(func(_, line string) {
		if strings.Contains(line, "/settings in cluster edge by the-user via source.Kind") {
			causeLogged.Store(true)
		}
	}, funcr.Options{})})
	edge, err := cluster.New(testenv.SecondServer(t), func(o *cluster.Options) {
		o.Name, o.Scheme, o.Cache.DefaultNamespaces = "edge", in.GetScheme(), map[string]cache.Config{in.namespace: {}}
	})
	must(t, errors.Join(err, in.Add(edge)))
	crd := testapi.CRD()
	crd.Spec.Names.ShortNames = []string{"onlyatedge"}
	_, err = envtest.InstallCRDs(edge.GetConfig(), envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: time.Minute})
	must(t, err)
	atEdge := client.WithFieldOwner(edge.GetClient(), "the-user")
	must(t, atEdge.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.namespace}}))
	settings := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: in.named("settings"), Data: map[string]string{"a": "1"}}
	}
	bad := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "test.vane.dev/v1", "kind": "Widget", "spec": map[string]any{"size": "huge"}}}
	bad.SetNamespace(in.namespace)
	bad.SetName("bad")
	must(t, errors.Join(in.user.Create(t.Context(), settings()), atEdge.Create(t.Context(), settings()), atEdge.Create(t.Context(), bad)))

	edgeSource := func(obj client.Object, predicates ...predicate.Predicate) source.Source {
		return source.Kind(edge.GetCache(), obj, &handler.EnqueueRequestForObject{}, predicates...)
	}
	must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).WatchesRawSource(edgeSource(&corev1.ConfigMap{}, predicate.LabelChangedPredicate{})).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			log.FromContext(ctx).Info("Copying")
			return reconcile.Result{}, client.IgnoreAlreadyExists(edge.GetClient().Create(ctx, &corev1.Secret{ObjectMeta: in.named("copy")}))
		})))
	must(t, builder.ControllerManagedBy(in).Named("edge-only").WatchesRawSource(edgeSource(&testapi.Widget{})).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, edge.GetClient().Get(ctx, req.NamespacedName, &testapi.Widget{})
		})))
	run := start(t, in)
	in.told("cm", "settings&cluster=", "initial_list ConfigMap/ by  via For []")
	in.told("cm", "settings&cluster=", "initial_list ConfigMap/ by  via source.Kind []")

	changed := settings()
	changed.Data["a"] = "2"
	must(t, atEdge.Update(t.Context(), changed))
	changed.Labels = map[string]string{"tier": "gold"}
	must(t, atEdge.Update(t.Context(), changed))
	filtered := "predicate 1: update ConfigMap/settings by the-user via source.Kind [data.a]"
	in.told("cm", "settings&cluster=edge", filtered, "update ConfigMap/settings by the-user via source.Kind [metadata.labels.tier]")
	if own := inspect(in, "timeline?kind=cm&name=settings&cluster=", anything[api.Timeline]); slices.Contains(factsOf(own), filtered) {
		t.Errorf("the manager's object has the other's event: %q", factsOf(own))
	}
	if _, body := get(in.address, api.Root+"timeline?kind=cm&name=settings"); !strings.Contains(body, "is in 2 clusters") {
		t.Errorf("without a cluster, the answer is %s", body)
	}
	if !causeLogged.Load() {
		t.Error("no log line has the cause's cluster")
	}

	// What only one cluster has is found without its name: by a write, and by the source of a key that has no kind.
	inspect(in, "timeline?kind=secret&name=copy", func(line api.Timeline) bool { return line.Object.Cluster == "edge" && line.Total > 0 })
	inspect(in, "timeline?kind=onlyatedge&name=bad&limit=1000", func(line api.Timeline) bool {
		return line.Object.Cluster == "edge" && len(line.Keys) == 1 && line.Keys[0].Next != nil &&
			slices.Contains(factsOf(line), "retry") && slices.Contains(factsOf(line), "initial_list Widget/ by  via source.Kind []")
	})
	inspect(in, "kinds?cluster=edge", func(kinds []api.CachedKind) bool {
		return len(kinds) == 2 && kinds[0].Cluster == "edge" && len(kinds[1].Examples) == 1 && kinds[1].Examples[0].Cluster == "edge"
	})
	inspect(in, "overview", func(o api.Overview) bool {
		return len(o.Clusters) == 1 && o.Clusters[0].Objects == 2 && o.Controllers[1].Sources[0].Cluster == "edge"
	})

	metrictest.Expect(t, 1, "vane_cache_objects", "cluster=edge", "kind=ConfigMap")
	metrictest.Expect(t, 1, "vane_cache_decode_errors_total", "cluster=edge", "kind=Widget")
	must(t, run.stop(t))
	if _, series := metrictest.Sum(t, "vane_cache_decode_errors_total", "cluster=edge"); series > 0 {
		t.Error("a cluster that has stopped has a series")
	}
}

func anything[T any](T) bool { return true }
