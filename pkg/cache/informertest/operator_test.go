package informertest_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/cache/informertest"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllertest"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/leaderelection"
	fakelock "github.com/vane/vane/pkg/leaderelection/fake"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func informerFor(t *testing.T, fakes *informertest.FakeInformers, obj client.Object) *controllertest.FakeInformer {
	t.Helper()
	informer, err := fakes.FakeInformerFor(t.Context(), obj)
	must(t, err)
	return informer
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

// noServer fails the test at any request.
type noServer struct{ t *testing.T }

func (s noServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.t.Errorf("a request was sent: %s %s", r.Method, r.URL)
	return nil, errors.New("there is no server")
}

func newManager(t *testing.T, fakes *informertest.FakeInformers, options ctrl.Options) ctrl.Manager {
	t.Helper()
	options.Metrics.BindAddress = "0"
	options.NewCache = func(*rest.Config, cache.Options) (cache.Cache, error) { return fakes, nil }
	options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
		return testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), nil
	}
	mgr, err := ctrl.NewManager(&rest.Config{Host: "http://127.0.0.1", Transport: noServer{t}}, options)
	must(t, err)
	return mgr
}

// start runs r in the test's bubble, until the test ends, and lets it settle.
func start(t *testing.T, r interface{ Start(context.Context) error }) <-chan error {
	stopped := make(chan error, 1)
	go func() {
		defer close(stopped)
		stopped <- r.Start(t.Context())
	}()
	t.Cleanup(func() { must(t, <-stopped) })
	synctest.Wait()
	return stopped
}

// names is a reconciler that reports the names of its keys.
type names chan string

func (n names) Reconcile(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
	n <- req.Name
	return ctrl.Result{}, nil
}

// expect checks the reconciles since its last call. No time passes meanwhile.
func (n names) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(n) > 0 {
		got = append(got, <-n)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("reconciled %q, want %q", got, want)
	}
}

func TestEventsDriveABuiltControllerInAManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fakes, reconciled := &informertest.FakeInformers{}, make(names, 10)
		mgr := newManager(t, fakes, ctrl.Options{})
		must(t, mgr.GetFieldIndexer().IndexField(t.Context(), &corev1.Pod{}, "node", func(client.Object) []string { return nil }))
		reading := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			c := mgr.GetClient()
			if err := errors.Join(c.Get(ctx, req.NamespacedName, &corev1.Pod{}), c.List(ctx, &corev1.SecretList{})); err != nil {
				t.Error(err)
			}
			return reconciled.Reconcile(ctx, req)
		})
		must(t, ctrl.NewControllerManagedBy(mgr).
			For(&corev1.Pod{}).
			Owns(&corev1.Secret{}, builder.WithPredicates(predicate.LabelChangedPredicate{})).
			WatchesMetadata(&corev1.Node{}, &handler.EnqueueRequestForObject{}).
			Complete(reading))
		start(t, mgr)
		reconciled.expect(t)

		pods := informerFor(t, fakes, &corev1.Pod{})
		pods.Add(pod("a"))
		reconciled.expect(t, "a")
		pods.Update(pod("a"), pod("a")) // Objects of tests seldom have versions.
		reconciled.expect(t, "a")
		pods.Delete(pod("a"))
		reconciled.expect(t, "a")

		secret := &corev1.Secret{ObjectMeta: pod("owned").ObjectMeta}
		must(t, ctrl.SetControllerReference(pod("owner"), secret, scheme.Scheme))
		labelled := secret.DeepCopy()
		labelled.Labels = map[string]string{"tier": "web"}
		secrets := informerFor(t, fakes, secret)
		secrets.Update(secret, secret)
		reconciled.expect(t)
		secrets.Update(secret, labelled)
		reconciled.expect(t, "owner")

		informerFor(t, fakes, &corev1.Node{}).Add(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "node"}})
		reconciled.expect(t, "node")
	})
}

func TestAControllerWaitsForAnInformerThatIsNotSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods, reconciled := controllertest.NewFakeInformer(), make(names, 10)
		fakes := &informertest.FakeInformers{InformersByGVK: map[schema.GroupVersionKind]toolscache.SharedIndexInformer{podKind: pods}}
		c, err := controller.NewUnmanaged("waiting", controller.Options{Reconciler: reconciled})
		must(t, err)
		must(t, c.Watch(source.Kind(fakes, &corev1.Pod{}, &handler.TypedEnqueueRequestForObject[*corev1.Pod]{})))
		start(t, c)

		pods.Add(pod("early"))
		reconciled.expect(t)
		pods.Synced()
		reconciled.expect(t, "early")
	})
}

func TestAnEventWakesAKeyThatIsBackingOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods, reconciled := controllertest.NewFakeInformer(controllertest.Synced), make(names, 10)
		failing := reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
			reconciled <- req.Name
			return ctrl.Result{}, errors.New("failed")
		})
		c, err := controller.NewUnmanaged("failing", controller.Options{Reconciler: failing})
		must(t, err)
		must(t, c.Watch(&source.Informer{Informer: pods, Handler: &handler.EnqueueRequestForObject{}}))
		start(t, c)

		pods.Add(pod("a"))
		reconciled.expect(t, "a")
		pods.Update(pod("a"), pod("a"))
		reconciled.expect(t, "a")
	})
}

func TestAControllerMayUseTheFakeQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods, reconciled := controllertest.NewFakeInformer(controllertest.Synced), make(names, 10)
		keys := &controllertest.Queue{TypedInterface: workqueue.NewTyped[ctrl.Request]()}
		outcomes := []error{errors.New("failed"), nil}
		c, err := controller.NewUnmanaged("queued", controller.Options{
			NewQueue: func(string, workqueue.TypedRateLimiter[ctrl.Request]) workqueue.TypedRateLimitingInterface[ctrl.Request] {
				return keys
			},
			Reconciler: reconcile.Func(func(_ context.Context, req ctrl.Request) (_ ctrl.Result, err error) {
				reconciled <- req.Name
				err, outcomes = outcomes[0], outcomes[1:]
				return ctrl.Result{}, err
			}),
		})
		must(t, err)
		must(t, c.Watch(&source.Informer{Informer: pods, Handler: &handler.EnqueueRequestForObject{}}))
		start(t, c)

		pods.Add(pod("a"))
		reconciled.expect(t, "a", "a")
		if want := []any{ctrl.Request{NamespacedName: client.ObjectKeyFromObject(pod("a"))}}; !slices.Equal(keys.AddedRatelimited, want) {
			t.Errorf("the queue noted %v, want %v", keys.AddedRatelimited, want)
		}
	})
}

func TestASourceHasFilledTheFakeQueueWhenAnEventReturns(t *testing.T) {
	toOther := func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: "mapped"}}}
	}
	mapper := testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)
	owned := pod("owned")
	must(t, ctrl.SetControllerReference(pod("owner"), owned, scheme.Scheme))

	for want, h := range map[string]handler.EventHandler{
		"owned":  &handler.EnqueueRequestForObject{},
		"owner":  handler.EnqueueRequestForOwner(scheme.Scheme, mapper, &corev1.Pod{}),
		"mapped": handler.EnqueueRequestsFromMapFunc(toOther),
	} {
		t.Run(want, func(t *testing.T) {
			fakes := &informertest.FakeInformers{}
			keys := &controllertest.Queue{TypedInterface: workqueue.NewTyped[ctrl.Request]()}
			events := source.Kind[client.Object](fakes, &corev1.Pod{}, h)
			must(t, events.Start(t.Context(), keys))
			must(t, events.WaitForSync(t.Context()))

			pods := informerFor(t, fakes, owned)
			for event, send := range map[string]func(){
				"Add": func() { pods.Add(owned) }, "Update": func() { pods.Update(owned, owned) }, "Delete": func() { pods.Delete(owned) },
			} {
				if send(); keys.Len() != 1 {
					t.Fatalf("%s queued %d keys", event, keys.Len())
				}
				key, _ := keys.Get()
				if keys.Done(key); key.Name != want {
					t.Errorf("%s queued %s", event, key)
				}
			}
		})
	}
}

func TestAControllerFailsOnFakesThatAreNotSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := controller.NewUnmanaged("unsynced", controller.Options{Reconciler: make(names)})
		must(t, err)
		fakes := &informertest.FakeInformers{Synced: new(false)}
		must(t, c.Watch(source.Kind[client.Object](fakes, &corev1.Pod{}, &handler.EnqueueRequestForObject{})))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // well before CacheSyncTimeout
		defer cancel()
		if err := c.Start(ctx); err == nil || !strings.Contains(err.Error(), "cache did not sync") {
			t.Errorf("Start returned %v", err)
		}
	})
}

func TestTheErrorOfTheFakesEndsTheManager(t *testing.T) {
	fakes := &informertest.FakeInformers{Error: errors.New("broken")}
	if err := newManager(t, fakes, ctrl.Options{}).Start(t.Context()); !errors.Is(err, fakes.Error) {
		t.Errorf("Start returned %v", err)
	}
}

func blockedLock(t *testing.T) fakelock.ControllableResourceLockInterface {
	t.Helper()
	plain, err := fakelock.NewResourceLock(nil, nil, leaderelection.Options{})
	must(t, err)
	lock := plain.(fakelock.ControllableResourceLockInterface)
	lock.BlockLeaderElection()
	return lock
}

func TestTheFakeLockDecidesWhenAManagerLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := blockedLock(t)
		fakes, reconciled := &informertest.FakeInformers{}, make(names, 10)
		mgr := newManager(t, fakes, ctrl.Options{LeaderElection: true, LeaderElectionResourceLockInterface: lock})
		must(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconciled))
		stopped := start(t, mgr)
		pods := informerFor(t, fakes, &corev1.Pod{})

		time.Sleep(time.Minute)
		select {
		case <-mgr.Elected():
			t.Fatal("elected while the lock was blocked")
		default:
		}

		lock.UnblockLeaderElection()
		<-mgr.Elected()
		time.Sleep(time.Hour) // of renewals
		pods.Add(pod("a"))
		reconciled.expect(t, "a")

		lock.BlockLeaderElection()
		if err := <-stopped; err == nil || !strings.Contains(err.Error(), "leader election lost") {
			t.Errorf("Start returned %v", err)
		}
	})
}

func TestAWarmControllerKeepsTheEventsFromBeforeItsElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := blockedLock(t)
		fakes, reconciled := &informertest.FakeInformers{}, make(names, 10)
		options := ctrl.Options{LeaderElection: true, LeaderElectionResourceLockInterface: lock, LeaderElectionReleaseOnCancel: true}
		options.Controller.EnableWarmup = new(true)
		mgr := newManager(t, fakes, options)
		must(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconciled))
		start(t, mgr)

		informerFor(t, fakes, &corev1.Pod{}).Add(pod("early"))
		reconciled.expect(t)
		lock.UnblockLeaderElection()
		<-mgr.Elected()
		reconciled.expect(t, "early")
	})
}
