package controller_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

var configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")

// behind is an operator that reads from an informer whose watch is held back. Its objects
// have the label "value".
type behind struct {
	*operator
	tap     *faultproxy.Tap
	release func()

	// These may be replaced before hold.
	reader client.Reader
	stored client.Object // what the outsider creates
	read   client.Object // what the reconciler reads into

	seen    journal[string] // by each run
	checked int
}

// newBehind starts a manager whose account may not get ConfigMaps, only list and watch them.
func newBehind(t *testing.T, tunings ...func(*manager.Options)) *behind {
	o, _ := restricted(t)
	return behindOn(o, tunings...)
}

func behindOn(o *operator, tunings ...func(*manager.Options)) *behind {
	config := rest.CopyConfig(o.GetConfig())
	b := &behind{operator: o, tap: faultproxy.New(config), stored: &corev1.ConfigMap{}, read: &corev1.ConfigMap{}}
	o.manage(config, tunings...)
	b.reader = o.Client
	background(o.t, o.Start)
	o.GetCache().WaitForCacheSync(o.t.Context())
	return b
}

// readFromSecondCache makes the reconciler read from a cache that the manager doesn't know.
func (b *behind) readFromSecondCache(config *rest.Config, selector labels.Selector) {
	second, err := cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{b.name: {}}, DefaultLabelSelector: selector})
	check(b.t, err)
	background(b.t, second.Start)
	second.WaitForCacheSync(b.t.Context())
	b.reader = second
}

// hold starts the informer that is read, and holds its watch. Those that start later flow.
func (b *behind) hold() {
	b.value(b.t.Context(), "any")
	testenv.Eventually(b.t, "the watch", func() bool { return b.tap.OpenWatches() == 1 })
	b.release = b.tap.Hold()
}

func (b *behind) object(name string) client.Object {
	obj := b.stored.DeepCopyObject().(client.Object)
	obj.SetNamespace(b.name)
	obj.SetName(name)
	return obj
}

func (b *behind) create(name, value string, owners ...metav1.OwnerReference) {
	obj := b.object(name)
	obj.SetLabels(map[string]string{"value": value})
	obj.SetOwnerReferences(owners)
	check(b.t, b.outsider.Create(b.t.Context(), obj))
}

func (b *behind) update(name, value string) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"value":%q}}}`, value))
	check(b.t, b.outsider.Patch(b.t.Context(), b.object(name), patch))
}

func (b *behind) remove(name string) { check(b.t, b.outsider.Delete(b.t.Context(), b.object(name))) }

// value returns what a Get shows.
func (b *behind) value(ctx context.Context, name string, opts ...client.GetOption) string {
	obj := b.read.DeepCopyObject().(client.Object)
	switch err := b.reader.Get(ctx, client.ObjectKey{Namespace: b.name, Name: name}, obj, opts...); {
	case apierrors.IsNotFound(err):
		return "none"
	case err != nil:
		return err.Error()
	}
	return obj.GetLabels()["value"]
}

// values returns what a List of ConfigMaps shows.
func (b *behind) values(ctx context.Context) (all string) {
	var list corev1.ConfigMapList
	if err := b.reader.List(ctx, &list); err != nil {
		return err.Error()
	}
	for _, item := range list.Items {
		all += item.Labels["value"]
	}
	return all
}

func (b *behind) controller() *builder.Builder {
	return builder.ControllerManagedBy(b.Manager).Named(b.name)
}

func (b *behind) forMetadata() *builder.Builder {
	return b.controller().For(&corev1.ConfigMap{}, builder.OnlyMetadata)
}

// record completes a controller whose runs note what read returns.
func (b *behind) record(c *builder.Builder, read func(ctx context.Context, name string) string) {
	check(b.t, c.Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		b.seen.add(read(ctx, req.Name))
		return reconcile.Result{}, nil
	})))
}

func (b *behind) get(ctx context.Context, name string) string { return b.value(ctx, name) }
func (b *behind) list(ctx context.Context, _ string) string   { return b.values(ctx) }

// expect checks what the next run has read.
func (b *behind) expect(want string) {
	b.t.Helper()
	testenv.Eventually(b.t, "a run that reads "+want, func() bool { return len(b.seen.all()) > b.checked })
	if got := b.seen.all()[b.checked]; got != want {
		b.t.Fatalf("run %d has read %q, want %q", b.checked, got, want)
	}
	b.checked++
}

// refreshes counts the lists of one object.
func (b *behind) refreshes(name string) int {
	return len(slices.DeleteFunc(b.tap.Requests(), func(r faultproxy.Request) bool { return r.Query.Get("fieldSelector") != "metadata.name="+name }))
}

func asMetadata(kind schema.GroupVersionKind) client.Object {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(kind)
	return obj
}

func asUnstructured(kind schema.GroupVersionKind) client.Object {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	return obj
}

func toOneKey() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{named("all")} })
}

func TestRunReadsNothingOlderThanItsEvent(t *testing.T) {
	metadata, typed := asMetadata(configMapKind), &corev1.ConfigMap{}
	for name, setUp := range map[string]func(*testing.T) (b *behind, watched client.Object){
		"metadata to typed":     func(t *testing.T) (*behind, client.Object) { return newBehind(t), metadata },
		"unstructured to typed": func(t *testing.T) (*behind, client.Object) { return newBehind(t), asUnstructured(configMapKind) },
		"typed to metadata": func(t *testing.T) (*behind, client.Object) {
			b := newBehind(t)
			b.read = metadata
			return b, typed
		},
		"typed to unstructured, transformed": func(t *testing.T) (*behind, client.Object) {
			b := behindOn(newOperator(t), func(o *manager.Options) { o.Cache.DefaultTransform = func(obj any) (any, error) { return obj, nil } })
			b.stored, b.read = &testapi.Widget{}, asUnstructured(testapi.WidgetKind)
			return b, &testapi.Widget{}
		},
		"v1 to v2": func(t *testing.T) (*behind, client.Object) {
			b := behindOn(newOperator(t))
			b.stored = &autoscalingv1.HorizontalPodAutoscaler{Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
				MaxReplicas: 1, ScaleTargetRef: autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "d"},
			}}
			b.read = &autoscalingv2.HorizontalPodAutoscaler{}
			return b, &autoscalingv1.HorizontalPodAutoscaler{}
		},
		"second cache": func(t *testing.T) (*behind, client.Object) {
			b := newBehind(t)
			b.readFromSecondCache(b.GetConfig(), nil)
			return b, typed
		},
		"second cache, connected another way": func(t *testing.T) (*behind, client.Object) {
			b, config := newBehind(t), testenv.Config(t)
			b.tap = faultproxy.New(config)
			b.readFromSecondCache(config, nil)
			return b, typed
		},
		"without read-your-writes": func(t *testing.T) (*behind, client.Object) {
			return newBehind(t, func(o *manager.Options) {
				o.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(false)}
			}), metadata
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, watched := setUp(t)
			if _, ok := b.read.(*unstructured.Unstructured); ok {
				b.reader = b.GetCache() // the client would read it from the server
			}
			b.hold()
			b.create("a", "1")
			b.record(b.controller().For(watched), b.get)
			b.expect("1") // of the initial list
			b.update("a", "2")
			b.expect("2")
			b.remove("a")
			b.expect("none")
			b.create("a", "3")
			b.expect("3")
		})
	}
}

func TestListShowsTheEventOfEverySortOfWatch(t *testing.T) {
	later := func(q requests) { q.AddAfter(named("all"), time.Millisecond) }
	metadata := asMetadata(configMapKind)
	for name, watch := range map[string]func(*behind) *builder.Builder{
		"Owns": func(b *behind) *builder.Builder {
			return b.controller().For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}, builder.OnlyMetadata)
		},
		"map function": func(b *behind) *builder.Builder { return b.controller().Watches(metadata, toOneKey()) },
		"NewQueue": func(b *behind) *builder.Builder {
			return b.controller().Watches(metadata, toOneKey()).WithOptions(controller.Options{NewQueue: clientGo})
		},
		"forwarding queue": func(b *behind) *builder.Builder {
			return b.controller().WatchesRawSource(withQueue(source.Kind(b.GetCache(), metadata, toOneKey()), forwarding))
		},
		"delaying handler": func(b *behind) *builder.Builder {
			return b.controller().Watches(metadata, handler.Funcs{
				CreateFunc: func(_ context.Context, _ event.CreateEvent, q requests) { later(q) },
				UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q requests) { later(q) },
				DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q requests) { later(q) },
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, grant := restricted(t)
			grant("secrets")
			b := behindOn(o)
			b.hold()
			b.create("a", "1", metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: "owner", UID: "1", Controller: new(true)})
			b.record(watch(b), b.list)
			b.expect("1")
			b.update("a", "2")
			b.expect("2")
			b.remove("a")
			b.expect("")
		})
	}
}

func TestTrackedReadWakesARunThatReadsAnotherForm(t *testing.T) {
	t.Parallel()
	o, grant := restricted(t)
	grant("secrets")
	b := behindOn(o)
	b.create("a", "1")
	b.hold()
	check(t, b.outsider.Create(t.Context(), &corev1.Secret{ObjectMeta: b.meta("s")}))
	b.record(b.controller().For(&corev1.Secret{}).TrackReads(), func(ctx context.Context, _ string) string {
		if err := b.Get(ctx, client.ObjectKey{Namespace: b.name, Name: "a"}, asMetadata(configMapKind)); err != nil {
			return err.Error()
		}
		return b.value(ctx, "a")
	})
	b.expect("1")
	b.update("a", "2")
	b.expect("2")
}

func TestRunShowsAllTheEventsThatWereMergedIntoIt(t *testing.T) {
	for _, objects := range []int{3, 100} {
		t.Run(strconv.Itoa(objects), func(t *testing.T) {
			t.Parallel()
			b := newBehind(t)
			b.create("first", "")
			b.hold()
			var mapped atomic.Int64
			counted := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
				if mapped.Add(1); obj.GetName() == "last" {
					return nil
				}
				return []reconcile.Request{named("all")}
			})
			proceed := make(chan struct{})
			b.record(b.controller().Watches(asMetadata(configMapKind), counted), func(ctx context.Context, _ string) string {
				if b.runs.Add(1) == 1 {
					select {
					case <-proceed:
					case <-ctx.Done():
					}
					return "busy"
				}
				return fmt.Sprint(b.value(ctx, "0"), " of ", len(b.values(ctx)))
			})
			testenv.Eventually(t, "the first run", func() bool { return b.runs.Load() == 1 })
			for i := range objects {
				b.create(strconv.Itoa(i), "x")
			}
			b.create("last", "")
			testenv.Eventually(t, "the events", func() bool { return mapped.Load() == int64(objects)+2 })
			before := len(b.tap.Requests())
			close(proceed)
			b.expect("busy")
			b.expect(fmt.Sprint("x of ", objects))
			if asked := len(b.tap.Requests()) - before; asked > 10 {
				t.Errorf("the run has made %d requests", asked)
			}
		})
	}
}

func TestLaterRunsShowTheEventThatTheFirstHasNotRead(t *testing.T) {
	t.Parallel()
	b := newBehind(t)
	b.hold()
	b.create("a", "1")
	b.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if b.runs.Load() == 3 && !faultproxy.IsWatch(req) {
			return faultproxy.Refuse(req, apierrors.NewInternalError(errors.New("etcd is down")).ErrStatus)
		}
		return server.RoundTrip(req)
	})
	check(t, b.forMetadata().Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		switch b.runs.Add(1) {
		case 1:
			return reconcile.Result{}, errors.New("failed before the read")
		case 2:
			return reconcile.Result{RequeueAfter: time.Millisecond}, nil
		}
		err := b.Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
		if apierrors.IsInternalError(err) {
			b.seen.add("the server's error")
			return reconcile.Result{}, err
		}
		b.seen.add(b.value(ctx, req.Name))
		return reconcile.Result{}, nil
	})))
	b.expect("the server's error")
	b.expect("1")
	if asked := b.refreshes("a"); asked != 2 {
		t.Errorf("asked %d times, want once in vain and once more", asked)
	}
}

func TestWatchThatIsALittleLateCostsNoRequest(t *testing.T) {
	t.Parallel()
	config := testenv.Config(t)
	b := newBehind(t)
	b.tap = faultproxy.New(config)
	b.readFromSecondCache(config, nil)
	b.create("a", "0")
	b.hold()
	releases := make(chan func(), 1)
	releases <- b.release
	b.record(b.forMetadata(), func(ctx context.Context, name string) string {
		release := <-releases
		defer time.AfterFunc(20*time.Millisecond, release).Stop()
		defer release()
		return b.value(ctx, name)
	})
	b.expect("0")
	// A busy machine may make any one round too late.
	testenv.Eventually(t, "a round without a request", func() bool {
		before, value := b.refreshes("a"), strconv.Itoa(b.checked)
		releases <- b.tap.Hold()
		b.update("a", value)
		b.expect(value)
		return b.refreshes("a") == before
	})
}

// transformed gives the manager's cache a transform.
func transformed(edit func(client.Object)) func(*manager.Options) {
	return func(o *manager.Options) {
		o.Cache.DefaultTransform = func(obj any) (any, error) {
			edit(obj.(client.Object))
			return obj, nil
		}
	}
}

func TestEventsOutsideTheReadCachesSelectorCostNoRequest(t *testing.T) {
	for name, tune := range map[string]func(*manager.Options){
		"as they are":           func(*manager.Options) {},
		"without managedFields": transformed(func(obj client.Object) { obj.SetManagedFields(nil) }),
		"with an annotation":    transformed(func(obj client.Object) { obj.SetAnnotations(map[string]string{"seen": "yes"}) }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBehind(t, tune)
			b.readFromSecondCache(b.GetConfig(), labels.SelectorFromSet(labels.Set{"value": "in"}))
			b.hold()
			b.create("a", "out")
			b.record(b.forMetadata(), b.list)
			b.expect("")
			b.update("a", "beside")
			b.expect("")
			b.remove("a")
			b.expect("")
			b.create("a", "out")
			b.expect("")
			if asked := b.refreshes("a"); asked > 0 {
				t.Errorf("asked %d times for an object that the cache doesn't select", asked)
			}
			b.update("a", "in")
			b.expect("in")
			b.update("a", "out")
			b.expect("")
		})
	}
}

func TestEventThatHasLostItsLabelsShowsInACacheThatSelectsByThem(t *testing.T) {
	t.Parallel()
	b := newBehind(t, transformed(func(obj client.Object) { obj.SetLabels(nil) }))
	b.readFromSecondCache(b.GetConfig(), labels.SelectorFromSet(labels.Set{"value": "in"}))
	b.hold()
	b.create("a", "in")
	b.record(b.forMetadata(), b.list)
	b.expect("in")
}

func TestReadOfAnotherObjectCostsNoRequest(t *testing.T) {
	t.Parallel()
	b := newBehind(t)
	b.hold()
	b.create("a", "1")
	b.record(b.forMetadata(), func(ctx context.Context, _ string) string { return b.value(ctx, "other") })
	b.expect("none")
	if got, asked := b.value(t.Context(), "a"), b.refreshes("a")+b.refreshes("other"); got != "none" || asked > 0 {
		t.Errorf("a read outside a reconcile gave %q, after %d requests", got, asked)
	}
}
