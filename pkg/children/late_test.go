package children_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
)

// unseen is someone else's merge patch, which the operator's cache doesn't show.
func (w *world) unseen(obj client.Object, patch string) {
	w.t.Helper()
	w.tap.Hold()
	w.must(w.other.Patch(w.t.Context(), stored(w, obj), client.RawPatch(types.MergePatchType, []byte(patch))))
}

const (
	touch   = `{"metadata":{"labels":{"touched":"yes"}}}`
	release = `{"metadata":{"ownerReferences":null}}`
)

func TestALateCacheCausesNoError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx := t.Context()
	w.must(w.apply(w.configMap("changed"), w.configMap("deleted"), w.configMap("kept")))
	w.must(w.set().CreateOnce(ctx, w.configMap("inherited")))
	for _, name := range []string{"changed", "kept", "inherited"} {
		w.unseen(w.configMap(name), touch)
	}
	w.must(w.other.Delete(ctx, w.configMap("deleted")))
	anotherReplica := client.WithFieldOwner(w.other, "widget")
	w.must(children.For(anotherReplica, w.owner, kinds()...).Apply(ctx, w.configMap("applied"), w.configMap("created")))

	for _, name := range []string{"changed", "deleted", "inherited", "applied"} {
		if err := w.apply(w.configMap(name, "a", "1")); err != nil || stored(w, w.configMap(name)).Data["a"] != "1" {
			t.Errorf("applying %s gave %v", name, err)
		}
	}
	raw := w.fromYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: raw}}`)
	w.must(w.apply(raw))
	w.must(w.mgr.GetCache().IndexField(ctx, raw, "all", func(client.Object) []string { return nil }))
	w.unseen(raw, touch)
	raw.SetLabels(map[string]string{"a": "1"})
	w.must(w.apply(raw))
	for _, name := range []string{"kept", "created"} {
		if err := w.set().CreateOnce(ctx, w.configMap(name, "a", "1")); err != nil || len(stored(w, w.configMap(name)).Data) > 0 {
			t.Errorf("creating %s gave %v", name, err)
		}
	}
}

func TestALateCacheAdoptsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replaced, released := w.configMap("replaced", "a", "1"), w.configMap("released", "a", "1")
	w.must(w.apply(replaced, released))
	w.unseen(released, release)
	w.must(w.other.Delete(t.Context(), replaced))
	w.must(w.other.Create(t.Context(), w.configMap("new", "a", "theirs")))
	w.must(w.other.Create(t.Context(), w.configMap("replaced", "a", "theirs")))
	for _, name := range []string{"new", "replaced", "released"} {
		theirs := stored(w, w.configMap(name))
		if err := w.apply(w.configMap(name, "a", "ours")); !errors.Is(err, children.ErrNotOwned) || stored(w, theirs).ResourceVersion != theirs.ResourceVersion {
			t.Errorf("got %v and %+v", err, stored(w, theirs))
		}
	}
}

func TestPruneFromALateCacheDeletesWhatIsStillAChild(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replaced, released, changed := w.configMap("replaced"), w.configMap("released"), w.configMap("changed")
	w.must(w.apply(replaced, released, changed))
	w.unseen(released, release)
	w.unseen(changed, touch)
	w.must(w.other.Delete(t.Context(), replaced))
	w.must(w.other.Create(t.Context(), replaced))
	w.must(children.For(w.mgr.GetClient(), w.owner, &corev1.ConfigMap{}).Prune(t.Context()))
	if !w.exists(replaced) || !w.exists(released) || w.exists(changed) {
		t.Errorf("it has sent %v", w.requests())
	}
}
