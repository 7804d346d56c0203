package fake_test

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func TestAComputedPatchKeepsOthersMetadata(t *testing.T) {
	t.Parallel()
	mark := func(obj client.Object, name string) {
		obj.SetFinalizers(append(obj.GetFinalizers(), "test.vane.dev/"+name))
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: types.UID(name)}))
	}
	marks := func(obj client.Object) []string {
		all := slices.Clone(obj.GetFinalizers())
		for _, owner := range obj.GetOwnerReferences() {
			all = append(all, owner.Name)
		}
		return slices.Sorted(slices.Values(all))
	}
	onBoth(t, func(t *testing.T, c backend) {
		strategic := func(base client.Object) client.Patch { return client.StrategicMergeFrom(base) }
		for obj, from := range map[client.Object]func(client.Object) client.Patch{
			c.widget("a"): client.MergeFrom, c.newerWidget("b"): client.MergeFrom, c.configMap("a"): client.MergeFrom, c.configMap("b"): strategic,
		} {
			// edit writes our change after theirs, which we haven't seen.
			edit := func(theirs string, ours func()) {
				base := obj.DeepCopyObject().(client.Object)
				other := stored(t, c, obj)
				mark(other, theirs)
				other.SetLabels(map[string]string{"ours": "", theirs: ""})
				must(t, c.Update(t.Context(), other))
				ours()
				must(t, c.Patch(t.Context(), obj, from(base)))
			}
			create(t, c, obj)
			edit("first", func() { mark(obj, "ours") })
			equal(t, marks(obj), []string{"first", "ours", "test.vane.dev/first", "test.vane.dev/ours"})

			edit("second", func() { obj.SetFinalizers(nil); obj.SetOwnerReferences(nil); obj.SetLabels(nil) })
			equal(t, marks(obj), []string{"second", "test.vane.dev/second"})
			equal(t, obj.GetLabels(), map[string]string{"second": ""})
		}
	})
}

func TestAMergedListKeepsItsOptimisticLock(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		base, lock := create(t, c, c.configMap("a")), client.MergeFromWithOptimisticLock{}
		must(t, c.Patch(t.Context(), base.DeepCopy(), merge(`{"data":{"k":"other"}}`)))
		for _, patch := range []client.Patch{client.MergeFromWithOptions(base, lock), client.StrategicMergeFrom(base, lock)} {
			edited := base.DeepCopy()
			edited.Finalizers = []string{hold}
			refused(t, c.Patch(t.Context(), edited, patch), metav1.StatusReasonConflict)
		}
	})
}

func TestOwnersWithoutUIDsAreToldApart(t *testing.T) {
	t.Parallel()
	owners := func(names ...string) (all []metav1.OwnerReference) {
		for _, name := range names {
			all = append(all, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: name})
		}
		return all
	}
	current, base, edited := local.widget("a"), local.widget("a"), local.widget("a")
	current.OwnerReferences, base.OwnerReferences, edited.OwnerReferences = owners("a", "theirs"), owners("a"), owners("a", "ours")
	must(t, newBuilder().WithObjects(current).Build().Patch(t.Context(), edited, client.MergeFrom(base)))
	equal(t, edited.OwnerReferences, owners("a", "theirs", "ours"))
}

func TestAPatchFromAnotherVersionsBaseStatesItsLists(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := create(t, c, c.widget("a"))
		for _, base := range []client.Object{w.DeepCopy(), &testapi.Widget{}} {
			w.Finalizers = []string{hold, "test.vane.dev/done"}
			must(t, c.Update(t.Context(), w))
			w.Finalizers = []string{hold}
			must(t, c.Patch(t.Context(), w, client.MergeFrom(base)))
			equal(t, w.Finalizers, []string{hold})
		}
	})
}
