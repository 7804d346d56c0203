package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
)

// In these tests the clusters are connections to one server, so each sees every object.

func TestAClusterThatIsDownAtTheStartFailsAlone(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]relayState{"reset": resetting, "swallowed": swallowing} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
				// On a manager, this asks the server at once.
				o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: o.Cache.DefaultNamespaces}}
			}})
			down := r.name + "-down"
			network := newRelay(t, testenv.Config(t))
			network.set(state)
			testenv.Must(t, r.Add(down, network.Config))
			testenv.Must(t, r.IndexField(t.Context(), &corev1.ConfigMap{}, "none", func(client.Object) []string { return nil }))
			r.create(r.join("up", testenv.Config(t)), r.configMap("db", ""))
			testenv.Must(t, r.controller().WithOptions(controller.Options{CacheSyncTimeout: 2 * time.Second}).Complete(r.recording(nil)))
			r.start()

			r.awaitRuns("up/db", 1)
			r.awaitStatus(down, "it can't be reached")
			metrictest.Expect(t, 0, "vane_fleet_cluster_ready", "cluster="+down)
			testenv.Eventually(t, "the CacheSyncTimeout to pass", func() bool { return len(r.logged("CacheSyncTimeout", down)) > 0 })
			testenv.Eventually(t, "the outage to be logged once", func() bool { return len(r.logged("A cluster is unavailable", down)) == 1 })

			network.set(passing)
			r.awaitRuns(down+"/db", 1)
			r.awaitStatus(down, "")
			metrictest.Expect(t, 1, "vane_fleet_cluster_ready", "cluster="+down)
		})
	}
}

func TestAClusterThatFallsSilentFreesTheWorkerAndKeepsItsKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Timeout: time.Hour}) // so only the probe can free the worker
	network := newRelay(t, testenv.Config(t))
	admin := r.join("up", testenv.Config(t))
	testenv.Must(t, r.Add("flaky", network.Config))
	const keys = 20
	for i := range keys {
		r.create(admin, r.configMap(fmt.Sprint("db-", i), ""))
	}
	var begun, failures atomic.Int32
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		if fleet.ClusterName(ctx) == "flaky" && begun.Add(1) == 1 {
			network.set(swallowing)
		}
		err := r.APIReader().Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
		if err != nil && ctx.Err() == nil && fleet.ClusterName(ctx) == "flaky" {
			failures.Add(1)
			if errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), `cluster "flaky": it can't be reached`) {
				t.Errorf("the call has failed with: %v", err)
			}
		}
		return err
	})))
	r.start()

	r.awaitStatus("flaky", "it can't be reached")
	r.create(admin, r.configMap("meanwhile", ""))
	r.awaitRuns("up/meanwhile", 1)
	if n := begun.Load(); n != 1 {
		t.Errorf("%d runs have begun in a cluster that is silent", n)
	}
	if err := r.ClientFor("flaky").Get(t.Context(), r.key("db-0"), &corev1.ConfigMap{}); err != nil {
		t.Errorf("reading what is cached: %v", err)
	}
	for what, err := range map[string]error{
		"a write":                  r.ClientFor("flaky").Create(t.Context(), r.configMap("refused", "")),
		"the first read of a kind": r.ClientFor("flaky").Get(t.Context(), r.key("any"), &corev1.Secret{}),
	} {
		if err == nil || !strings.Contains(err.Error(), "it can't be reached") {
			t.Errorf("%s has returned %v", what, err)
		}
	}

	network.set(passing)
	for i := range keys {
		r.awaitRuns(fmt.Sprint("flaky/db-", i), 1)
	}
	r.awaitRuns("flaky/meanwhile", 1)
	if failures.Load() == 0 {
		t.Error("the call that was under way has not failed")
	}
}

// hangWrites makes a server that answers all but writes, until the result is called.
func hangWrites(tap *faultproxy.Tap) (release func()) {
	released := make(chan struct{})
	tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Path == "/version" { // at once, even on a busy machine
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		}
		if req.Method != http.MethodGet {
			select {
			case <-released:
			case <-req.Context().Done():
				return nil, req.Context().Err()
			}
		}
		return server.RoundTrip(req)
	})
	return func() { close(released) }
}

func TestASlowClusterGetsHalfOfTheWorkers(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Timeout: time.Hour})
	config := testenv.Config(t)
	release := hangWrites(faultproxy.New(config))
	admin := r.join("slow", config)
	r.join("quick", testenv.Config(t))
	var holding atomic.Int32
	testenv.Must(t, r.controller().WithOptions(controller.Options{MaxConcurrentReconciles: 4}).Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		if fleet.ClusterName(ctx) == "quick" {
			return nil
		}
		holding.Add(1)
		return client.IgnoreAlreadyExists(r.Client().Create(ctx, r.secret(req.Name, "")))
	})))
	r.start()
	r.create(admin, r.configMap("first", ""))
	r.awaitRuns("quick/first", 1)
	r.awaitStatus("slow", "it is slow")

	for i := range 10 {
		r.create(admin, r.configMap(fmt.Sprint("db-", i), ""))
		r.awaitRuns(fmt.Sprint("quick/db-", i), 1)
	}
	testenv.Eventually(t, "the second run", func() bool { return holding.Load() >= 2 })
	if n := holding.Load(); n != 2 {
		t.Errorf("the slow cluster holds %d of 4 workers", n)
	}
	release()
	r.awaitRuns("slow/db-9", 1)
	r.awaitStatus("slow", "")
}

func TestACallEndsAfterTheTimeout(t *testing.T) {
	t.Parallel()
	overloaded := metav1.Status{Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests}
	for name, disturb := range map[string]func(*faultproxy.Tap){
		"it hangs": func(tap *faultproxy.Tap) { hangWrites(tap) },
		"it is told to come back later": func(tap *faultproxy.Tap) {
			tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if req.Method == http.MethodGet {
					return server.RoundTrip(req)
				}
				response, err := faultproxy.Refuse(req, overloaded)
				response.Header.Set("Retry-After", "3600")
				return response, err
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fleet.Options{Timeout: 3 * time.Second})
			config := testenv.Config(t)
			disturb(faultproxy.New(config))
			r.join("slow", config)
			r.start()
			var err error
			testenv.Eventually(t, "a call that gets past discovery", func() bool {
				err = r.ClientFor("slow").Create(t.Context(), r.secret("any", ""))
				return err == nil || strings.Contains(err.Error(), "the fleet's Timeout of 3s")
			})
			if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
				t.Errorf("the call has returned %v", err)
			}
		})
	}
}

// grant lets a user read ConfigMaps in the rig's namespace.
func (r *rig) grant(user string) {
	r.t.Helper()
	meta := metav1.ObjectMeta{Namespace: r.namespace, Name: user}
	r.create(r.admin(testenv.Config(r.t)),
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}}}},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: user}})
}

func TestAForbiddenClusterSaysWhatToGrant(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.create(r.join("up", testenv.Config(t)), r.configMap("db", ""))
	testenv.Must(t, r.Add("locked", testenv.User(t, r.name)))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("up/db", 1)
	r.awaitStatus("locked", `resources: ["configmaps"]`)

	r.grant(r.name)
	r.awaitRuns("locked/db", 1)
	r.awaitStatus("locked", "")
}

func TestRejectedCredentialsHoldTheKeysUntilTheyAreReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	admin := r.join("eu", testenv.Config(t))
	r.create(admin, r.configMap("before", ""))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("eu/before", 1)

	expired := testenv.Config(t)
	expired.CertData, expired.KeyData, expired.BearerToken = nil, nil, "expired"
	testenv.Must(t, r.Add("eu", expired))
	r.awaitStatus("eu", "rejects the credentials")
	r.create(admin, r.configMap("meanwhile", ""))
	testenv.Must(t, admin.Delete(t.Context(), r.configMap("before", "")))

	testenv.Must(t, r.Add("eu", testenv.Config(t)))
	r.awaitRuns("eu/meanwhile", 1)
	r.awaitRuns("eu/before", 2) // The cache has stayed, and so sees the delete.
}

func TestASlowClusterLetsOthersHaveTheOnlyWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Timeout: 2 * time.Second})
	config := testenv.Config(t)
	hangWrites(faultproxy.New(config))
	admin := r.join("slow", config)
	r.join("quick", testenv.Config(t))
	const keys = 200 // Plain turns would take longer than the test waits.
	for i := range keys {
		r.create(admin, r.configMap(fmt.Sprint("db-", i), ""))
	}
	synced := make(chan struct{})
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		if <-synced; fleet.ClusterName(ctx) == "quick" {
			return nil
		}
		return r.Client().Create(ctx, r.secret(req.Name, ""))
	})))
	r.start()
	r.awaitQueued(2*keys - 1)
	r.awaitStatus("slow", "")
	r.awaitStatus("quick", "")
	close(synced)
	testenv.Eventually(t, "all of the quick cluster's keys", func() bool { return strings.Count(fmt.Sprint(r.allRuns()), "quick/") == keys })
	testenv.Eventually(t, "the slow cluster's next turn", func() bool { return strings.Count(fmt.Sprint(r.allRuns()), "slow/") >= 2 })
}
