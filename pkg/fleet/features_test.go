package fleet_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
)

func TestKeysOfOnesOwnFromMetadataWithWarmup(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	leader, standby := newReplica(t, namespace, fleet.Options{}, electing(namespace)), newReplica(t, namespace, fleet.Options{}, electing(namespace))
	standby.create(standby.join("eu", testenv.Config(t)), standby.configMap("db", ""))
	var runs sync.Map
	byName := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string {
		return []string{obj.(*metav1.PartialObjectMetadata).Name}
	})
	testenv.Must(t, builder.TypedControllerManagedBy[string](standby.mgr).InFleet(standby.Fleet).Named(standby.name).
		Watches(&corev1.ConfigMap{}, byName, builder.OnlyMetadata).WithOptions(controller.TypedOptions[string]{EnableWarmup: new(true)}).
		Complete(reconcile.TypedFunc[string](func(ctx context.Context, key string) (reconcile.Result, error) {
			runs.Store(fleet.ClusterName(ctx)+"/"+key, true)
			return reconcile.Result{}, nil
		})))
	stopLeader := leader.start()
	<-leader.mgr.Elected()
	standby.start()
	standby.join("us", testenv.Config(t))
	standby.awaitQueued(2)

	stopLeader()
	for _, run := range []string{"eu/db", "us/db"} {
		testenv.Eventually(t, run, func() bool { _, ran := runs.Load(run); return ran })
	}
}

func TestANamespaceSelectorAndByNameHoldInAFleet(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
		o.Cache.DefaultNamespaces, o.Cache.NamespaceSelector = nil, labels.SelectorFromSet(labels.Set{"tenant": namespace})
		o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {ByName: true}}
	}})
	admin := r.join("eu", testenv.Config(t))
	r.create(admin, r.configMap("db", ""))
	testenv.Must(t, r.controller().TrackReads().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		var password corev1.Secret
		if err := errors.Join(r.Client().Get(ctx, req.NamespacedName, &corev1.ConfigMap{}), r.Client().Get(ctx, r.key("password"), &password)); err != nil {
			return reconcile.TerminalError(err)
		}
		return r.Client().Create(ctx, r.secret("copy", string(password.Data["value"])))
	})))
	r.start()
	r.awaitStatus("eu", "")

	testenv.Must(t, admin.Patch(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}},
		client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"tenant":"`+namespace+`"}}}`))))
	r.awaitRuns("eu/db", 1)
	r.create(admin, r.secret("password", "1"))
	r.awaitSecret(admin, "copy", "1")
}

func eventsInEachCluster(t *testing.T, r *rig, second *rest.Config) {
	admins := map[string]client.Client{"eu": r.join("eu", testenv.Config(t)), "us": r.join("us", second)}
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		var db corev1.ConfigMap
		c, err := r.Cluster(fleet.ClusterName(ctx))
		if err = errors.Join(err, r.Client().Get(ctx, req.NamespacedName, &db)); err == nil {
			c.GetEventRecorder("test").Eventf(&db, nil, corev1.EventTypeNormal, "Seen", "Look", "%s", fleet.ClusterName(ctx))
		}
		return err
	})))
	r.start()
	for name, admin := range admins {
		r.create(admin, r.configMap("db", ""))
		var events corev1.EventList
		testenv.Eventually(t, "an Event in "+name, func() bool { return admin.List(t.Context(), &events) == nil && len(events.Items) > 0 })
		if got := events.Items[0].Message; got != name {
			t.Errorf("%s has got the Event of %s", name, got)
		}
	}
}
