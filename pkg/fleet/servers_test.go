package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// In these tests, "eu" is on the manager's server and "us" on another.
func TestTwoServers(t *testing.T) {
	t.Parallel()
	second := testenv.SecondServer(t)
	for name, test := range map[string]func(*testing.T, *rig, *rest.Config){
		"one reconciler acts in each cluster":           actsInEachCluster,
		"own writes and indexes hold in each cluster":   ownWritesAndIndexes,
		"tracked reads wake only their cluster's key":   trackedReads,
		"a read of another cluster outlasts that one":   readsAcrossClusters,
		"children are kept in each cluster":             childrenInEachCluster,
		"a cluster without the CRD waits alone":         missingCRD,
		"an optional kind may be absent in one cluster": optionalKind,
		"a copy waits for an optional kind elsewhere":   optionalKindElsewhere,
		"a child has the scope that its cluster gives":  childOfAnotherScope,
		"a source of the manager's wakes each cluster":  managersSource,
		"Events are written to the cluster of the run":  eventsInEachCluster,
		"another address replaces the cluster":          anotherAddress,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, fleet.Options{}), rest.CopyConfig(second))
		})
	}
}

// mirror keeps an owned Secret with the value of each ConfigMap.
func (r *rig) mirror(ctx context.Context, req reconcile.Request) error {
	c := r.Client()
	var owner corev1.ConfigMap
	if err := c.Get(ctx, req.NamespacedName, &owner); err != nil {
		return client.IgnoreNotFound(err)
	}
	secret := r.secret(req.Name, "")
	_, err := controllerutil.CreateOrUpdate(ctx, c, secret, func() error {
		secret.Data["value"] = []byte(owner.Data["value"])
		return controllerutil.SetControllerReference(&owner, secret, c.Scheme())
	})
	return err
}

func actsInEachCluster(t *testing.T, r *rig, second *rest.Config) {
	eu := r.join("eu", testenv.Config(t))
	r.create(eu, r.configMap("db", "paris"))
	testenv.Must(t, r.controller().Owns(&corev1.Secret{}).Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		log.FromContext(ctx).Info("Mirroring")
		return r.mirror(ctx, req)
	})))
	r.start()
	r.awaitSecret(eu, "db", "paris")

	us := r.join("us", second)
	r.create(us, r.configMap("db", "austin"))
	r.awaitSecret(us, "db", "austin")
	r.awaitRuns("eu/db", 2) // the second is for the Secret
	testenv.Must(t, us.Delete(t.Context(), r.secret("db", "")))
	r.awaitSecret(us, "db", "austin")
	r.awaitSecret(eu, "db", "paris")
	if n := r.count("eu/db"); n != 2 {
		t.Errorf("eu/db has run %d times, though only us has changed since the second", n)
	}
	metrictest.Expect(t, 2, "vane_fleet_reconcile_total", "controller="+r.name, "cluster=eu", "result=success")
	if len(r.logged("Mirroring", `"cluster"="us"`, `"name"="db"`)) == 0 {
		t.Error("the reconcile's log doesn't name the cluster")
	}

	for want, c := range map[string]client.Reader{"paris": r.ManagerClient(), "austin": r.ClientFor("us")} {
		var got corev1.ConfigMap
		if err := c.Get(t.Context(), r.key("db"), &got); err != nil || got.Data["value"] != want {
			t.Errorf("got %v and %v, want %s", got.Data, err, want)
		}
	}
}

func ownWritesAndIndexes(t *testing.T, r *rig, second *rest.Config) {
	byValue := func(obj client.Object) []string { return []string{obj.(*corev1.ConfigMap).Data["value"]} }
	first := testenv.Config(t)
	taps := map[string]*faultproxy.Tap{"eu": faultproxy.New(first), "us": faultproxy.New(second)}
	r.join("eu", first) // before the index
	testenv.Must(t, r.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue))
	r.start()
	<-r.mgr.Elected()
	r.join("us", second)

	for name, tap := range taps {
		ctx, c := fleet.WithClusterName(t.Context(), name), r.Client()
		var found corev1.ConfigMapList
		testenv.Must(t, c.List(ctx, &found))
		defer tap.Hold("configmaps")()
		testenv.Must(t, c.Create(ctx, r.configMap(name, "shared")))
		testenv.Must(t, c.List(ctx, &found, client.MatchingFields{"value": "shared"}))
		if len(found.Items) != 1 || found.Items[0].Name != name {
			t.Errorf("the index of %s has %v", name, found.Items)
		}
	}
	if err := r.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue); err == nil {
		t.Error("an index was added twice")
	}
}

func trackedReads(t *testing.T, r *rig, second *rest.Config) {
	eu, us := r.join("eu", testenv.Config(t)), r.join("us", second)
	r.create(eu, r.configMap("db", ""))
	r.create(us, r.configMap("db", ""))
	testenv.Must(t, r.controller().TrackReads().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		return errors.Join(
			r.Client().Get(ctx, req.NamespacedName, &corev1.ConfigMap{}),
			client.IgnoreNotFound(r.Client().Get(ctx, r.key("password"), &corev1.Secret{})))
	})))
	r.start()
	r.awaitRuns("eu/db", 1)
	r.awaitRuns("us/db", 1)

	r.create(us, r.secret("password", "1"))
	r.awaitRuns("us/db", 2)
	r.create(eu, r.configMap("later", ""))
	r.awaitRuns("eu/later", 1)
	if n := r.count("eu/db"); n != 1 {
		t.Errorf("eu/db has run %d times for a Secret in us", n)
	}
}

func readsAcrossClusters(t *testing.T, r *rig, second *rest.Config) {
	eu, us := r.join("eu", testenv.Config(t)), r.join("us", second)
	r.create(eu, r.configMap("db", ""))
	r.create(us, r.secret("password", "1"))
	var seen atomic.Value
	testenv.Must(t, r.controller().TrackReads().Complete(r.recording(func(ctx context.Context, _ reconcile.Request) error {
		var password corev1.Secret
		err := r.ClientFor("us").Get(ctx, r.key("password"), &password)
		seen.Store(string(password.Data["value"]))
		return err
	})))
	r.start()
	testenv.Eventually(t, "the first password", func() bool { return seen.Load() == "1" })

	r.Remove("us")
	testenv.Must(t, us.Update(t.Context(), r.secret("password", "2")))
	r.join("us", second)
	testenv.Eventually(t, "the password that was set meanwhile", func() bool { return seen.Load() == "2" })
	testenv.Must(t, us.Update(t.Context(), r.secret("password", "3")))
	testenv.Eventually(t, "a change in the new cluster", func() bool { return seen.Load() == "3" })
}

func childrenInEachCluster(t *testing.T, r *rig, second *rest.Config) {
	admins := map[string]client.Client{"eu": r.join("eu", testenv.Config(t)), "us": r.join("us", second)}
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		var owner corev1.ConfigMap
		if err := r.Client().Get(ctx, req.NamespacedName, &owner); err != nil {
			return client.IgnoreNotFound(err)
		}
		set := children.For(r.Client(), &owner, &corev1.Secret{})
		return errors.Join(set.Apply(ctx, r.secret(owner.Data["value"], fleet.ClusterName(ctx))), set.Prune(ctx))
	})))
	r.start()
	for name, admin := range admins {
		r.create(admin, r.configMap("db", "old"))
		r.awaitSecret(admin, "old", name)
	}
	for name, admin := range admins {
		testenv.Must(t, admin.Delete(t.Context(), r.secret("old", "")))
		r.awaitSecret(admin, "old", name)
		testenv.Must(t, admin.Update(t.Context(), r.configMap("db", "new")))
		r.awaitSecret(admin, "new", name)
		testenv.Eventually(t, "the old child to go", func() bool { return apierrors.IsNotFound(admin.Get(t.Context(), r.key("old"), &corev1.Secret{})) })
	}
}

// widgetIn returns an object of a kind that only this test has, and what installs that kind.
func (r *rig) widgetIn(name string) (_ *unstructured.Unstructured, install func(*rest.Config)) {
	group := r.namespace + ".vane.dev"
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(group + "/v1")
	obj.SetKind("Widget")
	obj.SetNamespace(r.namespace)
	obj.SetName(name)
	return obj, func(config *rest.Config) {
		_, err := envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{testapi.CRDInGroup(group)}, MaxTime: time.Minute})
		testenv.Must(r.t, err)
	}
}

func missingCRD(t *testing.T, r *rig, second *rest.Config) {
	eu, us := r.join("eu", testenv.Config(t)), r.join("us", second)
	widget, install := r.widgetIn("w")
	install(second)
	testenv.Must(t, builder.ControllerManagedBy(r.mgr).InFleet(r.Fleet).Named(r.name).For(widget.DeepCopy()).Owns(&corev1.Secret{}).
		Complete(r.recording(func(context.Context, reconcile.Request) error {
			if namespaced, err := r.Client().IsObjectNamespaced(widget); err != nil || !namespaced {
				t.Errorf("a Widget's scope is %v, %v", namespaced, err)
			}
			return nil
		})))
	r.start()

	// Neither the owner's scope nor its events come from the manager's server, which lacks the kind.
	owner, child := widget.DeepCopy(), r.secret("child", "")
	r.create(us, owner)
	r.awaitRuns("us/w", 1)
	testenv.Must(t, controllerutil.SetControllerReference(owner, child, us.Scheme()))
	r.create(us, child)
	r.awaitRuns("us/w", 2)
	r.awaitStatus("us", "")
	r.awaitStatus("eu", `no matches for kind "Widget"`)

	install(testenv.Config(t))
	r.create(eu, widget.DeepCopy())
	r.awaitRuns("eu/w", 1)
	r.awaitStatus("eu", "")
}

func optionalKind(t *testing.T, r *rig, second *rest.Config) {
	eu, us := r.join("eu", testenv.Config(t)), r.join("us", second)
	widget, install := r.widgetIn("w")
	testenv.Must(t, r.IndexField(t.Context(), widget, "all", func(client.Object) []string { return []string{"yes"} }))
	testenv.Must(t, r.controller().Watches(widget.DeepCopy(), &handler.EnqueueRequestForObject{}, builder.Optional).Complete(r.recording(nil)))
	r.start()
	r.create(eu, r.configMap("db", ""))
	r.awaitRuns("eu/db", 1)
	r.awaitStatus("eu", "")

	install(second)
	r.create(us, widget.DeepCopy())
	r.awaitRuns("us/w", 1)
	c, err := r.Cluster("us")
	testenv.Must(t, err)
	var found unstructured.UnstructuredList
	found.SetGroupVersionKind(widget.GroupVersionKind().GroupVersion().WithKind("WidgetList"))
	if err := c.GetCache().List(t.Context(), &found, client.MatchingFields{"all": "yes"}); err != nil || len(found.Items) != 1 {
		t.Errorf("the index of a kind that came late has %d objects: %v", len(found.Items), err)
	}
}

func managersSource(t *testing.T, r *rig, second *rest.Config) {
	eu, us := r.join("eu", testenv.Config(t)), r.join("us", second)
	r.create(eu, r.configMap("paris", ""))
	r.create(us, r.configMap("austin", ""))
	everything := handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ *corev1.Secret) (all []reconcile.Request) {
		var list corev1.ConfigMapList
		if err := r.Client().List(ctx, &list); err != nil {
			t.Error(err)
		}
		for _, item := range list.Items {
			all = append(all, reconcile.Request{NamespacedName: r.key(item.Name)})
		}
		return all
	})
	testenv.Must(t, r.controller().WatchesRawSource(source.Kind(r.mgr.GetCache(), &corev1.Secret{}, everything)).Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("eu/paris", 1)
	r.awaitRuns("us/austin", 1)

	r.create(r.ManagerClient(), r.secret("settings", ""))
	r.awaitRuns("eu/paris", 2)
	r.awaitRuns("us/austin", 2)
	if runs := r.allRuns(); len(runs) != 4 {
		t.Errorf("the runs are %v", runs)
	}
}

func anotherAddress(t *testing.T, r *rig, second *rest.Config) {
	r.create(r.join("moving", testenv.Config(t)), r.configMap("paris", ""))
	r.create(r.admin(second), r.configMap("austin", ""))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("moving/paris", 1)

	testenv.Must(t, r.Add("moving", second))
	r.awaitRuns("moving/austin", 1)
	if err := r.ClientFor("moving").Get(t.Context(), r.key("paris"), &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading an object of the old server: %v", err)
	}
	if runs := fmt.Sprint(r.allRuns()); runs != "[moving/paris moving/austin]" {
		t.Errorf("the runs are %s, but the old server's objects were not deleted", runs)
	}
}
