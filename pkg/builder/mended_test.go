package builder_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// classes is a controller with one worker, for which only red Widgets are its own. Its
// retries wait until the test lets them go.
type classes struct {
	*tapped
	queue   heldRetries
	failing atomic.Bool
	bells   int
}

// heldRetries is a queue whose back-off lasts until release.
type heldRetries struct {
	requests
	waiting chan reconcile.Request
}

func (q heldRetries) AddRateLimited(key reconcile.Request) { q.waiting <- key }

func isRed(obj client.Object) bool { return obj.(*testapi.Widget).Spec.Color == "red" }

var red = builder.WithPredicates(predicate.NewPredicateFuncs(isRed))

func newClasses(t *testing.T, watch func(*builder.Builder)) *classes {
	c := &classes{tapped: newTapped(t, cache.Options{})}
	c.queue = heldRetries{
		workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]()), make(chan reconcile.Request, 100),
	}
	b := builder.ControllerManagedBy(c).Named(c.namespace).WithOptions(controller.Options{
		NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) requests { return c.queue },
	})
	watch(b)
	c.must(b.Complete(c))
	c.await("Starting workers")
	return c
}

func (c *classes) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	w := &testapi.Widget{}
	err := c.GetClient().Get(ctx, req.NamespacedName, w)
	switch _, bad := errors.AsType[*cache.UndecodableError](err); {
	case bad:
		w.Spec.Color = "bad"
	case err != nil:
		w.Spec.Color, err = "gone", nil
	case c.failing.Load() && req.Name == "w":
		err = errors.New("failing")
	}
	c.note(fmt.Sprintf("run of %s: %s", req.Name, w.Spec.Color))
	return reconcile.Result{}, err
}

func ownedBy(name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: "u", Controller: new(true)}
}

// settle waits until the events so far, and the runs that they caused, are through.
func (c *classes) settle() {
	c.bells++
	name := fmt.Sprint("bell", c.bells)
	c.put(name, "red", "1", ownedBy(name))
	c.await("run of " + name + ":")
}

// set changes the Widget "w", which a ConfigMap of that name owns.
func (c *classes) set(color, size string) {
	c.put("w", color, size, ownedBy("w"))
	c.settle()
}

// expect lets the retries go, and checks what all the runs of "w" have read.
func (c *classes) expect(want ...string) {
	c.t.Helper()
	for range len(c.queue.waiting) {
		c.queue.Add(<-c.queue.waiting)
	}
	c.settle()
	got := c.lines("run of w: ")
	for i := range got {
		got[i] = strings.TrimPrefix(got[i], "run of w: ")
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("the runs read %v, want %v", got, want)
	}
}

func TestAMendedObjectMustPassThePredicates(t *testing.T) {
	t.Parallel()
	for name, play := range map[string]func(*classes){
		"another's": func(c *classes) {
			c.set("blue", "plenty")
			c.expect("bad", "bad")
			c.set("blue", "1")
			c.expect("bad", "bad")
		},
		"another's, good before": func(c *classes) {
			c.set("blue", "1")
			c.set("blue", "plenty")
			c.set("blue", "2")
			c.expect("bad")
			c.set("red", "2")
			c.expect("bad", "red")
		},
		"another's, good before, deleted": func(c *classes) {
			c.set("blue", "1")
			c.set("blue", "plenty")
			c.must(c.other.Delete(c.t.Context(), c.rawWidget("w")))
			c.settle()
			c.expect("bad")
		},
		"ours": func(c *classes) {
			c.set("red", "plenty")
			c.set("red", "1")
			c.expect("bad", "red", "red") // this test's queue keeps the retry beside the event
		},
		"nobody knows whose, deleted": func(c *classes) {
			c.set("red", "plenty")
			c.must(c.other.Delete(c.t.Context(), c.rawWidget("w")))
			c.settle()
			c.expect("bad", "gone", "gone")
		},
		"with a retry from before": func(c *classes) {
			c.failing.Store(true)
			c.set("red", "1")
			c.failing.Store(false)
			c.set("red", "plenty")
			<-c.queue.waiting
			c.set("blue", "1")
			c.expect("red", "bad", "blue")
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(newClasses(t, func(b *builder.Builder) { b.For(&testapi.Widget{}, red) }))
		})
	}
}

func TestAMendedChildDropsOnlyTheRetryThatItAloneCaused(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		c := newClasses(t, func(b *builder.Builder) { b.For(&corev1.ConfigMap{}).Owns(&testapi.Widget{}, red) })
		c.set("blue", "plenty")
		c.set("blue", "1")
		c.expect("bad")
	})
	t.Run("with the owner's own event", func(t *testing.T) {
		c := newClasses(t, func(b *builder.Builder) { b.For(&corev1.ConfigMap{}).Owns(&testapi.Widget{}, red) })
		c.set("blue", "plenty")
		<-c.queue.waiting
		c.create(&corev1.ConfigMap{}, "w", "", false)
		testenv.Eventually(t, "the owner's run", func() bool { return len(c.queue.waiting) == 1 })
		c.set("blue", "1")
		c.expect("bad", "bad", "blue")
	})
	t.Run("after the owner has recorded the failure", func(t *testing.T) {
		s := newTapped(t, cache.Options{})
		s.must(builder.ControllerManagedBy(s).Named(s.namespace).
			Watches(&testapi.Widget{}, handler.EnqueueRequestForOwner(s.GetScheme(), s.GetRESTMapper(), &corev1.ConfigMap{}), red).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				err := s.GetClient().Get(ctx, req.NamespacedName, &testapi.Widget{})
				defer s.note(fmt.Sprint("healthy: ", err == nil))
				owner := &corev1.ConfigMap{ObjectMeta: s.meta("w")}
				return reconcile.Result{}, errors.Join(err, s.GetClient().Patch(ctx, owner, mergePatch(`{"data":{"healthy":"%t"}}`, err == nil)))
			})))
		s.create(&corev1.ConfigMap{}, "w", "", false)
		s.put("w", "blue", "plenty", ownedBy("w"))
		s.await("healthy: false")
		s.put("w", "blue", "1", ownedBy("w"))
		s.await("healthy: true")
	})
}

func TestAMendedObjectAlsoPassesAsAnUpdateOfItsLastGoodVersion(t *testing.T) {
	t.Parallel()
	wasOrIsRed := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return isRed(e.Object) },
		UpdateFunc: func(e event.UpdateEvent) bool { return isRed(e.ObjectOld) || isRed(e.ObjectNew) },
	}
	c := newClasses(t, func(b *builder.Builder) { b.For(&testapi.Widget{}, builder.WithPredicates(wasOrIsRed)) })
	c.set("red", "1")
	c.set("red", "plenty")
	<-c.queue.waiting
	c.set("blue", "1")
	c.expect("red", "bad", "blue")
}

func TestAMendedObjectIsACreateToPredicatesOfMetadataToo(t *testing.T) {
	t.Parallel()
	c := newClasses(t, func(b *builder.Builder) {
		b.For(&testapi.Widget{}, builder.WithPredicates(predicate.LabelChangedPredicate{}))
	})
	c.set("red", "plenty")
	<-c.queue.waiting
	c.set("red", "1")
	c.expect("bad", "red")
}

func TestAMapFunctionThatTripsOverAStandInHearsOfTheMendedObject(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	s.put("w", "red", "1")
	bySize := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, w *testapi.Widget) []reconcile.Request {
		size := *w.Spec.Size
		return []reconcile.Request{{NamespacedName: s.key("size" + size.String())}}
	})
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).WatchesRawSource(source.Kind(s.GetCache(), &testapi.Widget{}, bySize)).Complete(s))
	s.await("ran size1")
	s.put("w", "red", "plenty")
	s.await("panicked")
	s.put("w", "red", "2")
	testenv.Eventually(t, "both versions' keys", func() bool { return s.noted("ran size2") && len(s.lines("ran size1")) == 2 })
}

func TestOneBadObjectHidesNoOtherFromAMapFunction(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	s.must(s.GetFieldIndexer().IndexField(t.Context(), &testapi.Widget{}, "color", func(obj client.Object) []string {
		return []string{obj.(*testapi.Widget).Spec.Color}
	}))
	s.put("bad", "red", "plenty")
	s.put("good", "red", "1")
	testenv.Eventually(t, "a List outside a handler to report the bad Widget", func() bool {
		var list testapi.WidgetList
		_, bad := errors.AsType[*cache.UndecodableError](s.GetClient().List(t.Context(), &list))
		return bad && len(list.Items) == 1
	})
	ofThatColor := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) (keys []reconcile.Request) {
		var list testapi.WidgetList
		if err := s.GetClient().List(ctx, &list, client.MatchingFields{"color": obj.GetName()}); err != nil {
			return nil
		}
		for _, w := range list.Items {
			keys = append(keys, reconcile.Request{NamespacedName: s.key(w.Name)})
		}
		return keys
	})
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).Watches(&corev1.ConfigMap{}, ofThatColor).Complete(s))
	s.create(&corev1.ConfigMap{}, "red", "", false)
	s.await("ran good")
}
