package client_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/client"
)

// join adds one controller's entries to the lists and maps that all share.
func join(obj client.Object, who string) {
	obj.SetFinalizers(append(obj.GetFinalizers(), "vane.dev/"+who))
	obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{APIVersion: "v1", Kind: "Owner", Name: who, UID: types.UID(who)}))
	labels := obj.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[who] = "here"
	obj.SetLabels(labels)
}

func wantJoined(t *testing.T, obj client.Object, who ...string) {
	t.Helper()
	want := &corev1.ConfigMap{}
	for _, name := range who {
		join(want, name)
	}
	equal(t, "the finalizers", obj.GetFinalizers(), want.Finalizers)
	equal(t, "the owners", obj.GetOwnerReferences(), want.OwnerReferences)
	equal(t, "the labels", obj.GetLabels(), want.Labels)
}

func TestMergeFromKeepsOthersEntries(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	strategic := func(base client.Object) client.Patch { return client.StrategicMergeFrom(base) }
	for name, tt := range map[string]struct {
		stored, as client.Object
		from       func(client.Object) client.Patch
	}{
		"typed":        {&Vault{}, &Vault{}, client.MergeFrom},
		"unstructured": {&Vault{}, untyped(o.kind, "", ""), client.MergeFrom},
		"metadata":     {&Vault{}, partial(o.kind, "", ""), client.MergeFrom},
		"built-in":     {&corev1.ConfigMap{}, &corev1.ConfigMap{}, client.MergeFrom},
		"strategic":    {&corev1.ConfigMap{}, &corev1.ConfigMap{}, strategic},
	} {
		t.Run(name, func(t *testing.T) {
			theirs, ours := tt.stored, tt.as
			theirs.SetNamespace(o.namespace)
			theirs.SetName(name)
			must(t, o.other.Create(t.Context(), theirs))
			patch := func(obj client.Object, edit func()) error {
				base := obj.DeepCopyObject().(client.Object)
				edit()
				return o.Patch(t.Context(), obj, tt.from(base))
			}
			leave := func() { ours.SetFinalizers(nil); ours.SetOwnerReferences(nil); ours.SetLabels(nil) }

			read(o, name, ours)
			o.costs("PATCH", func() error { return patch(ours, func() { join(ours, "ours") }) })
			must(t, o.other.Get(t.Context(), o.key(name), theirs))
			join(theirs, "theirs")
			must(t, o.other.Update(t.Context(), theirs))

			// We remove all that we have seen.
			must(t, patch(ours, leave))
			wantJoined(t, ours, "theirs")
			o.costs("PATCH", func() error { return patch(ours, leave) })
			wantJoined(t, ours)

			must(t, o.other.Get(t.Context(), o.key(name), theirs))
			join(theirs, "theirs")
			must(t, o.other.Update(t.Context(), theirs))
			must(t, patch(ours, func() { join(ours, "ours") }))
			if name == "strategic" {
				wantJoined(t, ours, "ours", "theirs")
			} else {
				wantJoined(t, ours, "theirs", "ours")
			}
		})
	}
}

func TestMergeFromDoesNotBringBackWhatOthersRemoved(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"get", "patch"}})
	o.store("v", `"metadata":{"finalizers":["vane.dev/theirs","vane.dev/ours"]},"status":{"nodes":{"ours":"1"}}`)
	v := read(o, "v", &Vault{})
	o.edit("v", `{"status":{"nodes":{"theirs":"2"}}}`)
	base := v.DeepCopy()
	v.Status.Nodes = nil
	o.must(o.Status().Patch(t.Context(), v, client.MergeFrom(base)))
	o.want("v", "status", `{"nodes":{"theirs":"2"}}`)

	o.must(o.other.Delete(t.Context(), v))
	o.edit("v", `{"metadata":{"finalizers":["vane.dev/ours"]}}`)
	base = v.DeepCopy()
	v.Finalizers = v.Finalizers[:1]
	o.costs("PATCH GET PATCH", func() error { return o.Patch(t.Context(), v, client.MergeFrom(base)) })
	fails(t, o.other.Get(t.Context(), o.key("v"), v), apierrors.IsNotFound)
}

func TestManyControllersAddTheirFinalizersAtOnce(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", ``)
	base := read(o, "v", &Vault{})
	var all sync.WaitGroup
	var want []string
	for i := range 12 {
		v := base.DeepCopy()
		v.Finalizers = []string{fmt.Sprintf("vane.dev/%02d", i)}
		want = append(want, v.Finalizers[0])
		all.Go(func() {
			if err := o.Patch(t.Context(), v, client.MergeFrom(base)); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(t, "the finalizers", slices.Sorted(slices.Values(o.live("v").GetFinalizers())), want)
}

func TestAListThatNeverRestsIsAConflict(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"get", "patch"}})
	o.store("v", ``)
	v := read(o, "v", &Vault{})
	o.interfere(func(n int) string { return fmt.Sprintf(`{"metadata":{"finalizers":["vane.dev/%d"]}}`, n) })
	base := v.DeepCopy()
	v.Finalizers = []string{"vane.dev/ours"}
	fails(t, o.Patch(t.Context(), v, client.MergeFrom(base)), apierrors.IsConflict)
	o.want("v", "metadata.finalizers", `["vane.dev/30"]`)
}

func TestAPatchWithMoreStepsThanTheServerTakes(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", ``)
	v := read(o, "v", &Vault{})
	base := v.DeepCopy()
	v.Status.Nodes = map[string]string{}
	for i := range 10_001 {
		v.Status.Nodes[fmt.Sprint(i)] = "up"
	}
	o.costs("PATCH", func() error { return o.Status().Patch(t.Context(), v, client.MergeFrom(base)) })
	equal(t, "the nodes", len(v.Status.Nodes), 10_001)
}

func TestARawPatchStillReplacesAList(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", ``)
	v := read(o, "v", &Vault{})
	o.edit("v", `{"metadata":{"finalizers":["vane.dev/theirs"]}}`)
	o.must(o.Patch(t.Context(), v, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	o.want("v", "metadata.finalizers", `null`)
}

func TestABaseThatIsNotWhatWasReadHidesNoRemoval(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", `"spec":{"doors":[{"alarm":1,"name":"a"}]}`)
	v := read(o, "v", &Vault{})
	reused := client.MergeFrom(v.DeepCopy())
	for i, patch := range []client.Patch{reused, reused, client.MergeFrom(&Vault{})} {
		v.Finalizers = []string{fmt.Sprint("vane.dev/", i)}
		o.costs("PATCH", func() error { return o.Patch(t.Context(), v, patch) })
		o.want("v", "metadata.finalizers", fmt.Sprintf(`["vane.dev/%d"]`, i))
		o.want("v", "spec.doors", `[{"alarm":1,"name":"a"}]`)
	}
}

func TestALockedPatchKeepsTheFinalizersThatATransformDropped(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}, transform: func(obj client.Object) { obj.SetFinalizers(nil) }})
	o.store("v", `"metadata":{"finalizers":["vane.dev/theirs"]}`)
	v := read(o, "v", &Vault{})
	base := v.DeepCopy()
	v.Finalizers = []string{"vane.dev/ours"}
	o.must(o.Patch(t.Context(), v, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})))
	o.want("v", "metadata.finalizers", `["vane.dev/theirs","vane.dev/ours"]`)
}
