package admission_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"testing"

	applier "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"pgregory.net/rapid"

	"github.com/vane/vane/pkg/webhook/admission"
)

// seeded makes a property test repeatable, unless -rapid.seed asks for other cases.
func seeded(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
}

// podEdit is one change, made twice: to the Go value, and by hand to the JSON.
type podEdit struct {
	typed func(*corev1.Pod)
	plain func(pod map[string]any) error
}

func drawPod(t *rapid.T) map[string]any {
	maybe := func(into map[string]any, key string, value any) {
		if rapid.Bool().Draw(t, key) {
			into[key] = value
		}
	}
	containers := make([]any, rapid.IntRange(1, 5).Draw(t, "containers"))
	for i := range containers {
		container := map[string]any{"name": fmt.Sprint("c", i)}
		maybe(container, "future", fmt.Sprint("of c", i))
		maybe(container, "tty", false)
		maybe(container, "resources", map[string]any{"limits": map[string]any{"cpu": fmt.Sprint(i+1, "000m")}})
		containers[i] = container
	}
	spec := map[string]any{"containers": containers}
	maybe(spec, "hostname", "h")
	maybe(spec, "future", []any{int64(1<<62 + 1), nil})
	pod := map[string]any{"apiVersion": "v1", "kind": "Pod", "spec": spec}
	maybe(pod, "metadata", map[string]any{"labels": map[string]any{"app": "a"}})
	return pod
}

// drawEdits never both inserts and removes containers: one that takes another's place
// can't be told from one that was edited.
func drawEdits(t *rapid.T) []podEdit {
	onContainers := func(change func([]any) ([]any, error)) func(map[string]any) error {
		return func(pod map[string]any) (err error) {
			spec := pod["spec"].(map[string]any)
			spec["containers"], err = change(spec["containers"].([]any))
			return err
		}
	}
	grows := rapid.Bool().Draw(t, "grows")
	edits := make([]podEdit, rapid.IntRange(0, 6).Draw(t, "edits"))
	for n := range edits {
		at := rapid.IntRange(0, 9).Draw(t, "at")
		key := rapid.SampledFrom([]string{"app", "a/b", "~1", "0"}).Draw(t, "key")
		number := rapid.Int64().Draw(t, "number")
		name := fmt.Sprint("new", n)
		resize := podEdit{
			func(p *corev1.Pod) {
				if c := p.Spec.Containers; len(c) > 1 {
					p.Spec.Containers = slices.Delete(c, at%len(c), at%len(c)+1)
				}
			},
			onContainers(func(c []any) ([]any, error) {
				if len(c) > 1 {
					c = slices.Delete(c, at%len(c), at%len(c)+1)
				}
				return c, nil
			}),
		}
		if grows {
			resize = podEdit{
				func(p *corev1.Pod) {
					c := p.Spec.Containers
					p.Spec.Containers = slices.Insert(c, at%(len(c)+1), corev1.Container{Name: name})
				},
				onContainers(func(c []any) ([]any, error) {
					return slices.Insert(c, at%(len(c)+1), any(map[string]any{"name": name, "resources": map[string]any{}})), nil
				}),
			}
		}
		edits[n] = []podEdit{resize, {
			func(p *corev1.Pod) { setLabel(p, key, name) },
			func(p map[string]any) error { return unstructured.SetNestedField(p, name, "metadata", "labels", key) },
		}, {
			func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = &number },
			func(p map[string]any) error {
				return unstructured.SetNestedField(p, number, "spec", "activeDeadlineSeconds")
			},
		}, {
			func(p *corev1.Pod) { p.Status.Message = name },
			func(p map[string]any) error { return unstructured.SetNestedField(p, name, "status", "message") },
		}, {
			func(p *corev1.Pod) { p.Spec.Hostname = "" },
			func(p map[string]any) error { unstructured.RemoveNestedField(p, "spec", "hostname"); return nil },
		}, {
			func(p *corev1.Pod) { slices.Reverse(p.Spec.Containers) },
			onContainers(func(c []any) ([]any, error) { slices.Reverse(c); return c, nil }),
		}, {
			func(p *corev1.Pod) {
				p.Spec.Containers[at%len(p.Spec.Containers)].Resources.Requests = corev1.ResourceList{"memory": resource.MustParse("1Gi")}
			},
			onContainers(func(c []any) ([]any, error) {
				return c, unstructured.SetNestedField(c[at%len(c)].(map[string]any), "1Gi", "resources", "requests", "memory")
			}),
		}}[rapid.IntRange(0, 6).Draw(t, "edit")]
	}
	return edits
}

func TestPatchDoesWhatEditingTheJSONByHandWould(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		want, edits := drawPod(t), drawEdits(t)
		original, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		for _, edit := range edits {
			if err := edit.plain(want); err != nil {
				t.Fatal(err)
			}
		}

		hook := admission.WithDefaulter(scheme.Scheme, defaultFunc[*corev1.Pod](func(_ context.Context, pod *corev1.Pod) error {
			for _, edit := range edits {
				edit.typed(pod)
			}
			return nil
		}))
		response := hook.Handle(t.Context(), creating(string(original)))

		var got map[string]any
		if err := kjson.Unmarshal(apply(t, original, response), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("patch %s on %s (-want +got):\n%s", response.Patch, original, diff)
		}
	})
}

func apply(t *rapid.T, original []byte, response admission.Response) []byte {
	if !response.Allowed || (len(response.Patch) > 0) != (response.PatchType != nil) {
		t.Fatalf("the API server would refuse %+v", response)
	}
	if len(response.Patch) == 0 {
		return original
	}
	patch, err := applier.DecodePatch(response.Patch)
	if err != nil {
		t.Fatal(err)
	}
	patched, err := patch.Apply(original)
	if err != nil {
		t.Fatalf("applying %s to %s: %v", response.Patch, original, err)
	}
	return patched
}
