package builder_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
)

type requests = workqueue.TypedRateLimitingInterface[reconcile.Request]

// standIns returns what each way out of the cache gives for an object that can't be read.
func (s *tapped) standIns(stored, watched client.Object) map[string]client.Object {
	var mu sync.Mutex
	got := map[string]client.Object{}
	keep := func(from string, obj any) {
		mu.Lock()
		defer mu.Unlock()
		got[from] = obj.(client.Object)
	}
	await := func(n int) {
		testenv.Eventually(s.t, "the events", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(got) == n
		})
	}
	informer, err := s.GetCache().GetInformer(s.t.Context(), watched)
	s.must(err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { keep("OnAdd", obj) },
		UpdateFunc: func(old, obj any) { keep("OnUpdate's old", old); keep("OnUpdate's new", obj) },
	})
	s.must(err)
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).Watches(watched, handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ requests) { keep("Create", e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ requests) {
			keep("Update's old", e.ObjectOld)
			keep("Update's new", e.ObjectNew)
		},
	}).Complete(s))
	await(2)
	s.must(s.other.Patch(s.t.Context(), stored, mergePatch(`{"metadata":{"labels":{"touched":"yes"}}}`)))
	await(6)
	keep("a lister", informer.(toolscache.SharedIndexInformer).GetStore().List()[0])
	return got
}

// wholeWrites are the ways to send all of an object.
func (s *tapped) wholeWrites() map[string]func(client.Object) error {
	ctx, c := s.t.Context(), s.other
	apply := func(obj client.Object) client.Patch {
		data, err := json.Marshal(obj)
		s.must(err)
		return client.RawPatch(types.ApplyPatchType, data)
	}
	return map[string]func(client.Object) error{
		"Update":        func(obj client.Object) error { return c.Update(ctx, obj) },
		"merge patch":   func(obj client.Object) error { return c.Patch(ctx, obj, client.Merge) },
		"apply":         func(obj client.Object) error { return c.Patch(ctx, obj, apply(obj), client.ForceOwnership) },
		"status Update": func(obj client.Object) error { return c.Status().Update(ctx, obj) },
		"status patch":  func(obj client.Object) error { return c.Status().Patch(ctx, obj, client.Merge) },
		"status apply":  func(obj client.Object) error { return c.Status().Patch(ctx, obj, apply(obj), client.ForceOwnership) },
		"Create": func(obj client.Object) error {
			obj.SetName("copy")
			return c.Create(ctx, obj)
		},
	}
}

func TestNoClientCanWriteAStandInBack(t *testing.T) {
	t.Parallel()
	failing := cache.Options{DefaultTransform: func(any) (any, error) { return nil, errors.New("no") }}
	t.Run("custom", func(t *testing.T) {
		s := newTapped(t, cache.Options{})
		s.put("w", "red", "plenty")
		s.expectRefusals(s.rawWidget("w"), &testapi.Widget{}, s.wholeWrites())
	})
	t.Run("unstructured", func(t *testing.T) {
		s := newTapped(t, failing)
		s.put("w", "red", "1Gi")
		s.expectRefusals(s.rawWidget("w"), s.rawWidget(""), s.wholeWrites())
	})
	t.Run("built-in", func(t *testing.T) {
		s := newTapped(t, failing)
		quota := &corev1.ResourceQuota{ObjectMeta: s.meta("q")}
		s.must(s.other.Create(t.Context(), quota))
		config := testenv.Config(t)
		config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
		quotas, writes := corev1client.NewForConfigOrDie(config).ResourceQuotas(s.namespace), s.wholeWrites()
		writes["client-go's Update"] = func(obj client.Object) error {
			_, err := quotas.Update(t.Context(), obj.(*corev1.ResourceQuota), metav1.UpdateOptions{})
			return err
		}
		writes["client-go's UpdateStatus"] = func(obj client.Object) error {
			_, err := quotas.UpdateStatus(t.Context(), obj.(*corev1.ResourceQuota), metav1.UpdateOptions{})
			return err
		}
		s.expectRefusals(quota, &corev1.ResourceQuota{}, writes)
	})
}

func (s *tapped) expectRefusals(stored, watched client.Object, writes map[string]func(client.Object) error) {
	standIns := s.standIns(stored, watched)
	version := stored.GetResourceVersion()
	for from, standIn := range standIns {
		if standIn.GetUID() != stored.GetUID() || standIn.GetResourceVersion() == "" {
			s.t.Errorf("%s has lost its identity: %v", from, standIn)
		}
		for name, write := range writes {
			for _, sent := range []string{version, ""} {
				obj := standIn.DeepCopyObject().(client.Object)
				obj.SetLabels(map[string]string{"seen": "yes"})
				obj.SetManagedFields(nil)
				if obj.SetResourceVersion(sent); sent == "" {
					obj.SetUID("")
				}
				if err := write(obj); err == nil {
					s.t.Errorf("%s of %s at version %q was accepted", name, from, sent)
				}
			}
		}
	}
	if s.must(s.other.Get(s.t.Context(), client.ObjectKeyFromObject(stored), stored)); stored.GetResourceVersion() != version {
		s.t.Errorf("the object was changed to %v", stored)
	}

}

func TestAPatchFromAStandInMayChangeOnlyMetadata(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	s.put("w", "red", "plenty")
	informer, err := s.GetCache().GetInformer(t.Context(), &testapi.Widget{})
	s.must(err)
	base := informer.(toolscache.SharedIndexInformer).GetStore().List()[0].(*testapi.Widget)
	for want, edit := range map[string]func(*testapi.Widget){
		"the server accepted":     func(w *testapi.Widget) { w.Labels = map[string]string{"seen": "yes"} },
		"may change nothing else": func(w *testapi.Widget) { w.Spec.Color = "green" },
	} {
		w := base.DeepCopy()
		edit(w)
		if err := s.GetClient().Patch(t.Context(), w, client.MergeFrom(base)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	stored := s.rawWidget("w")
	s.must(s.other.Get(t.Context(), s.key("w"), stored))
	if stored.GetLabels()["seen"] != "yes" || stored.Object["spec"].(map[string]any)["color"] != "red" {
		t.Errorf("the server has %v", stored)
	}
}
