package children_test

import (
	"errors"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

const handOver = `{"metadata":{"annotations":{"vane.dev/child":"adopt"}}}`

func TestAnObjectOfSomeoneElseIsLeftAlone(t *testing.T) {
	t.Parallel()
	rival := func(w *world) *testapi.Widget {
		other := &testapi.Widget{ObjectMeta: w.meta("rival")}
		w.must(w.other.Create(w.t.Context(), other))
		return other
	}
	for name, c := range map[string]struct {
		make      func(*world, *corev1.ConfigMap) error
		says      string
		adoptable bool
	}{
		"no one's": {func(w *world, obj *corev1.ConfigMap) error { return w.other.Create(w.t.Context(), obj) }, "nothing controls it", true},
		"another owner's": {func(w *world, obj *corev1.ConfigMap) error {
			return children.For(w.other, rival(w), obj).Apply(w.t.Context(), obj)
		}, "its controller is Widget rival", false},
		"another owner's, elsewhere": {func(w *world, obj *corev1.ConfigMap) error {
			obj.Namespace = testenv.Namespace(w.t)
			return children.For(w.other, rival(w), obj).Apply(w.t.Context(), obj)
		}, "was made for the owner", true},
		"another field manager's": {func(w *world, obj *corev1.ConfigMap) error {
			return children.For(w.other, w.owner, obj).Apply(w.t.Context(), obj)
		}, `field manager "someone"`, true},
		"one that was released": {func(w *world, obj *corev1.ConfigMap) error {
			err := w.apply(obj)
			w.edit(obj, types.MergePatchType, `{"metadata":{"ownerReferences":null}}`)
			return err
		}, "nothing controls it", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			theirs := w.configMap("c", "a", "theirs")
			w.must(c.make(w, theirs))
			version := stored(w, theirs).ResourceVersion
			ours := w.configMap("c", "a", "ours")
			ours.Namespace = theirs.Namespace
			for _, err := range []error{w.apply(ours), w.set().CreateOnce(t.Context(), ours.DeepCopy())} {
				if wantError(t, err, c.says); !errors.Is(err, children.ErrNotOwned) {
					t.Errorf("%v is no ErrNotOwned", err)
				}
			}
			w.must(w.set().Prune(t.Context()))
			if live := stored(w, theirs); live.ResourceVersion != version {
				t.Errorf("it has become %+v", live)
			}

			w.edit(theirs, types.MergePatchType, handOver)
			if err := w.apply(ours); (err == nil) != c.adoptable {
				t.Fatalf("after a hand-over, got %v", err)
			} else if err == nil {
				w.rests(ours)
				ours.Data = nil
				w.must(w.apply(ours))
				if w.must(w.set().Prune(t.Context())); w.exists(ours) {
					t.Error("the adopted child was not pruned")
				}
			}
		})
	}
}

func TestALateCacheAdoptsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replaced := w.configMap("replaced", "a", "1")
	w.must(w.apply(replaced))
	w.tap.Hold()
	w.must(w.other.Delete(t.Context(), replaced))
	for _, name := range []string{"new", "replaced"} {
		theirs := w.configMap(name, "a", "theirs")
		w.must(w.other.Create(t.Context(), theirs))
		if err := w.apply(w.configMap(name, "a", "ours")); err == nil || stored(w, theirs).ResourceVersion != theirs.ResourceVersion {
			t.Errorf("got %v and %+v", err, stored(w, theirs))
		}
	}
}

func TestChildrenOfCreateOrUpdateAreTakenOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	earlier := client.WithFieldOwner(w.other, "manager")
	config, service, sts := w.configMap("c", "kept", "1", "dropped", "2"), w.service(), w.statefulSet()
	service.Spec.Type, service.Annotations = corev1.ServiceTypeNodePort, map[string]string{"dropped": "1"}
	sts.Finalizers = []string{"example.com/theirs"}
	for _, obj := range []client.Object{config, service, sts} {
		_, err := controllerutil.CreateOrUpdate(t.Context(), earlier, obj, func() error {
			return controllerutil.SetControllerReference(w.owner, obj, earlier.Scheme())
		})
		w.must(err)
	}
	w.edit(config, types.MergePatchType, `{"data":{"theirs":"3"}}`)
	w.edit(service, types.MergePatchType, `{"metadata":{"annotations":{"theirs":"3"}}}`)

	wantService, wantSts := w.service(), w.statefulSet()
	wantService.Spec.Type = corev1.ServiceTypeNodePort
	// The default that the old manager owns would make this invalid.
	wantSts.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	wanted := []client.Object{w.configMap("c", "kept", "1"), wantService, wantSts}
	w.must(w.apply(wanted...))
	if got := stored(w, config); got.UID != config.UID || !maps.Equal(got.Data, map[string]string{"kept": "1", "theirs": "3"}) {
		t.Errorf("got %+v", got)
	}
	got := stored(w, service)
	if got.Annotations["theirs"] == "" || got.Annotations["dropped"] != "" || got.Spec.ClusterIP != service.Spec.ClusterIP || got.Spec.Ports[0].NodePort != service.Spec.Ports[0].NodePort {
		t.Errorf("got %+v from %+v", got, service)
	}
	if got := stored(w, sts); len(got.Finalizers) != 1 || len(got.ManagedFields) != 1 || got.ManagedFields[0].Manager != "widget" {
		t.Errorf("got %+v", got.ObjectMeta)
	}
	w.edit(sts, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
	w.rests(wanted...)
}

func TestOurEarlierWritesAreTakenOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	elsewhere := testenv.Namespace(t)
	for name, first := range map[string]func(*children.Set, client.Object) error{
		"applied": func(s *children.Set, obj client.Object) error { return s.Apply(t.Context(), obj) },
		"created": func(s *children.Set, obj client.Object) error { return s.CreateOnce(t.Context(), obj) },
	} {
		for _, namespace := range []string{w.namespace, elsewhere} {
			before, after := w.configMap(name, "a", "1", "b", "2"), w.configMap(name, "a", "1")
			before.Namespace, after.Namespace = namespace, namespace
			w.must(first(w.set(), before))
			named := client.WithFieldOwner(client.WithFieldOwner(w.mgr.GetClient(), "inner"), "outer")
			w.must(children.For(named, w.owner, after).Apply(t.Context(), after))
			if len(after.Data) != 1 || len(after.ManagedFields) != 1 || after.ManagedFields[0].Manager != "outer" {
				t.Errorf("got %+v", after)
			}
		}
	}
}

func TestNothingIsWrittenWhileTheGarbageCollectorWorks(t *testing.T) {
	t.Parallel()
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan} {
		w := newWorld(t)
		left, gone := w.configMap("left"), w.configMap("gone")
		w.must(w.apply(left))
		w.must(w.other.Delete(t.Context(), w.owner, client.PropagationPolicy(policy)))
		w.owner = stored(w, w.owner)
		w.must(w.set().Apply(t.Context(), left, gone))
		w.must(w.set().Prune(t.Context()))
		if left.UID == "" || w.exists(gone) || w.exists(left) != (policy == metav1.DeletePropagationOrphan) {
			t.Errorf("with %s, it has sent %v and filled %+v", policy, w.requests(), left)
		}
	}
}
