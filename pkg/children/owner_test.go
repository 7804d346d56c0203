package children_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/observe/redact"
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

func TestAPersonsFieldsAreNotTakenOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	byHand := w.configMap("by-hand", "theirs", "1")
	w.must(controllerutil.SetControllerReference(w.owner, byHand, w.other.Scheme()))
	w.must(w.other.Create(t.Context(), byHand, client.FieldOwner("kubectl-client-side-apply")))

	// Someone applies an export of a child, and so shares its labels and its reference.
	exported := w.configMap("exported")
	w.must(w.apply(exported))
	export := w.export(exported)
	export.Object["data"] = map[string]any{"theirs": "1"}
	w.force(export)
	w.edit(exported, types.MergePatchType, `{"metadata":{"annotations":null}}`)

	for _, name := range []string{"by-hand", "exported"} {
		w.must(w.apply(w.configMap(name, "ours", "2")))
		if got := stored(w, w.configMap(name)).Data; !maps.Equal(got, map[string]string{"theirs": "1", "ours": "2"}) {
			t.Errorf("%s has %v", name, got)
		}
	}
}

func TestAChildElsewhereOutlivesItsAnnotation(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	far := w.configMap("far")
	far.Namespace = testenv.Namespace(t)
	w.must(w.apply(far))
	mirror := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: far.Namespace, Name: "mirror", Labels: stored(w, far).Labels}}
	w.must(w.other.Create(t.Context(), mirror.DeepCopy()))
	w.edit(far, types.MergePatchType, `{"metadata":{"annotations":null}}`)
	w.must(w.apply(far))
	w.rests(far)
	if err := w.apply(mirror); !errors.Is(err, children.ErrNotOwned) {
		t.Errorf("applying a copy of the labels gave %v", err)
	}
	if w.must(w.set().Prune(t.Context())); w.exists(far) || !w.exists(mirror) {
		t.Errorf("it has sent %v", w.requests())
	}
}

func TestTheChildrenOfAnOwnerThatWasRestoredCanBeHandedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx := t.Context()
	applied, once, restored := w.configMap("applied", "a", "1"), w.configMap("once", "password", "new"), w.configMap("restored")
	w.must(w.apply(w.configMap("applied", "a", "1", "dropped", "2")))
	w.must(w.set().CreateOnce(ctx, w.configMap("once", "password", "old")))
	w.must(controllerutil.SetControllerReference(w.owner, restored, w.other.Scheme()))
	w.must(errors.Join(w.other.Create(ctx, restored), w.other.Delete(ctx, w.owner)))
	w.owner, restored = &testapi.Widget{ObjectMeta: w.meta("db")}, w.configMap("restored")
	w.must(w.other.Create(ctx, w.owner))

	err := w.set().CreateOnce(ctx, once.DeepCopy())
	wantError(t, err, "another Widget of that name", "To keep it, hand it over with: kubectl annotate")
	if shown := redact.Error(err); !errors.Is(err, children.ErrNotOwned) || !strings.Contains(shown, "vane.dev/child=adopt") {
		t.Errorf("the inspector would show %s", shown)
	}
	for _, child := range []client.Object{applied, once, restored} {
		w.edit(child, types.MergePatchType, handOver)
	}
	w.must(errors.Join(w.apply(applied, restored), w.set().CreateOnce(ctx, once.DeepCopy())))
	w.rests(applied, restored)
	for child, data := range map[*corev1.ConfigMap]map[string]string{applied: {"a": "1"}, once: {"password": "old"}, restored: nil} {
		if got := stored(w, child); len(got.OwnerReferences) != 1 || !metav1.IsControlledBy(got, w.owner) || !maps.Equal(got.Data, data) {
			t.Errorf("got %+v", got)
		}
	}
}
