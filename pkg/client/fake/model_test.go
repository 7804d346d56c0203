package fake_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// history runs seeded random writes, and records each outcome and the state after it.
func history(t *testing.T, c backend, seed uint64) []string {
	ctx, random := t.Context(), rand.New(rand.NewPCG(seed, 0))
	earlier := map[string]*testapi.Widget{}
	var lines []string
	for step := range 120 {
		name := string(rune('a' + random.IntN(2)))
		w := c.widget(name)
		exists := c.Get(ctx, client.ObjectKeyFromObject(w), w) == nil
		if old := earlier[name]; random.IntN(5) == 0 && old != nil {
			w = old.DeepCopy()
		}
		base := w.DeepCopy()
		// Every write changes something, because only the fake counts one that does not.
		w.Spec.Color, w.Status.Phase = fmt.Sprint("color", step), fmt.Sprint("phase", step)
		w.Spec.Settings = map[string]string{fmt.Sprint("key", random.IntN(3)): "set"}

		var err error
		op := random.IntN(7)
		switch {
		case !exists:
			w = c.widget(name)
			w.Finalizers = []string{hold}[:op%2]
			err = c.Create(ctx, w)
		case op == 0:
			err = c.Update(ctx, w)
		case op == 1:
			err = c.Status().Update(ctx, w)
		case op == 2:
			err = c.Patch(ctx, w, client.MergeFrom(base))
		case op == 3:
			err = c.Patch(ctx, w, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
		case op == 4:
			err = c.Status().Patch(ctx, w, client.MergeFrom(base))
		case op == 5:
			err = c.Patch(ctx, w, merge(fmt.Sprintf(`{"metadata":{"finalizers":null},"spec":{"replicas":%d}}`, step+1)))
		case stored(t, c, w).DeletionTimestamp == nil:
			err = c.Delete(ctx, w)
		}

		now := c.widget(name)
		found := c.Get(ctx, client.ObjectKeyFromObject(now), now) == nil
		if earlier[name] = nil; found && exists {
			earlier[name] = base
		}
		lines = append(lines, fmt.Sprintf("op %d on %s: failed %t %q, found %t, terminating %t, %v %v", op, name,
			err != nil, apierrors.ReasonForError(err), found, now.DeletionTimestamp != nil, now.Spec, now.Status))
	}
	return lines
}

func TestRandomWritesEndAsOnTheServer(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	for seed := range uint64(2) {
		histories := map[bool][]string{}
		onBoth(t, func(t *testing.T, c backend) { histories[c.real] = history(t, c, seed) })
		equal(t, histories[false], histories[true])
	}
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	c := on(newBuilder().WithObjects(local.widget("a")))
	const writers = 16
	backoff := retry.DefaultRetry
	backoff.Steps = writers
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			if err := retry.RetryOnConflict(backoff, func() error {
				w := c.widget("a")
				if err := c.Get(t.Context(), client.ObjectKeyFromObject(w), w); err != nil {
					return err
				}
				w.Spec.Replicas++
				return c.Update(t.Context(), w)
			}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, stored(t, c, c.widget("a")).Spec.Replicas, writers)
}

func FuzzPatchIsStoredWholeOrNotAtAll(f *testing.F) {
	patchTypes := []types.PatchType{types.MergePatchType, types.JSONPatchType, types.StrategicMergePatchType, types.ApplyPatchType}
	for i := range patchTypes {
		for _, patch := range []string{
			``, `null`, `[]`, `{"data":{"k":null}}`, `{"metadata":3}`, `[{"op":"remove","path":"/metadata"}]`,
			`{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"b"}}`,
		} {
			f.Add(uint8(i), []byte(patch))
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, patch []byte) {
		cm := local.configMap("a")
		c := on(newBuilder().WithObjects(cm))
		want := maps.Clone(cm.Data)
		if c.Patch(t.Context(), cm, client.RawPatch(patchTypes[int(kind)%len(patchTypes)], patch), alice) == nil {
			want = cm.Data
			equal(t, cm.ResourceVersion, "1000")
		}
		got := stored(t, c, c.configMap("a"))
		equal(t, got.Data, want)
		equal(t, got.ResourceVersion, cm.ResourceVersion)
	})
}
