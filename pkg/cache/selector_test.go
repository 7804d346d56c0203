package cache_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// newSelecting returns a fixture whose account may read Namespaces and nothing else.
func newSelecting(t *testing.T) *fixture {
	f := newFixture(t)
	f.config = testenv.User(t, f.namespace)
	f.grantNamespaces()
	return f
}

func (f *fixture) grantNamespaces() {
	name := metav1.ObjectMeta{Name: f.namespace}
	f.must(errors.Join(
		f.other.Create(f.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"list", "watch"}},
		}}),
		f.other.Create(f.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: name, Subjects: []rbacv1.Subject{{Kind: "User", Name: f.namespace}}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: f.namespace},
		})))
	f.awaitAccess("", "namespaces")
}

// selecting adds the selector that the fixture's tenants match once they have joined.
func (f *fixture) selecting(opts cache.Options) cache.Options {
	opts.NamespaceSelector, opts.DefaultNamespaces = valueIs(f.namespace), map[string]cache.Config{}
	return opts
}

// tenant is a namespace with one ConfigMap.
type tenant struct {
	*fixture
	operator *fixture
}

func (f *fixture) tenant(configMap string) tenant {
	in := tenant{newFixture(f.T), f}
	f.must(f.other.Create(f.Context(), in.configMap(configMap, "1")))
	return in
}

func (in tenant) granted() tenant {
	in.grantTo(in.operator.namespace, "list", "watch", "create")
	in.operator.awaitAccess(in.namespace, "configmaps")
	return in
}

func (in tenant) label(value string) tenant {
	in.must(in.other.Patch(in.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.namespace}}, setValue(value)))
	return in
}

func (in tenant) join() tenant { return in.label(in.operator.namespace) }

func (in tenant) leave() { in.label("none") }

func (in tenant) get(name string) error {
	return in.operator.client.Get(in.Context(), in.key(name), &corev1.ConfigMap{})
}

// awaitLeft waits until reads say that the namespace has left. None may say NotFound.
func (in tenant) awaitLeft(name string) {
	in.Helper()
	testenv.Eventually(in, "the namespace to leave", func() bool {
		err := in.get(name)
		if err != nil && (apierrors.IsNotFound(err) || !strings.Contains(err.Error(), "has left") || !strings.Contains(err.Error(), in.namespace)) {
			in.Fatalf("the read gave %v", err)
		}
		return err != nil
	})
}

func TestNamespacesJoinAndLeaveWhileTheCacheRuns(t *testing.T) {
	t.Parallel()
	f := newSelecting(t)
	a, b := f.tenant("a").granted().join(), f.tenant("b").granted()
	f.build(f.selecting(cache.Options{}))
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue))
	inf, events := f.informer(&corev1.ConfigMap{}), f.events(&corev1.ConfigMap{})
	if f.start(); !inf.HasSynced() {
		t.Error("the cache has synced before its informer")
	}
	f.wantListed("a=1", &corev1.ConfigMapList{})
	b.awaitLeft("b")

	b.join()
	events.await(t, "initial a=1", "initial b=1")
	f.wantListed("b=1", &corev1.ConfigMapList{}, client.MatchingFields{"value": "1"}, client.InNamespace(b.namespace))
	f.wantListed("b=1", formsOf(configMapKind)[2].list, client.InNamespace(b.namespace))
	release := f.stall()
	f.must(f.client.Create(t.Context(), b.configMap("own", "2")))
	f.wantListed("own=2", &corev1.ConfigMapList{}, client.MatchingFields{"value": "2"})
	release()
	events.await(t, "initial a=1", "initial b=1", "add own=2")

	a.leave()
	a.awaitLeft("a")
	if err := f.client.List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(a.namespace)); err == nil {
		t.Error("a list of the namespace that has left succeeded")
	}
	f.wantListed("b=1 own=2", &corev1.ConfigMapList{})
	f.must(f.other.Update(t.Context(), a.configMap("a", "2")))
	a.join()
	events.await(t, "initial a=1", "initial b=1", "add own=2", "initial a=2")
	f.must(a.get("a"))
}

func TestANamespaceThatFlapsNeverLooksEmptyAndLosesNoObject(t *testing.T) {
	t.Parallel()
	f := newSelecting(t)
	f.tenant("stays").granted().join()
	flapping := f.tenant("flaps").granted()
	f.build(f.selecting(cache.Options{}))
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue))
	// The metadata form has watches of its own, as another kind would.
	events := f.start().events(formsOf(configMapKind)[2].object)

	ctx, cancel := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	readers.Go(func() {
		for list := (&corev1.ConfigMapList{}); ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if err := f.client.List(t.Context(), list, client.MatchingFields{"value": "1"}); err != nil || !strings.Contains(describeAll(list), "stays=1") {
				t.Errorf("a list gave %q, %v", describeAll(list), err)
			}
			if err := flapping.get("flaps"); err != nil && !strings.Contains(err.Error(), "has left") {
				t.Errorf("a Get gave %v", err)
			}
		}
	})
	for round := range 20 {
		name := fmt.Sprint("round", round)
		flapping.join().leave()
		flapping.awaitLeft("flaps")
		f.must(f.other.Create(t.Context(), flapping.configMap(name, "2")))
		flapping.join()
		testenv.Eventually(t, name, func() bool { return events.count(name+"=") > 0 })
		testenv.Eventually(t, "its read", func() bool { return flapping.get(name) == nil })
	}
	if events.count("delete") > 0 {
		t.Errorf("handlers heard of deletes: %v", events.all())
	}
}

func TestADeletedNamespaceLeavesOnlyWhenItIsGone(t *testing.T) {
	t.Parallel()
	f := newSelecting(t)
	a := f.tenant("a").granted().join()
	events := f.build(f.selecting(cache.Options{})).start().events(&corev1.ConfigMap{})
	f.must(f.other.Create(t.Context(), a.configMap("orphan", "1")))

	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.namespace}}
	f.must(errors.Join(f.other.Delete(t.Context(), ns), f.other.Delete(t.Context(), a.configMap("a", ""))))
	events.await(t, "initial a=1", "add orphan=1", "delete a=1")
	if err := a.get("a"); !apierrors.IsNotFound(err) {
		t.Errorf("in a terminating namespace, a deleted object reads as %v", err)
	}

	// Forcing a namespace away leaves its objects in place.
	f.must(f.other.Get(t.Context(), client.ObjectKeyFromObject(ns), ns))
	ns.Spec.Finalizers = nil
	_, err := corev1client.NewForConfigOrDie(a.config).Namespaces().Finalize(t.Context(), ns, metav1.UpdateOptions{})
	f.must(err)
	a.awaitLeft("orphan")
	f.wantListed("", &corev1.ConfigMapList{})
	events.await(t, "initial a=1", "add orphan=1", "delete a=1")
}

func TestANamespaceWithoutARoleSparesTheOthersButShowsInLists(t *testing.T) {
	t.Parallel()
	f := newSelecting(t)
	a, b := f.tenant("a").granted().join(), f.tenant("b").join()
	f.build(f.selecting(cache.Options{})).informer(&corev1.ConfigMap{})
	events := &journal{}
	registration, err := f.start().informer(&corev1.ConfigMap{}).AddEventHandler(events)
	f.must(err)
	testenv.Eventually(t, "the handler to sync", registration.HasSynced)
	f.must(f.other.Update(t.Context(), a.configMap("a", "2")))
	events.await(t, "initial a=1", "update a=2")

	list := &corev1.ConfigMapList{}
	for _, err := range []error{b.get("b"), f.client.List(t.Context(), list)} {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), b.namespace) || !strings.Contains(err.Error(), "a Role there") {
			t.Errorf("got %v", err)
		}
	}
	if describeAll(list) != "a=2" {
		t.Errorf("beside its error, the list has %q", describeAll(list))
	}
	f.wantListed("a=2", list, client.InNamespace(a.namespace))

	b.granted()
	events.await(t, "initial a=1", "update a=2", "initial b=1")
	if f.listed(list); len(list.Items) != 2 {
		t.Errorf("once granted, the list has %q", describeAll(list))
	}
}

func TestAListWaitsForAJoiningNamespaceUntilItFailsOrLeaves(t *testing.T) {
	t.Parallel()
	f := newSelecting(t)
	f.tenant("a").granted().join()
	b := f.tenant("b").granted()
	f.build(f.selecting(cache.Options{})).start().wantListed("a=1", &corev1.ConfigMapList{})
	var asked, failing atomic.Bool
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		switch {
		case !strings.Contains(req.URL.Path, b.namespace):
			return server.RoundTrip(req)
		case failing.Load():
			return faultproxy.Refuse(req, apierrors.NewInternalError(errors.New("conversion is down")).ErrStatus)
		}
		asked.Store(true)
		<-req.Context().Done()
		return nil, req.Context().Err()
	})
	b.join()
	testenv.Eventually(t, "the first list", asked.Load)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.client.List(ended, &corev1.ConfigMapList{}); !apierrors.IsTimeout(err) || f.cache.WaitForCacheSync(ended) {
		t.Errorf("with a namespace outstanding the cache looks complete: %v", err)
	}

	list, listed, got := &corev1.ConfigMapList{}, make(chan error), make(chan error)
	go func() { listed <- f.client.List(t.Context(), list) }()
	go func() { got <- b.get("b") }()
	f.events(&corev1.ConfigMap{}).await(t, "initial a=1")
	b.leave()
	if f.must(<-listed); describeAll(list) != "a=1" {
		t.Errorf("the waiting list has %q", describeAll(list))
	}
	if err := <-got; err == nil || !strings.Contains(err.Error(), "has left") {
		t.Errorf("the waiting Get gave %v", err)
	}

	failing.Store(true)
	b.join()
	testenv.Eventually(t, "the list to report the failure", func() bool {
		return apierrors.IsInternalError(f.client.List(t.Context(), list)) && describeAll(list) == "a=1"
	})
}

func TestWithoutAccessToNamespacesReadsNameTheRule(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config = testenv.User(t, f.namespace)
	a := f.tenant("a").granted().join()
	f.build(f.selecting(cache.Options{})).informer(&corev1.ConfigMap{})
	f.run()
	testenv.Eventually(t, "the cache to start, and say that it is failing", func() bool { return f.cache.(hooks.Cache).WaitUntilSyncedOrFailed(t.Context()) })
	_, informerErr := f.cache.GetInformer(t.Context(), &corev1.ConfigMap{})
	for _, err := range []error{informerErr, a.get("a"), f.client.List(t.Context(), &corev1.ConfigMapList{})} {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `resources: ["namespaces"]`) {
			t.Errorf("got %v", err)
		}
	}
	f.grantNamespaces()
	testenv.Eventually(t, "the read to work", func() bool { return a.get("a") == nil })
}

func TestOtherSettingsApplyInSelectedNamespacesButDoNotSelectThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a := f.tenant("a")
	f.must(errors.Join(f.other.Create(t.Context(), a.configMap("unselected", "2")), f.other.Create(t.Context(), &corev1.Secret{ObjectMeta: f.meta("s", "1")})))
	f.build(f.selecting(cache.Options{DefaultLabelSelector: valueIs("1"), SyncPeriod: new(time.Second), ByObject: map[client.Object]cache.ByObject{
		&corev1.Secret{}:    {Namespaces: map[string]cache.Config{f.namespace: {}}},
		&corev1.Namespace{}: {Label: labels.Everything()},
	}})).start()
	events := f.events(&corev1.ConfigMap{})
	f.wantListed("", &corev1.ConfigMapList{})
	f.wantListed("s=1", &corev1.SecretList{})
	f.must(f.client.Get(t.Context(), client.ObjectKey{Name: a.namespace}, &corev1.Namespace{}))

	a.join()
	testenv.Eventually(t, "a resync of the namespace that joined", func() bool { return events.count("update a=1") > 0 })
	f.wantListed("a=1", &corev1.ConfigMapList{})
}

func TestNamespaceSelectorsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string]cache.Options{
		"DefaultNamespaces": {NamespaceSelector: valueIs("a"), DefaultNamespaces: map[string]cache.Config{"a": {}}},
		"matches nothing":   {NamespaceSelector: labels.Nothing()},
	} {
		if _, err := cache.New(testenv.Config(t), opts); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "NamespaceSelector") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANamespaceThatLeavesTakesItsWatchAndObjectsAlong(t *testing.T) {
	f := newSelecting(t)
	a := f.tenant("a").granted().join()
	f.must(f.other.Create(t.Context(), a.configMap("bad", "1")))
	var mu sync.Mutex
	var kept weak.Pointer[corev1.ConfigMap]
	f.build(f.selecting(cache.Options{DefaultTransform: func(in any) (any, error) {
		obj := in.(*corev1.ConfigMap)
		if obj.Name == "bad" {
			return nil, fmt.Errorf("%s is bad", obj.Name)
		}
		// Bytes can't hold nanoseconds, so the cache keeps this very object.
		obj.CreationTimestamp.Time = time.Unix(1, 1)
		mu.Lock()
		defer mu.Unlock()
		kept = weak.Make(obj)
		return obj, nil
	}})).start()
	held := func() bool {
		runtime.GC()
		mu.Lock()
		defer mu.Unlock()
		return kept.Value() != nil
	}
	bad := func() float64 { return f.metric("vane_cache_undecodable_objects", "ConfigMap") }
	if f.must(a.get("a")); a.get("bad") == nil || !held() || f.tap.OpenWatches() != 2 || bad() != 1 {
		t.Fatalf("before leaving: held %v, %d watches, %v bad objects", held(), f.tap.OpenWatches(), bad())
	}
	a.leave()
	testenv.Eventually(t, "all to be freed", func() bool { return !held() && f.tap.OpenWatches() == 1 && bad() == 0 })
}
