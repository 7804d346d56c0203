package cache_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/metrics"
)

// Most tests here wait for the server, so more of them than there are cores run at once. Those
// that read the process's metrics, or all namespaces, are not parallel.
func TestMain(m *testing.M) {
	utilruntime.Must(flag.Set("test.parallel", "8"))
	testenv.Main(m)
}

var (
	scheme        = testapi.Scheme()
	installWidget sync.Once
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
)

// fixture is a cache behind a tap, a client that reads from it, and someone else.
type fixture struct {
	*testing.T
	namespace string
	config    *rest.Config
	tap       *faultproxy.Tap
	cache     cache.Cache
	client    client.Client
	other     client.Client
	logged    journal
	verbosity int
}

func newFixture(t *testing.T) *fixture {
	installWidget.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	f := &fixture{T: t, namespace: testenv.Namespace(t), config: testenv.Config(t)}
	var err error
	f.other, err = client.New(f.config, client.Options{Scheme: scheme})
	f.must(err)
	return f
}

// build makes the cache, by default for the fixture's namespace alone.
func (f *fixture) build(opts cache.Options) *fixture {
	f.Helper()
	f.tap = faultproxy.New(f.config)
	if opts.Scheme == nil {
		opts.Scheme = scheme
	}
	if opts.DefaultNamespaces == nil {
		opts.DefaultNamespaces = map[string]cache.Config{f.namespace: {}}
	}
	var err error
	f.cache, err = cache.New(f.config, opts)
	f.must(err)
	f.client, err = client.New(f.config, client.Options{Scheme: opts.Scheme, Cache: &client.CacheOptions{Reader: f.cache, Unstructured: true}})
	f.must(err)
	return f
}

// run starts the cache without waiting for it.
func (f *fixture) run() *fixture {
	ctx := logr.NewContext(f.Context(), funcr.New(func(_, line string) { f.logged.add(line) }, funcr.Options{Verbosity: f.verbosity}))
	done := make(chan error)
	go func() { done <- f.cache.Start(ctx) }()
	f.Cleanup(func() { f.must(<-done) })
	return f
}

func (f *fixture) start() *fixture {
	f.Helper()
	if !f.run().cache.WaitForCacheSync(f.Context()) {
		f.Fatal("the cache didn't sync")
	}
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: f.namespace, Name: name}
}

func (f *fixture) meta(name, value string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.namespace, Name: name, Labels: map[string]string{"value": value}}
}

func (f *fixture) configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: f.meta(name, value)}
}

func (f *fixture) widget(name, value string) *testapi.Widget {
	return &testapi.Widget{ObjectMeta: f.meta(name, value)}
}

// form is a Go type for a kind.
type form struct {
	object client.Object
	list   client.ObjectList
}

func (f form) String() string { return fmt.Sprintf("%T", f.object) }

func (f form) new() client.Object { return f.object.DeepCopyObject().(client.Object) }

func formsOf(kind schema.GroupVersionKind) []form {
	listKind := kind.GroupVersion().WithKind(kind.Kind + "List")
	typed, _ := scheme.New(kind)
	typedList, _ := scheme.New(listKind)
	forms := []form{
		{typed.(client.Object), typedList.(client.ObjectList)},
		{&unstructured.Unstructured{}, &unstructured.UnstructuredList{}},
		{&metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{}},
	}
	for _, f := range forms {
		f.object.GetObjectKind().SetGroupVersionKind(kind)
		f.list.GetObjectKind().SetGroupVersionKind(listKind)
	}
	return forms
}

func describe(obj metav1.Object) string { return obj.GetName() + "=" + obj.GetLabels()["value"] }

// listed returns the cached objects, as "a=1 b=2".
func (f *fixture) listed(list client.ObjectList, opts ...client.ListOption) string {
	f.Helper()
	f.must(f.client.List(f.Context(), list, opts...))
	return describeAll(list)
}

func describeAll(list client.ObjectList) string {
	var items []string
	_ = meta.EachListItem(list, func(obj runtime.Object) error {
		items = append(items, describe(obj.(metav1.Object)))
		return nil
	})
	return strings.Join(items, " ")
}

func (f *fixture) wantListed(want string, list client.ObjectList, opts ...client.ListOption) {
	f.Helper()
	if got := f.listed(list, opts...); got != want {
		f.Fatalf("%T %v: got %q, want %q", list, opts, got, want)
	}
}

func (f *fixture) awaitListed(want string, list client.ObjectList, opts ...client.ListOption) {
	f.Helper()
	testenv.Eventually(f, want, func() bool { return f.listed(list, opts...) == want })
}

// requests counts the GET requests for a resource: watches, or the others.
func (f *fixture) requests(resource string, watches bool) int {
	return testenv.CountReads(f, f.tap, watches, func(r faultproxy.Request) bool { return strings.Contains(r.Path, "/"+resource) })
}

// journal is a list of lines that goroutines add to.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

func (j *journal) count(text string) int { return strings.Count(strings.Join(j.all(), "\n"), text) }

func (j *journal) await(t *testing.T, want ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(want), func() bool { return len(j.all()) >= len(want) })
	if got := j.all(); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func (j *journal) OnAdd(obj any, initial bool) {
	j.add(map[bool]string{true: "initial ", false: "add "}[initial] + describe(obj.(metav1.Object)))
}

func (j *journal) OnUpdate(_, obj any) { j.add("update " + describe(obj.(metav1.Object))) }

func (j *journal) OnDelete(obj any) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		j.add("missed delete " + describe(missed.Obj.(metav1.Object)))
	} else {
		j.add("delete " + describe(obj.(metav1.Object)))
	}
}

func (f *fixture) informer(obj client.Object) cache.Informer {
	f.Helper()
	inf, err := f.cache.GetInformer(f.Context(), obj)
	f.must(err)
	return inf
}

// events returns the journal of a new handler.
func (f *fixture) events(obj client.Object) *journal {
	f.Helper()
	j := &journal{}
	_, err := f.informer(obj).AddEventHandler(j)
	f.must(err)
	return j
}

func (f *fixture) metric(name, kind string) float64 {
	f.Helper()
	families, err := metrics.Registry.Gather()
	f.must(err)
	for _, family := range families {
		for _, m := range family.Metric {
			for _, label := range m.Label {
				if family.GetName() == name && label.GetName() == "kind" && label.GetValue() == kind {
					return m.GetGauge().GetValue() + m.GetCounter().GetValue()
				}
			}
		}
	}
	return 0
}
