package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

func TestMain(m *testing.M) {
	testenv.SideBySide(4)
	testenv.Main(m)
}

// rig is a manager with a fleet, whose clusters cache one namespace.
type rig struct {
	*fleet.Fleet
	t         *testing.T
	mgr       manager.Manager
	namespace string
	// name is the controller's, which is unique in the process.
	name string

	mu   sync.Mutex
	log  []string
	runs []string // as cluster/name
}

// newRig returns a rig in a new namespace of the package's server, which is the manager's.
func newRig(t *testing.T, options fleet.Options) *rig {
	t.Helper()
	return newReplica(t, testenv.Namespace(t), options, manager.Options{})
}

func newReplica(t *testing.T, namespace string, options fleet.Options, managers manager.Options) *rig {
	t.Helper()
	return newReplicaAt(t, testenv.Config(t), namespace, options, managers)
}

// newReplicaAt returns a rig whose manager uses config.
func newReplicaAt(t *testing.T, config *rest.Config, namespace string, options fleet.Options, managers manager.Options) *rig {
	t.Helper()
	r := &rig{t: t, namespace: namespace, name: namespace}
	managers.Scheme, managers.Metrics = testapi.Scheme(), metricsserver.Options{BindAddress: "0"}
	managers.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	managers.Controller.SkipNameValidation = new(true)
	managers.Logger = funcr.New(func(_, line string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.log = append(r.log, line)
	}, funcr.Options{})
	adjust := options.Cluster
	options.Cluster = func(o *cluster.Options) {
		if o.Cache.DefaultNamespaces = managers.Cache.DefaultNamespaces; adjust != nil {
			adjust(o)
		}
	}
	var err error
	r.mgr, err = manager.New(config, managers)
	testenv.Must(t, err)
	r.Fleet, err = fleet.New(r.mgr, options)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("status: %v\nlog:\n%s", r.Status(), strings.Join(r.logged(), "\n"))
		}
	})
	return r
}

// start runs the manager until stop is called, or the test ends.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- r.mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			r.t.Errorf("the manager has failed: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

// join adds a cluster, and returns a client of its server, in which the rig's namespace exists.
func (r *rig) join(name string, config *rest.Config) client.Client {
	r.t.Helper()
	admin := r.admin(config)
	testenv.Must(r.t, r.Add(name, config))
	return admin
}

// admin returns a client in the rig's namespace, which it creates. Taps on config don't see it.
func (r *rig) admin(config *rest.Config) client.Client {
	r.t.Helper()
	config = rest.CopyConfig(config)
	config.WrapTransport = nil
	c, err := client.New(config, client.Options{Scheme: r.mgr.GetScheme()})
	testenv.Must(r.t, err)
	testenv.Must(r.t, client.IgnoreAlreadyExists(c.Create(r.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}})))
	return client.NewNamespacedClient(c, r.namespace)
}

// controller begins one for ConfigMaps.
func (r *rig) controller() *builder.Builder {
	return builder.ControllerManagedBy(r.mgr).InFleet(r.Fleet).Named(r.name).For(&corev1.ConfigMap{})
}

// recording returns a reconciler that calls work, which may be nil, and then notes the run.
func (r *rig) recording(work func(context.Context, reconcile.Request) error) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (result reconcile.Result, err error) {
		if work != nil {
			err = work(ctx, req)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.runs = append(r.runs, fleet.ClusterName(ctx)+"/"+req.Name)
		return result, err
	}
}

func (r *rig) allRuns() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.runs)
}

// count returns how many finished runs were of cluster/name.
func (r *rig) count(run string) int {
	return len(slices.DeleteFunc(r.allRuns(), func(other string) bool { return other != run }))
}

func (r *rig) awaitRuns(run string, n int) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("run %d of %s", n, run), func() bool { return r.count(run) >= n })
}

// awaitQueued waits until the controller has that many keys in its queue.
func (r *rig) awaitQueued(n int) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint(n, " queued keys"), func() bool {
		depth, _ := metrictest.Sum(r.t, "workqueue_depth", "name="+r.name)
		return int(depth) == n
	})
}

// logged returns the lines that have all the texts.
func (r *rig) logged(texts ...string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.log), func(line string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) })
	})
}

// awaitStatus waits until the cluster's error has the text or, given none, until it has no error.
func (r *rig) awaitStatus(name, text string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("the status %q of %s", text, name), func() bool {
		return slices.ContainsFunc(r.Status(), func(s fleet.Status) bool {
			return s.Name == name && (text == "") == (s.Err == nil) && (s.Err == nil || strings.Contains(s.Err.Error(), text))
		})
	})
}

func (r *rig) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: r.namespace, Name: name}
}

// configMap returns one in the rig's namespace whose only value is under "value".
func (r *rig) configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name}, Data: map[string]string{"value": value}}
}

func (r *rig) secret(name, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name}, Data: map[string][]byte{"value": []byte(value)}}
}

func (r *rig) create(c client.Client, objects ...client.Object) {
	r.t.Helper()
	for _, obj := range objects {
		testenv.Must(r.t, c.Create(r.t.Context(), obj))
	}
}

// awaitSecret waits until the server of c has that Secret with that value.
func (r *rig) awaitSecret(c client.Client, name, value string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("the Secret %s with %q", name, value), func() bool {
		var secret corev1.Secret
		return c.Get(r.t.Context(), r.key(name), &secret) == nil && string(secret.Data["value"]) == value
	})
}
