package informer_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

// Most tests here wait for the server, so more of them than there are cores run at once.
func TestMain(m *testing.M) {
	utilruntime.Must(flag.Set("test.parallel", "8"))
	testenv.Main(m)
}

// fixture is an informer of the ConfigMaps of one namespace, behind a tap.
type fixture struct {
	*testing.T
	namespace string
	example   runtime.Object
	config    *rest.Config
	tap       *faultproxy.Tap
	server    corev1client.ConfigMapInterface
	view      *informer.View

	// These two may be set before the start.
	resource string
	narrow   func(*informer.PartitionConfig)

	mu     sync.Mutex
	events []string
}

// inEveryForm runs a test for a typed, an unstructured and a metadata-only informer.
func inEveryForm(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for name, example := range map[string]runtime.Object{
		"typed": &corev1.ConfigMap{}, "unstructured": &unstructured.Unstructured{}, "metadata": &metav1.PartialObjectMetadata{},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, example))
		})
	}
}

func newFixture(t *testing.T, example runtime.Object) *fixture {
	f := &fixture{T: t, namespace: testenv.Namespace(t), example: example, resource: "configmaps", config: testenv.Config(t)}
	f.server = corev1client.NewForConfigOrDie(f.config).ConfigMaps(f.namespace)
	f.tap = faultproxy.New(f.config)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// partition returns the settings of a partition of the fixture's namespace.
func (f *fixture) partition(opts reflector.Options) informer.PartitionConfig {
	f.Helper()
	httpClient, err := rest.HTTPClientFor(f.config)
	f.must(err)
	server, err := listwatch.NewServer(f.config, httpClient)
	f.must(err)
	opts.Bookmarks = true
	return informer.PartitionConfig{
		Selector:  informer.Selector{Namespace: f.namespace},
		Endpoint:  listwatch.Endpoint{Server: server, Resource: corev1.SchemeGroupVersion.WithResource(f.resource), Form: f.goType().Form(), Namespaced: true},
		Reflector: opts,
	}
}

func (f *fixture) goType() *decode.Type {
	return decode.For(corev1.SchemeGroupVersion.WithKind("ConfigMap"), f.example)
}

func (f *fixture) start(opts reflector.Options) {
	f.Helper()
	partition := f.partition(opts)
	if f.narrow != nil {
		f.narrow(&partition)
	}
	f.startWith(partition)
}

func (f *fixture) startWith(partitions ...informer.PartitionConfig) {
	f.Helper()
	f.run(partitions...)
	f.must(f.view.Ready(f.Context()))
}

func (f *fixture) run(partitions ...informer.PartitionConfig) {
	f.Helper()
	t := f.goType()
	inf, err := informer.New(informer.Options{
		Type: t, Partitions: partitions, OnError: func(_ context.Context, err error) { f.Log(err) },
		InHandler: func(ctx context.Context) bool { return ctx.Value(handlerKey{}) != nil },
	})
	f.must(err)
	f.view = inf.NewView(t)
	_, err = f.view.AddHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { f.record("add", obj) },
		UpdateFunc: func(_, obj any) { f.record("update", obj) },
		DeleteFunc: func(obj any) { f.record("delete", obj) },
	}, toolscache.HandlerOptions{})
	f.must(err)

	var running sync.WaitGroup
	running.Go(func() { inf.Run(f.Context()) })
	f.Cleanup(running.Wait)
}

func (f *fixture) record(verb string, obj any) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		verb, obj = "missed delete", missed.Obj
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, fmt.Sprintf("%s %s=%s", verb, obj.(metav1.Object).GetName(), obj.(metav1.Object).GetLabels()["value"]))
}

// expect waits for exactly these events since the last call, in any order between objects.
func (f *fixture) expect(want ...string) {
	f.Helper()
	var got []string
	testenv.Eventually(f, fmt.Sprint(want), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		got, f.events = append(got, f.events...), nil
		return len(got) >= len(want)
	})
	byObject := func(a, b string) int { return int(objectIn(a)) - int(objectIn(b)) }
	slices.SortStableFunc(got, byObject)
	slices.SortStableFunc(want, byObject)
	if diff := cmp.Diff(want, got); diff != "" {
		f.Fatal(diff)
	}
}

// objectIn returns the one-letter name in an event.
func objectIn(event string) byte { return event[len(event)-3] }

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"value": value}}}
}

func (f *fixture) create(name, value string) *corev1.ConfigMap {
	f.Helper()
	created, err := f.server.Create(f.Context(), configMap(name, value), metav1.CreateOptions{})
	f.must(err)
	return created
}

// item returns an object as the response to a typed write has it.
func (f *fixture) item(obj *corev1.ConfigMap) *raw.Item {
	f.Helper()
	data, err := obj.Marshal()
	item := &raw.Item{Object: raw.Object{Encoding: raw.Protobuf, Data: data}}
	f.must(errors.Join(err, item.Object.Scan(&item.Meta)))
	return item
}

func (f *fixture) update(name, value string) *corev1.ConfigMap {
	f.Helper()
	updated, err := f.server.Update(f.Context(), configMap(name, value), metav1.UpdateOptions{})
	f.must(err)
	return updated
}

func (f *fixture) delete(name string) {
	f.Helper()
	f.must(f.server.Delete(f.Context(), name, metav1.DeleteOptions{}))
}

// cached returns the value of a cached object, or the error.
func (f *fixture) cached(name string) string {
	obj := f.view.Type.New()
	if err := f.view.Get(f.Context(), types.NamespacedName{Namespace: f.namespace, Name: name}, obj, informer.ReadOptions{Strict: true}); err != nil {
		return err.Error()
	}
	return obj.(metav1.Object).GetLabels()["value"]
}

// lists counts the lists that were begun, streaming or paged.
func (f *fixture) lists() (streaming, paged int) {
	askedForVersion := false
	for _, r := range f.tap.Requests() {
		switch {
		case r.Query.Has("sendInitialEvents"):
			streaming++
		case r.Query.Has("watch") || r.Query.Has("continue"):
			continue
		case r.Query.Get("limit") == "1" || r.Query.Has("resourceVersionMatch"):
			askedForVersion = askedForVersion || !r.Query.Has("resourceVersion")
			continue
		default:
			paged++
		}
		if version := r.Query.Get("resourceVersion"); version != "" && !askedForVersion {
			f.Errorf("a list at version %s is neither a consistent read nor compared with one", version)
		}
		askedForVersion = false
	}
	return streaming, paged
}

func (f *fixture) watches() (n int) {
	for _, r := range f.tap.Requests() {
		if r.Query.Has("watch") {
			n++
		}
	}
	return n
}

// inPages makes the server cut a list into pages, as for a resource without a watch cache.
func inPages(h faultproxy.Handler) faultproxy.Handler {
	return func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Get("resourceVersion") == "0" {
			req = faultproxy.WithQuery(req, "resourceVersion", "")
		}
		return h(req, server)
	}
}

// handlerKey marks the context of a handler.
type handlerKey struct{}
