package client_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"pgregory.net/rapid"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func ExampleMergeFrom() {
	cm := &corev1.ConfigMap{Data: map[string]string{"color": "red", "size": "S", "shape": "round"}}
	patch := client.MergeFrom(cm.DeepCopy())
	cm.Data["color"] = "blue"
	delete(cm.Data, "size")

	data, err := patch.Data(cm) // what c.Patch(ctx, cm, patch) would send
	fmt.Println(string(data), err)
	// Output: {"data":{"color":"blue","size":null}} <nil>
}

func TestAStrategicPatchKeepsOthersListItemsAndAMergePatchDoesNot(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	d := createDeployment(t, c, ns)
	base := d.DeepCopy()
	add := func(name string, patch client.Patch) int {
		changed := base.DeepCopy()
		pod := &changed.Spec.Template.Spec
		pod.Containers = append(pod.Containers, corev1.Container{Name: name, Image: name})
		must(t, c.Patch(t.Context(), changed, patch))
		return len(pod.Containers)
	}
	equal(t, "containers", add("first", client.StrategicMergeFrom(base)), 2)
	equal(t, "containers", add("second", client.StrategicMergeFrom(base)), 3)
	equal(t, "containers", add("third", client.MergeFrom(base)), 2)

	lock := client.MergeFromWithOptimisticLock{}
	fails(t, c.Patch(t.Context(), d, client.StrategicMergeFrom(base, lock)), apierrors.IsConflict)
	fails(t, c.Patch(t.Context(), d, client.MergeFromWithOptions(base, lock)), apierrors.IsConflict)
	base.ResourceVersion = ""
	mentions(t, c.Patch(t.Context(), d, client.MergeFromWithOptions(base, lock)), "resource version")
}

func TestAPatchKeepsLargeIntegersExact(t *testing.T) {
	base := &testapi.Widget{Status: testapi.WidgetStatus{ObservedGeneration: 1 << 60}}
	changed := &testapi.Widget{Status: testapi.WidgetStatus{ObservedGeneration: 1<<60 + 1}}
	data, err := client.MergeFrom(base).Data(changed)
	must(t, err)
	equal(t, "patch", string(data), `{"status":{"observedGeneration":1152921504606846977}}`)
}

func TestAComputedPatchTurnsItsBaseIntoTheObject(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		must(t, seed.Value.Set("1"))
	}
	word := rapid.SampledFrom([]string{"a", "b", "c", "<&>", "é"})
	container := rapid.Custom(func(t *rapid.T) corev1.Container {
		return corev1.Container{Name: word.Draw(t, "name"), Args: rapid.SliceOfN(word, 0, 2).Draw(t, "args")}
	})
	pods := rapid.Custom(func(t *rapid.T) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7", Labels: rapid.MapOf(word, word).Draw(t, "labels")},
			Spec: corev1.PodSpec{
				Containers:            rapid.SliceOfNDistinct(container, 1, 3, func(c corev1.Container) string { return c.Name }).Draw(t, "containers"),
				ActiveDeadlineSeconds: rapid.Ptr(rapid.Int64(), true).Draw(t, "deadline"),
			},
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		base, want := pods.Draw(t, "base"), pods.Draw(t, "changed")
		var opts []client.MergeFromOption
		if rapid.Bool().Draw(t, "locked") {
			opts = append(opts, client.MergeFromWithOptimisticLock{})
		}
		patch, apply := client.MergeFromWithOptions(base, opts...), jsonpatch.MergePatch
		if rapid.Bool().Draw(t, "strategic") {
			patch = client.StrategicMergeFrom(base, opts...)
			apply = func(doc, patch []byte) ([]byte, error) { return strategicpatch.StrategicMergePatch(doc, patch, base) }
		}
		check := func(data []byte, err error) []byte {
			if err != nil {
				t.Fatal(err)
			}
			return data
		}
		data := check(patch.Data(want))
		got := &corev1.Pod{}
		check(nil, json.Unmarshal(check(apply(check(json.Marshal(base)), data)), got))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("after %s (-want +got):\n%s", data, diff)
		}
	})
}

func TestAPatchEncodesOnlyTheMembersThatHaveChanged(t *testing.T) {
	allocations := func(settings int) float64 {
		base := &testapi.Widget{ObjectMeta: named("shop", "web"), Spec: testapi.WidgetSpec{Settings: map[string]string{}}}
		for i := range settings {
			base.Spec.Settings[fmt.Sprint(i)] = "value"
		}
		base.Annotations = base.Spec.Settings
		changed := base.DeepCopy()
		changed.Status.Phase = "Ready"
		return testing.AllocsPerRun(10, func() {
			if data, err := client.MergeFrom(base).Data(changed); err != nil || string(data) != `{"status":{"phase":"Ready"}}` {
				t.Fatalf("got %s, %v", data, err)
			}
		})
	}
	if few, many := allocations(1), allocations(1000); many > few+100 {
		t.Errorf("%v allocations beside one setting, and %v beside 1,000", few, many)
	}
}
