package children_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/client/interceptor"
	"github.com/vane/vane/pkg/reconcile"
)

// atRest calls f within a reconcile, with a function that makes one run over four children that are as they should be, and returns their UIDs.
func atRest(t testing.TB, f func(run func() []types.UID)) {
	w, done := newWorld(t), make(chan struct{})
	c, first := w.mgr.GetClient(), true
	w.must(builder.ControllerManagedBy(w.mgr).Named(w.namespace).For(&testapi.Widget{}).Complete(reconcile.AsReconciler(c, onWidget(
		func(ctx context.Context, owner *testapi.Widget) error {
			if owner.UID != w.owner.UID || !first {
				return nil
			}
			first = false
			defer close(done)
			run := func() (uids []types.UID) {
				secret := &corev1.Secret{ObjectMeta: w.meta("db"), StringData: map[string]string{"password": "secret"}}
				objs := []client.Object{secret, w.configMap("db", "a", "1"), w.service(), w.statefulSet()}
				set := children.For(c, owner, &corev1.Secret{}, &corev1.ConfigMap{}, &corev1.Service{}, &appsv1.StatefulSet{}, &appsv1.Deployment{})
				if err := errors.Join(set.Apply(ctx, objs...), set.Prune(ctx)); err != nil {
					t.Error(err)
				}
				for _, obj := range objs {
					uids = append(uids, obj.GetUID())
				}
				return uids
			}
			run()
			f(run)
			return nil
		}))))
	<-done
}

// It counts the allocations of the whole process, so it runs alone.
func TestARunAtRestAllocatesLittle(t *testing.T) {
	atRest(t, func(run func() []types.UID) {
		compared := testing.AllocsPerRun(200, func() { children.ForgetSettled(run()...) })
		settled := testing.AllocsPerRun(200, func() { run() })
		if compared > 800 || settled > compared-80 {
			t.Errorf("got %v allocations, and %v where the children must be compared", settled, compared)
		}
	})
}

func TestPruneDecodesOnlyWhatIsNotNamed(t *testing.T) {
	t.Parallel()
	w, listed := newWorld(t), 0
	w.must(w.apply(w.configMap("a"), w.configMap("b"), w.configMap("c")))
	set := children.For(interceptor.NewClient(unwatched{Client: w.mgr.GetClient()}, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			defer func() { listed += meta.LenList(list) }()
			return c.List(ctx, list, opts...)
		},
	}), w.owner, &corev1.ConfigMap{})
	w.must(errors.Join(set.Apply(t.Context(), w.configMap("a"), w.configMap("c")), set.Prune(t.Context())))
	if listed != 1 || w.exists(w.configMap("b")) {
		t.Errorf("it has listed %d children, and should have deleted the only one", listed)
	}
}

// The answer to a dry run has the version of the drifted child, and the content of a repaired one.
func TestADryRunSettlesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.must(w.apply(w.configMap("c", "a", "1")))
	w.edit(w.configMap("c"), types.MergePatchType, `{"data":{"a":"x"}}`)
	w.must(children.For(client.NewDryRunClient(w.mgr.GetClient()), w.owner, kinds()...).Apply(t.Context(), w.configMap("c", "a", "1")))
	w.must(w.apply(w.configMap("c", "a", "1")))
	if got := stored(w, w.configMap("c")).Data["a"]; got != "1" {
		t.Errorf("the value has stayed %q", got)
	}
}

func TestFakeClientsMayGiveOneVersionTwoContents(t *testing.T) {
	t.Parallel()
	w := &world{t: t, namespace: "shop"}
	w.owner = &testapi.Widget{ObjectMeta: w.meta("db")}
	applyTo := func(stored ...client.Object) *corev1.Secret {
		secret := &corev1.Secret{ObjectMeta: w.meta("db"), StringData: map[string]string{"a": "1"}}
		c := fake.NewClientBuilder().WithScheme(testapi.Scheme()).WithReturnManagedFields().WithObjects(stored...).Build()
		w.must(children.For(c, w.owner, secret).Apply(t.Context(), secret))
		return secret
	}
	made := applyTo()
	made.UID = "the same"
	if again := applyTo(made.DeepCopy()); again.ResourceVersion != made.ResourceVersion {
		t.Fatal("it has written a child that was as it should be")
	}
	made.Data["a"] = []byte("x")
	if got := applyTo(made).Data["a"]; string(got) != "1" {
		t.Errorf("the value has stayed %q", got)
	}
}

func BenchmarkARunAtRest(b *testing.B) {
	for _, restarted := range []bool{false, true} {
		b.Run(fmt.Sprint("restarted=", restarted), func(b *testing.B) {
			b.ReportAllocs()
			atRest(b, func(run func() []types.UID) {
				for b.Loop() {
					if uids := run(); restarted {
						children.ForgetSettled(uids...)
					}
				}
			})
		})
	}
}
