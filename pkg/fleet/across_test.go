package fleet_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
)

// What holds in one cluster must not be taken to hold in another.

func TestANamespaceThatAnotherClusterHasNotSelectedEndsNoRetries(t *testing.T) {
	t.Parallel()
	for name, inFleet := range map[string]bool{"a controller in the fleet": true, "one of the manager's cluster": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
				if o.Name == "us" {
					o.Cache.DefaultNamespaces, o.Cache.NamespaceSelector = nil, labels.SelectorFromSet(labels.Set{"selected": "never"})
				}
			}})
			r.create(r.join("eu", testenv.Config(t)), r.configMap("db", ""))
			r.join("us", testenv.Config(t))
			b := builder.ControllerManagedBy(r.mgr).Named(r.name).For(&corev1.ConfigMap{})
			if inFleet {
				b = b.InFleet(r.Fleet)
			}
			testenv.Must(t, b.Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
				return r.ClientFor("us").Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
			})))
			r.start()
			testenv.Eventually(t, "a retry", func() bool { return len(r.logged("Reconciler error", "NamespaceSelector")) >= 2 })
		})
	}
}

func optionalKindElsewhere(t *testing.T, r *rig, second *rest.Config) {
	eu, us := r.join("eu", testenv.Config(t)), r.join("us", second)
	widget, install := r.widgetIn("w")
	install(second)
	r.create(us, widget.DeepCopy())
	testenv.Must(t, builder.ControllerManagedBy(r.mgr).InFleet(r.Fleet).Named(r.name).For(widget.DeepCopy(), builder.Optional).
		Complete(r.recording(func(ctx context.Context, _ reconcile.Request) error {
			return client.IgnoreAlreadyExists(r.ClientFor("eu").Create(ctx, widget.DeepCopy()))
		})))
	r.start()
	r.awaitRuns("us/w", 1)

	install(testenv.Config(t))
	testenv.Eventually(t, "the copy", func() bool { return eu.Get(t.Context(), r.key("w"), widget.DeepCopy()) == nil })
}

func childOfAnotherScope(t *testing.T, r *rig, second *rest.Config) {
	widget, install := r.widgetIn("w")
	widget.SetNamespace("")
	install(second)
	global := testapi.CRDInGroup(widget.GroupVersionKind().Group)
	global.Spec.Scope = apiextensionsv1.ClusterScoped
	_, err := envtest.InstallCRDs(testenv.Config(t), envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{global}, MaxTime: time.Minute})
	testenv.Must(t, err)
	admins := map[string]client.Client{"eu": r.join("eu", testenv.Config(t)), "us": r.join("us", second)}
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		var owner corev1.ConfigMap
		if err := r.Client().Get(ctx, req.NamespacedName, &owner); err != nil {
			return err
		}
		return children.For(r.Client(), &owner, widget.DeepCopy()).Apply(ctx, widget.DeepCopy())
	})))
	r.start()
	for name, owners := range map[string]int{"eu": 0, "us": 1} {
		r.create(admins[name], r.configMap("db", ""))
		child := widget.DeepCopy()
		testenv.Eventually(t, "the child in "+name, func() bool { return admins[name].Get(t.Context(), client.ObjectKey{Name: "w"}, child) == nil })
		if got := child.GetOwnerReferences(); len(got) != owners {
			t.Errorf("the owners of the child in %s are %v", name, got)
		}
	}
}

func TestANamespacedClientListsInTheContextsCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.create(r.join("eu", testenv.Config(t)), r.configMap("db", ""))
	r.start()
	<-r.mgr.Elected()
	var list corev1.ConfigMapList
	testenv.Must(t, client.NewNamespacedClient(r.Client(), r.namespace).List(fleet.WithClusterName(t.Context(), "eu"), &list))
	if len(list.Items) != 1 {
		t.Errorf("the list has %v", list.Items)
	}
}

func TestAWriteThatAnOutageRefusesLeavesTheObjectReadable(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	network := newRelay(t, testenv.Config(t))
	admin, far := r.join("near", testenv.Config(t)), r.ClientFor("far")
	testenv.Must(t, r.Add("far", network.Config))
	r.create(admin, r.secret("password", "1"))
	outcome := make(chan error, 1)
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, _ reconcile.Request) error {
		if err := far.Update(ctx, r.secret("password", "2")); err == nil || !strings.Contains(err.Error(), "it can't be reached") {
			outcome <- errors.Join(errors.New("the write was not refused"), err)
		} else {
			outcome <- far.Get(ctx, r.key("password"), &corev1.Secret{})
		}
		return nil
	})))
	r.start()
	r.awaitSecret(far, "password", "1")
	network.set(resetting)
	r.awaitStatus("far", "it can't be reached")
	testenv.Eventually(t, "the outage to be logged", func() bool { return len(r.logged("A cluster is unavailable")) > 0 })

	r.create(admin, r.configMap("db", ""))
	testenv.Must(t, <-outcome)
}
