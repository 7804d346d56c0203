package children_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/reconcile"
)

// control runs a controller that applies what want returns for the owner, and prunes. It returns
// the number of the runs that have succeeded.
func (w *world) control(name string, want func() []client.Object, configure ...func(*builder.Builder) *builder.Builder) *atomic.Int32 {
	c, key, runs := w.mgr.GetClient(), client.ObjectKeyFromObject(w.owner), &atomic.Int32{}
	b := builder.ControllerManagedBy(w.mgr).Named(name).For(&testapi.Widget{})
	for _, f := range configure {
		b = f(b)
	}
	w.must(b.Complete(reconcile.AsReconciler(c, onWidget(func(ctx context.Context, owner *testapi.Widget) error {
		if client.ObjectKeyFromObject(owner) != key {
			return nil
		}
		set := children.For(c, owner, kinds()...)
		err := errors.Join(set.Apply(ctx, want()...), set.Prune(ctx))
		if err == nil {
			runs.Add(1)
		}
		return err
	}))))
	testenv.Eventually(w.t, "the first run", func() bool { return runs.Load() > 0 })
	return runs
}

type onWidget func(context.Context, *testapi.Widget) error

func (f onWidget) Reconcile(ctx context.Context, owner *testapi.Widget) (reconcile.Result, error) {
	return reconcile.Result{}, f(ctx, owner)
}

func TestAChildWakesItsOwner(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*builder.Builder) *builder.Builder{
		"alone":           func(b *builder.Builder) *builder.Builder { return b },
		"with TrackReads": (*builder.Builder).TrackReads,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			elsewhere := testenv.Namespace(t)
			want := func() []client.Object {
				meta := func(namespace string) metav1.ObjectMeta {
					return metav1.ObjectMeta{Namespace: namespace, Name: w.namespace, Labels: map[string]string{"a": "1"}}
				}
				return []client.Object{
					&corev1.ConfigMap{ObjectMeta: meta(w.namespace)}, &corev1.Secret{ObjectMeta: meta(elsewhere)}, &rbacv1.ClusterRole{ObjectMeta: meta("")},
					w.fromYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: raw, labels: {a: "1"}}}`),
				}
			}
			w.control("a name that no label can have", want, configure)
			w.restart()
			w.control("a name that no label can have", want, configure)
			if made := w.requests(); len(made) > 0 {
				t.Errorf("after a restart, it has sent %v", made)
			}
			for _, child := range want() {
				for _, patch := range []string{`{"a":"2"}`, `null`} {
					w.must(w.other.Patch(t.Context(), stored(w, child), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, patch))))
					testenv.Eventually(t, "the repair", func() bool { return stored(w, child).GetLabels()["a"] == "1" })
				}
				w.must(w.other.Delete(t.Context(), child))
				testenv.Eventually(t, "the child's return", func() bool { return w.exists(child) })
			}
		})
	}
}

func TestTwoControllersOfOneOwnerKeepApart(t *testing.T) {
	t.Parallel()
	for _, fieldOwner := range []string{"", "shared"} {
		w := newWorld(t)
		w.options.Client.FieldOwner = fieldOwner
		w.restart()
		var dropped atomic.Bool
		w.control("first", func() []client.Object { return []client.Object{w.configMap("first")} })
		w.control("second", func() []client.Object {
			if dropped.Load() {
				return nil
			}
			return []client.Object{w.configMap("second")}
		})
		first, second := stored(w, w.configMap("first")), stored(w, w.configMap("second"))
		if got := second.ManagedFields[0].Manager; got != map[string]string{"": "second", "shared": "shared"}[fieldOwner] {
			t.Errorf("with the FieldOwner %q, the field manager is %q", fieldOwner, got)
		}
		dropped.Store(true)
		w.must(w.other.Patch(t.Context(), w.owner.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"color":"red"}}`))))
		testenv.Eventually(t, "the pruning", func() bool { return !w.exists(second) })
		if stored(w, first).UID != first.UID {
			t.Error("the other controller's child was pruned")
		}
	}
}

func TestAnObjectInTheWayCostsNoRequestAndItsEndWakesTheOwner(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*world, client.Object) error{
		"deleted": func(w *world, theirs client.Object) error { return w.other.Delete(w.t.Context(), theirs) },
		"handed over": func(w *world, theirs client.Object) error {
			return w.other.Patch(w.t.Context(), theirs, client.RawPatch(types.MergePatchType, []byte(handOver)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			theirs := w.configMap("c")
			w.must(w.other.Create(t.Context(), theirs))
			var refusals atomic.Int32
			w.controlByName(func(ctx context.Context, _ *testapi.Widget) error {
				err := w.set().Apply(ctx, w.configMap("c"))
				if errors.Is(err, children.ErrNotOwned) {
					refusals.Add(1)
					return nil // so that no retry stands in for the wake-up
				}
				return err
			})
			testenv.Eventually(t, "a refusal", func() bool { return refusals.Load() > 0 })
			before, seen := len(w.requests()), refusals.Load()
			w.must(w.other.Patch(t.Context(), w.owner.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"color":"red"}}`))))
			testenv.Eventually(t, "another refusal", func() bool { return refusals.Load() > seen })
			if made := w.requests()[before:]; len(made) > 0 {
				t.Errorf("the next run has sent %v", made)
			}
			w.must(end(w, theirs))
			testenv.Eventually(t, "our child", func() bool { return w.exists(theirs) && metav1.IsControlledBy(stored(w, theirs), w.owner) })
		})
	}
}
