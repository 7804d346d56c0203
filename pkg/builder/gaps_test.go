package builder_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

func TestAnEventThatIsGivenUpDoesNotHideItsObject(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	var broken atomic.Bool
	broken.Store(true)
	shaky := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if broken.Load() {
			panic("the look-up failed")
		}
		return []reconcile.Request{{NamespacedName: s.key(obj.GetName())}}
	})
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).
		Watches(&testapi.Widget{}, shaky, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Complete(s))
	s.put("w", "red", "1")
	s.await("panicked")
	s.must(s.other.Status().Patch(t.Context(), s.rawWidget("w"), mergePatch(`{"status":{"phase":"Up"}}`)))
	s.await("giving up")
	broken.Store(false)
	s.await("ran w")
}

func TestARelistReportsAnObjectThatReadsDifferently(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	crd := testapi.CRDInGroup(s.namespace + ".vane.dev")
	testenv.InstallCRD(t, crd.DeepCopy())
	widget := func(name string, spec map[string]any) *unstructured.Unstructured {
		w := s.rawWidget(name)
		w.SetAPIVersion(crd.Spec.Group + "/v1")
		w.Object["spec"] = spec
		return w
	}
	defaulted := widget("defaulted", map[string]any{"size": "1"})
	s.must(errors.Join(s.other.Create(t.Context(), defaulted), s.other.Create(t.Context(), widget("alike", map[string]any{"color": "red"}))))
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).For(widget("", nil)).Complete(s))
	s.await("ran defaulted")
	s.await("ran alike")

	s.tap.Hold()
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
	color := spec["color"]
	color.Default = &apiextensionsv1.JSON{Raw: []byte(`"green"`)}
	spec["color"] = color
	testenv.InstallCRD(t, crd)
	testenv.Eventually(t, "the default", func() bool {
		s.must(s.other.Get(t.Context(), s.key("defaulted"), defaulted))
		return defaulted.Object["spec"].(map[string]any)["color"] == "green"
	})
	relist(s.tap)
	testenv.Eventually(t, "a run for the default", func() bool { return len(s.lines("ran defaulted")) == 2 })
	s.must(s.other.Create(t.Context(), widget("bell", map[string]any{})))
	if s.await("ran bell"); len(s.lines("ran alike")) != 1 {
		t.Error("an unchanged object was reconciled again")
	}
}

func TestARelistWakesTheKeysThatReadAnOwnWriteWhichItSkips(t *testing.T) {
	t.Parallel()
	label := func(value string) client.Patch { return mergePatch(`{"metadata":{"labels":{"tier":%q}}}`, value) }
	for name, c := range map[string]struct {
		existed bool
		undo    func(*tapped, *corev1.ConfigMap) error
	}{
		"changed by someone else": {true, func(s *tapped, a *corev1.ConfigMap) error { return s.other.Patch(s.t.Context(), a, label("db")) }},
		"changed by us":           {true, func(s *tapped, a *corev1.ConfigMap) error { return s.GetClient().Patch(s.t.Context(), a, label("db")) }},
		"deleted by someone else": {true, func(s *tapped, a *corev1.ConfigMap) error { return s.other.Delete(s.t.Context(), a) }},
		"created and changed":     {false, func(s *tapped, a *corev1.ConfigMap) error { return s.other.Patch(s.t.Context(), a, label("db")) }},
		"created and deleted":     {false, func(s *tapped, a *corev1.ConfigMap) error { return s.GetClient().Delete(s.t.Context(), a) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTapped(t, cache.Options{})
			a := &corev1.ConfigMap{ObjectMeta: s.meta("a")}
			if c.existed {
				s.must(s.other.Create(t.Context(), a))
			}
			s.must(s.GetClient().List(t.Context(), &corev1.ConfigMapList{}))
			s.tap.Hold()
			if !c.existed {
				s.must(s.GetClient().Create(t.Context(), a))
			}
			s.must(s.GetClient().Patch(t.Context(), a, label("web")))

			s.must(builder.ControllerManagedBy(s).Named(s.namespace).For(&corev1.Secret{}).TrackReads().
				Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (_ reconcile.Result, err error) {
					one, list := corev1.ConfigMap{}, corev1.ConfigMapList{}
					if req.Name == "get" {
						err = client.IgnoreNotFound(s.GetClient().Get(ctx, s.key("a"), &one))
					} else {
						err = s.GetClient().List(ctx, &list, client.MatchingLabels{"tier": "web"})
					}
					s.note(fmt.Sprint(req.Name, " finds it: ", one.Labels["tier"] == "web" || len(list.Items) > 0))
					return reconcile.Result{}, err
				})))
			for _, read := range []string{"get", "list"} {
				s.create(&corev1.Secret{}, read, "", false)
				s.await(read + " finds it: true")
			}
			s.must(c.undo(s, a))
			relist(s.tap)
			s.await("get finds it: false")
			s.await("list finds it: false")
		})
	}
}

// churn makes the watch of Widgets bring the creates and deletes of n objects, before
// it goes on with the server's events.
func (s *tapped) churn(n int) {
	var once sync.Once
	s.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		if err != nil || !faultproxy.IsWatch(req) || !strings.HasSuffix(req.URL.Path, "/widgets") {
			return resp, err
		}
		once.Do(func() {
			var events bytes.Buffer
			for i := range 2 * n {
				fmt.Fprintf(&events, `{"type":%q,"object":{"metadata":{"namespace":%q,"name":"churn%d","resourceVersion":%q}}}`+"\n",
					[]string{"ADDED", "DELETED"}[i%2], s.namespace, i/2, req.URL.Query().Get("resourceVersion"))
			}
			resp.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(&events, resp.Body), resp.Body}
		})
		return resp, nil
	})
	s.tap.Cut()
}

// stickOn blocks for the object named "sticky".
func (s *tapped) stickOn(obj client.Object, until <-chan struct{}) {
	if obj.GetName() == "sticky" {
		s.note("it sticks")
		select {
		case <-until:
		case <-s.t.Context().Done():
		}
	}
}

func TestAStuckHandlersBacklogIsBoundedAndLosesNoWakeUp(t *testing.T) {
	t.Parallel()
	const churned = 20_000
	s := newTapped(t, cache.Options{})
	unstick := make(chan struct{})
	var heard atomic.Int32
	sticky := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			heard.Add(1)
			s.stickOn(e.Object, unstick)
			return true
		},
	}
	s.create(&corev1.ConfigMap{}, "parent", "", false)
	s.put("known", "red", "1", ownedBy("of-known"))
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).For(&corev1.ConfigMap{}).Owns(&testapi.Widget{}, builder.WithPredicates(sticky)).Complete(s))
	owners := []string{"parent", "of-known"}
	for _, owner := range owners {
		s.await("ran " + owner)
	}
	s.put("sticky", "red", "1")
	s.await("it sticks")

	s.churn(churned)
	s.put("brief", "red", "1", ownedBy("parent"))
	s.must(errors.Join(s.other.Delete(t.Context(), s.rawWidget("brief")), s.other.Delete(t.Context(), s.rawWidget("known"))))
	s.put("last", "red", "1", ownedBy("of-last"))
	testenv.Eventually(t, "the cache to have it all", func() bool { return s.GetClient().Get(t.Context(), s.key("last"), &testapi.Widget{}) == nil })

	close(unstick)
	if s.await("ran of-last"); heard.Load() > churned/2 {
		t.Errorf("%d creates were kept for the handler", heard.Load())
	}
	for _, owner := range owners {
		testenv.Eventually(t, "a second run of "+owner, func() bool { return len(s.lines("ran "+owner)) > 1 })
	}
}

func TestPredicatesMissNoChangeThatAMergeUndoes(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	unstick := make(chan struct{})
	recolored := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			s.stickOn(e.Object, unstick)
			return isRed(e.Object)
		},
		UpdateFunc: func(e event.UpdateEvent) bool {
			if !isRed(e.ObjectNew) {
				s.note("not merged")
			}
			return isRed(e.ObjectOld) != isRed(e.ObjectNew)
		},
		DeleteFunc: func(event.DeleteEvent) bool { return false },
	}
	s.put("w", "red", "1")
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).For(&testapi.Widget{}, builder.WithPredicates(recolored)).Complete(s))
	s.await("ran w")
	s.put("sticky", "blue", "1")
	s.await("it sticks")
	s.churn(2100)
	s.put("w", "blue", "1")
	s.put("w", "red", "1")
	s.put("last", "red", "1")
	testenv.Eventually(t, "the cache to have it all", func() bool { return s.GetClient().Get(t.Context(), s.key("last"), &testapi.Widget{}) == nil })
	close(unstick)
	s.await("ran last")
	if s.noted("not merged") {
		t.Error("the predicate saw the version that a merge should have dropped")
	}
	if runs := len(s.lines("ran w")); runs != 2 {
		t.Errorf("%d runs, want one for the create and one for the merged update", runs)
	}
}

func TestAnUpdateIsNotMergedIntoItsCreate(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	unstick := make(chan struct{})
	turnedRed := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			s.stickOn(e.Object, unstick)
			return false
		},
		UpdateFunc: func(e event.UpdateEvent) bool { return !isRed(e.ObjectOld) && isRed(e.ObjectNew) },
		DeleteFunc: func(event.DeleteEvent) bool { return false },
	}
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).For(&testapi.Widget{}, builder.WithPredicates(turnedRed)).Complete(s))
	s.await("Starting workers")
	s.put("sticky", "blue", "1")
	s.await("it sticks")
	s.churn(2100)
	s.put("w", "blue", "1")
	s.put("w", "red", "1")
	s.put("last", "blue", "1")
	testenv.Eventually(t, "the cache to have it all", func() bool { return s.GetClient().Get(t.Context(), s.key("last"), &testapi.Widget{}) == nil })
	close(unstick)
	s.await("ran w")
}
