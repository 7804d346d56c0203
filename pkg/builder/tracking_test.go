package builder_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// script is what the reconcile of one key does.
type script func(context.Context) error

// readers is a controller with TrackReads and one worker. Its keys are Secrets, and
// each has a script. Only the creation of a Secret passes its predicate, and a key
// that fails is not retried within a test's time.
type readers struct {
	*site
	direct client.Client

	scripts sync.Map
	runsMu  sync.Mutex
	runs    map[string]int
}

func newReaders(t *testing.T) *readers {
	r := &readers{site: newSite(t, config.Controller{}), runs: map[string]int{}}
	var err error
	r.direct, err = client.New(testenv.Config(t), client.Options{})
	r.must(err)
	r.must(builder.ControllerManagedBy(r).Named(r.namespace).TrackReads().
		For(&corev1.Secret{}, builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(event.UpdateEvent) bool { return false },
			DeleteFunc: func(event.DeleteEvent) bool { return false },
		})).
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)}).
		Complete(r))
	r.create(&corev1.Secret{}, "bell", "", false)
	r.create(&corev1.ConfigMap{}, "bell", "", false)
	r.awaitRuns("bell", 1)
	r.add("ringer", func(ctx context.Context) error {
		return errors.Join(r.gets("bell")(ctx), r.GetClient().Get(ctx, r.key("bell"), &corev1.Secret{}))
	})
	return r
}

func (r *readers) Reconcile(ctx context.Context, req reconcile.Request) (_ reconcile.Result, err error) {
	defer func() {
		r.runsMu.Lock()
		defer r.runsMu.Unlock()
		r.runs[req.Name]++
	}()
	if s, ok := r.scripts.Load(req.Name); ok {
		err = s.(script)(ctx)
	}
	return reconcile.Result{}, err
}

func (s *site) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

func (s *site) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (r *readers) count(name string) int {
	r.runsMu.Lock()
	defer r.runsMu.Unlock()
	return r.runs[name]
}

func (r *readers) awaitRuns(name string, n int) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("run %d of %s", n, name), func() bool { return r.count(name) >= n })
}

// add makes a key, and waits for its first run.
func (r *readers) add(name string, s script) {
	r.t.Helper()
	r.scripts.Store(name, s)
	r.create(&corev1.Secret{}, name, "", false)
	r.awaitRuns(name, 1)
}

func (r *readers) gets(names ...string) script {
	return func(ctx context.Context) (err error) {
		for _, name := range names {
			err = errors.Join(err, client.IgnoreNotFound(r.GetClient().Get(ctx, r.key(name), &corev1.ConfigMap{})))
		}
		return err
	}
}

func (r *readers) lists(opts ...client.ListOption) script {
	return func(ctx context.Context) error { return r.GetClient().List(ctx, &corev1.ConfigMapList{}, opts...) }
}

var stamps atomic.Int64

// edit applies a merge patch to an object, past the manager's client.
func (r *readers) edit(obj client.Object, patch string) {
	r.t.Helper()
	r.must(r.direct.Patch(r.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (r *readers) touch(obj client.Object) {
	r.t.Helper()
	r.edit(obj, fmt.Sprintf(`{"metadata":{"annotations":{"stamp":"%d"}}}`, stamps.Add(1)))
}

func (r *readers) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: r.meta(name)}
}

// settle returns the keys that have run since its last call. An event of each kind that
// comes after all others, and wakes a key behind theirs, proves that none is to come.
func (r *readers) settle() []string {
	r.t.Helper()
	for _, bell := range []client.Object{r.configMap("bell"), &corev1.Secret{ObjectMeta: r.meta("bell")}, r.configMap("bell")} {
		before := r.count("ringer")
		r.touch(bell)
		r.awaitRuns("ringer", before+1)
	}
	r.runsMu.Lock()
	defer r.runsMu.Unlock()
	delete(r.runs, "ringer")
	defer clear(r.runs)
	return slices.Sorted(maps.Keys(r.runs))
}

func (r *readers) expect(after string, want ...string) {
	r.t.Helper()
	if got := r.settle(); !slices.Equal(got, want) {
		r.t.Errorf("after %s, %v ran; want %v", after, got, want)
	}
}

func TestReadsWakeTheirKeysAndNoOthers(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	r.must(r.GetFieldIndexer().IndexField(t.Context(), &corev1.ConfigMap{}, "team", func(obj client.Object) []string {
		return strings.Fields(obj.(*corev1.ConfigMap).Data["teams"])
	}))
	r.add("get", r.gets("a"))
	r.add("label", r.lists(client.InNamespace(r.namespace), client.MatchingLabels{"tier": "web"}))
	r.add("field", r.lists(client.MatchingFields{"team": "ops"}))
	r.add("both", r.lists(client.MatchingFields{"team": "ops"}, client.HasLabels{"tier"}))
	r.settle()

	a, b := r.configMap("a"), r.configMap("b")
	r.must(r.direct.Create(t.Context(), b))
	r.expect("a create that nobody asked about")
	r.must(r.direct.Create(t.Context(), a))
	r.expect("the create of what a Get missed", "get")
	r.touch(a)
	r.expect("its update", "get")
	r.must(r.direct.Delete(t.Context(), a))
	r.expect("its delete", "get")

	r.edit(b, `{"metadata":{"labels":{"tier":"web"}}}`)
	r.expect("entering by label", "label")
	r.edit(b, `{"data":{"teams":"dev ops"}}`)
	r.expect("entering by field", "both", "field", "label")
	r.edit(b, `{"metadata":{"labels":null}}`)
	r.expect("leaving by label", "both", "field", "label")
	r.edit(b, `{"data":{"teams":"dev"}}`)
	r.expect("leaving by field", "field")
	r.touch(b)
	r.expect("an update outside all selections")
}

func TestReadsOfTheCacheItselfAreTracked(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	r.add("get", func(ctx context.Context) error {
		return client.IgnoreNotFound(r.GetCache().Get(ctx, r.key("a"), &corev1.ConfigMap{}))
	})
	r.add("list", func(ctx context.Context) error {
		return r.GetCache().List(ctx, &corev1.ConfigMapList{}, client.HasLabels{"tier"})
	})
	r.settle()
	r.must(r.direct.Create(t.Context(), r.configMap("a")))
	r.expect("the create of what a Get missed", "get")
	r.edit(r.configMap("a"), `{"metadata":{"labels":{"tier":"web"}}}`)
	r.expect("entering by label", "get", "list")
}

// liveAccounts keeps ServiceAccounts out of the cache that it wraps.
type liveAccounts struct {
	cache.Cache
	server client.Reader
}

func (c liveAccounts) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, ok := obj.(*corev1.ServiceAccount); ok {
		return c.server.Get(ctx, key, obj, opts...)
	}
	return c.Cache.Get(ctx, key, obj, opts...)
}

// It reads a metric of the whole process, and so runs alone.
func TestKindThatAWrapperKeepsFromTheCacheIsNotWatched(t *testing.T) {
	r := newReaders(t)
	c, err := client.New(testenv.Config(t), client.Options{Cache: &client.CacheOptions{Reader: liveAccounts{r.GetCache(), r.direct}}})
	r.must(err)
	r.add("key", func(ctx context.Context) error {
		return errors.Join(client.IgnoreNotFound(c.Get(ctx, r.key("a"), &corev1.ServiceAccount{})),
			client.IgnoreNotFound(c.Get(ctx, r.key("a"), &corev1.ConfigMap{})))
	})
	r.settle()
	r.create(&corev1.ServiceAccount{}, "a", "", false)
	r.expect("the create of what was read from the server")
	r.must(r.direct.Create(t.Context(), r.configMap("a")))
	r.expect("the create of what was read from the cache", "key")
	if _, series := metrictest.Sum(t, "vane_cache_objects", "kind=ServiceAccount"); series > 0 {
		t.Error("the kind is cached")
	}
}

func TestNamespaceListsAndClusterScopedGetsAreTracked(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	r.add("list", func(ctx context.Context) error {
		return r.GetClient().List(ctx, &corev1.ServiceAccountList{}, client.InNamespace(r.namespace))
	})
	// The key's namespace means nothing for this kind.
	r.add("get", func(ctx context.Context) error {
		return r.GetClient().Get(ctx, r.key(r.namespace), &corev1.Namespace{})
	})
	r.settle()
	r.create(&corev1.ServiceAccount{}, "new", "", false)
	r.touch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}})
	r.awaitRuns("list", 1)
	r.awaitRuns("get", 1)
}

func TestSuccessReplacesTheDependenciesAndFailureAddsToThem(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	a, b, c := r.configMap("a"), r.configMap("b"), r.configMap("c")
	r.must(errors.Join(r.direct.Create(t.Context(), a), r.direct.Create(t.Context(), b), r.direct.Create(t.Context(), c)))
	r.add("key", r.gets("a"))
	r.settle()

	r.scripts.Store("key", script(func(ctx context.Context) error { return errors.Join(r.gets("b")(ctx), errors.New("failing")) }))
	r.touch(a)
	r.expect("a change of the first read", "key")
	r.scripts.Store("key", script(func(context.Context) error { panic("before any read") }))
	r.touch(a)
	r.expect("a change of what a failed run left unread", "key")
	r.scripts.Store("key", r.gets("c"))
	r.touch(b)
	r.expect("a change of what a failed run read", "key")
	r.touch(a)
	r.touch(b)
	r.expect("changes of what a successful run left unread")
	r.touch(c)
	r.expect("a change of what it read", "key")
}

func TestOwnObjectIsLeftToThePredicatesAndTakesItsDependenciesAlong(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	own, sibling := &corev1.Secret{ObjectMeta: r.meta("key")}, &corev1.Secret{ObjectMeta: r.meta("sibling")}
	own.Labels, sibling.Labels = map[string]string{"kin": "yes"}, map[string]string{"kin": "yes"}
	r.add("key", func(ctx context.Context) error {
		return errors.Join(r.GetClient().Get(ctx, r.key("key"), &corev1.Secret{}), r.gets("a")(ctx),
			r.GetClient().List(ctx, &corev1.SecretList{}, client.HasLabels{"kin"}))
	})
	r.add("sibling", r.gets())
	r.settle()

	r.must(r.direct.Update(t.Context(), own))
	r.expect("an update of its own object")
	r.must(r.direct.Update(t.Context(), sibling))
	r.expect("an update of another of its kind", "key")
	r.must(r.direct.Delete(t.Context(), own))
	r.expect("a delete that the predicate drops")
	r.must(r.direct.Create(t.Context(), r.configMap("a")))
	r.expect("a change of what a deleted key had read")
}

func TestOwnWriteToATrackedObjectDoesNotSkipBackoff(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	r.must(r.GetClient().Create(t.Context(), r.configMap("a")))
	r.settle()
	r.add("key", func(ctx context.Context) error {
		a := &corev1.ConfigMap{}
		if err := r.GetClient().Get(ctx, r.key("a"), a); err != nil {
			return err
		}
		a.Data = map[string]string{"attempt": fmt.Sprint(stamps.Add(1))}
		return errors.Join(r.GetClient().Update(ctx, a), errors.New("failing"))
	})
	r.settle()
	r.expect("the echo of a failed run")
	r.touch(r.configMap("a"))
	r.expect("someone else's edit", "key")
	r.expect("the next echo")
}

func TestFirstReadOfAKindCausesNoSecondRun(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	r.create(&corev1.ServiceAccount{}, "old", "", false)
	get := func(name string) script {
		return func(ctx context.Context) error {
			return client.IgnoreNotFound(r.GetClient().Get(ctx, r.key(name), &corev1.ServiceAccount{}))
		}
	}
	r.add("first", get("old"))
	r.add("second", get("new"))
	r.create(&corev1.ServiceAccount{}, "new", "", false)
	if r.awaitRuns("second", 2); r.count("first") != 1 {
		t.Errorf("the initial list made it %d runs", r.count("first"))
	}
}

func TestTrackingOutlivesTheRemovalOfAnInformer(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	var seen atomic.Bool
	r.add("key", func(ctx context.Context) error {
		err := r.GetClient().Get(ctx, r.key("late"), &corev1.ServiceAccount{})
		seen.Store(err == nil)
		return client.IgnoreNotFound(err)
	})
	r.must(r.GetCache().RemoveInformer(t.Context(), &corev1.ServiceAccount{}))
	r.create(&corev1.ServiceAccount{}, "late", "", false)
	testenv.Eventually(t, "the key to see the object", seen.Load)
}

func TestReadPastTheCacheWarnsOncePerKindUnlessItIsDeliberate(t *testing.T) {
	t.Parallel()
	r := newReaders(t)
	schemaless := func(kind string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind}}
	}
	for _, name := range []string{"one", "two"} {
		r.add(name, func(ctx context.Context) error {
			return errors.Join(
				r.GetClient().Get(ctx, r.key(name), schemaless("Secret")), // its own object, which For watches
				r.GetClient().Get(ctx, r.key("bell"), schemaless("ConfigMap")),
				r.GetClient().List(ctx, &unstructured.UnstructuredList{Object: schemaless("ServiceList").Object}, client.InNamespace(r.namespace)),

				r.direct.List(ctx, &corev1.LimitRangeList{}, client.InNamespace(r.namespace)),
				r.GetAPIReader().Get(ctx, r.key("bell"), &corev1.Secret{}),
				r.GetAPIReader().List(ctx, &corev1.ServiceAccountList{}, client.InNamespace(r.namespace)),
				client.IgnoreNotFound(r.GetClient().SubResource("status").Get(ctx, &corev1.Pod{ObjectMeta: r.meta("p")}, &corev1.Pod{})))
		})
	}
	r.settle()
	r.expect("changes of what was read from the server")
	var kinds []string
	for _, line := range r.lines("can't track") {
		advice, kind, _ := strings.Cut(line, `"readKind"=`)
		if kinds = append(kinds, kind); !strings.Contains(advice, "GetAPIReader") {
			t.Errorf("the warning doesn't say how to silence it: %s", line)
		}
	}
	if want := []string{`"ConfigMap"`, `"Service"`}; !slices.Equal(kinds, want) {
		t.Errorf("warned of %v, want %v", kinds, want)
	}
}

func (s *site) lines(text string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.notes), func(line string) bool { return !strings.Contains(line, text) })
}

func TestKeysOfAnyTypeAreTracked(t *testing.T) {
	t.Parallel()
	s := newSite(t, config.Controller{})
	byName := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string { return []string{obj.GetName()} })
	s.must(builder.TypedControllerManagedBy[string](s).Named(s.namespace).Watches(&corev1.Secret{}, byName).TrackReads().
		Complete(reconcile.TypedFunc[string](func(ctx context.Context, name string) (reconcile.Result, error) {
			found := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
			err := s.GetClient().Get(ctx, s.key(name), found)
			s.note(fmt.Sprint("found: ", err == nil))
			return reconcile.Result{}, client.IgnoreNotFound(err)
		})))
	s.create(&corev1.Secret{}, "twin", "", false)
	s.await("found: false")
	s.create(&corev1.ConfigMap{}, "twin", "", false)
	s.await("found: true")
}
