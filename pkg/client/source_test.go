package client_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// The Go type lacks retention and alarm, would respell every, drop locked, and add copies.
const (
	newerSpec  = `{"doors":[{"alarm":1,"name":"a"},{"alarm":2,"code":"x","name":"b"}],"every":"60m","locked":false,"owner":"ann","retention":"90d"}`
	newerVault = `"spec":` + newerSpec
)

func inReconcile(ctx context.Context) context.Context { return hooks.WithRun(ctx, &hooks.Run{}) }

func TestUpdateKeepsWhatTheGoTypeLacks(t *testing.T) {
	update := []string{"update"}
	reads := map[string]struct {
		options operatorOptions
		read    func(*operator) *Vault
	}{
		"from the cache": {operatorOptions{verbs: update}, func(o *operator) *Vault { return read(o, "v", &Vault{}) }},
		"from a cached list": {operatorOptions{verbs: update}, func(o *operator) *Vault {
			read(o, "v", &Vault{})
			var list VaultList
			o.must(o.List(o.Context(), &list))
			return &list.Items[0]
		}},
		"through a transform that drops managedFields": {
			operatorOptions{verbs: update, transform: func(obj client.Object) { obj.SetManagedFields(nil) }},
			func(o *operator) *Vault { return read(o, "v", &Vault{}) },
		},
		"uncached": {
			operatorOptions{verbs: []string{"get", "update"}, uncached: []client.Object{&Vault{}}},
			func(o *operator) *Vault { return read(o, "v", &Vault{}) },
		},
		"from the API reader's list": {operatorOptions{verbs: update}, func(o *operator) *Vault {
			var list VaultList
			o.must(o.GetAPIReader().List(o.Context(), &list, client.InNamespace(o.namespace)))
			return &list.Items[0]
		}},
		"from an informer that has been removed": {operatorOptions{verbs: update}, func(o *operator) *Vault {
			v := read(o, "v", &Vault{})
			o.must(o.GetCache().RemoveInformer(o.Context(), v))
			return v
		}},
		"unstructured, and converted": {operatorOptions{verbs: update}, func(o *operator) *Vault {
			v := &Vault{}
			o.must(k8sruntime.DefaultUnstructuredConverter.FromUnstructured(read(o, "v", untyped(o.kind, "", "")).Object, v))
			return v
		}},
	}
	for name, tt := range reads {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, tt.options)
			o.store("v", newerVault)
			v := tt.read(o).DeepCopy()
			runtime.GC() // a copy is enough to keep what was read
			v.Finalizers = []string{"vane.dev/ours"}
			o.costs("PUT", func() error { return o.Update(t.Context(), v) })
			o.want("v", "spec", newerSpec)
			equal(t, "the generation", v.Generation, 1)

			// The next write begins with the response.
			v.Spec.Owner, v.Spec.Every = "", &metav1.Duration{Duration: time.Minute}
			v.Spec.Doors = []Door{{Name: "c"}, {Name: "b"}}
			o.costs("PUT", func() error { return o.Update(t.Context(), v) })
			o.want("v", "spec", `{"doors":[{"name":"c"},{"alarm":2,"name":"b"}],"every":"1m0s","locked":false,"retention":"90d"}`)

			v.Spec = VaultSpec{}
			o.must(o.Update(t.Context(), v))
			o.want("v", "spec", `{"locked":false,"retention":"90d"}`)
		})
	}
}

func TestAnyClientKeepsFieldsInAReconcile(t *testing.T) {
	o := newOperator(t, operatorOptions{})
	o.store("v", newerVault)
	for _, reader := range []client.Reader{o.other, o.Client} {
		ctx, v := inReconcile(t.Context()), read(o, "v", &Vault{})
		o.must(reader.Get(ctx, o.key("v"), v))
		v.Finalizers = append(v.Finalizers, "vane.dev/"+v.ResourceVersion)
		o.must(o.other.Update(ctx, v))
		o.want("v", "spec", newerSpec)
	}
}

func TestUpdateKeepsTheSpellingOfAnObjectWithNoUnknownField(t *testing.T) {
	for _, uncached := range [][]client.Object{nil, {&Vault{}}} {
		o := newOperator(t, operatorOptions{verbs: []string{"get", "update"}, uncached: uncached})
		// A response of this size is kept only if the Go value doesn't reproduce it.
		owner := `"owner":"` + strings.Repeat("x", 3000) + `"`
		for name, spec := range map[string]string{"other": `{"every":"60m",` + owner + `}`, "same": `{"copies":1,` + owner + `}`} {
			o.store(name, `"spec":`+spec+`,"status":{"ready":true}`)
			v := read(o, name, &Vault{})
			v.Labels = map[string]string{"seen": "yes"}
			o.costs("PUT", func() error { return o.Update(t.Context(), v) })
			o.want(name, "spec", spec)
		}
	}
}

func TestAnUnstructuredValueIsWholeUnlessItWasConverted(t *testing.T) {
	for _, uncached := range [][]client.Object{nil, {&Vault{}}} {
		o := newOperator(t, operatorOptions{verbs: []string{"get", "update", "patch"}, uncached: uncached})
		o.store("v", newerVault)
		converted := func(v *Vault) *unstructured.Unstructured {
			content, err := k8sruntime.DefaultUnstructuredConverter.ToUnstructured(v)
			o.must(err)
			u := &unstructured.Unstructured{Object: content}
			u.SetGroupVersionKind(o.kind)
			return u
		}
		u := converted(read(o, "v", &Vault{}))
		u.SetLabels(map[string]string{"seen": "yes"})
		o.must(o.Update(t.Context(), u))
		o.want("v", "spec", newerSpec)

		v := read(o, "v", &Vault{})
		base := converted(v)
		v.Spec.Doors = v.Spec.Doors[:1]
		o.must(o.Patch(t.Context(), converted(v), client.MergeFrom(base)))
		o.want("v", "spec.doors", `[{"alarm":1,"name":"a"}]`)

		for _, u := range []*unstructured.Unstructured{read(o, "v", untyped(o.kind, "", "")), nil} {
			if u == nil {
				o.edit("v", `{"spec":{"retention":"1y"}}`)
				u = o.live("v")
			}
			unstructured.RemoveNestedField(u.Object, "spec", "retention")
			o.must(o.Update(t.Context(), u))
			o.want("v", "spec.retention", `null`)
		}
	}
}

func TestATransformOfTheMetadataCostsOtherWritesNoRequest(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update", "patch"}, transform: func(obj client.Object) { delete(obj.GetAnnotations(), "large") }})
	o.store("v", `"metadata":{"annotations":{"large":"text"}},"spec":{"doors":[],"retention":"90d"}`)
	for _, write := range []struct {
		costs string
		send  func(base, v *Vault) error
	}{
		{"PATCH", func(base, v *Vault) error { return o.Status().Patch(t.Context(), v, client.MergeFrom(base)) }},
		{"PUT", func(_, v *Vault) error { return o.Status().Update(t.Context(), v) }},
		{"PATCH", func(base, v *Vault) error { return o.Patch(t.Context(), v, client.MergeFrom(base)) }},
		{"GET PUT", func(_, v *Vault) error { return o.Update(t.Context(), v) }},
	} {
		v := read(o, "v", &Vault{})
		base := v.DeepCopy()
		v.Spec.Doors, v.Status.Doors = append(v.Spec.Doors, Door{Name: v.ResourceVersion}), append(v.Status.Doors, Door{Name: v.ResourceVersion})
		o.costs(write.costs, func() error { return write.send(base, v) })
		o.want("v", "metadata.annotations", `{"large":"text"}`)
		o.want("v", "spec.retention", `"90d"`)
	}

	v := read(o, "v", &Vault{})
	o.must(o.other.Delete(t.Context(), v))
	v.ResourceVersion = ""
	fails(t, o.Update(t.Context(), v), apierrors.IsNotFound)
}

func TestAValueMadeFromScratchReplacesOnlyWhatItsTypeHas(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update"}, transform: func(obj client.Object) { obj.(*Vault).Spec.Keys = nil }})
	o.store("v", `"spec":{"keys":{"old":"1"},"retention":"90d"}`)
	desired := &Vault{ObjectMeta: named(o.namespace, "v"), Spec: VaultSpec{Keys: map[string]string{"new": "2"}}}
	desired.ResourceVersion = read(o, "v", &Vault{}).ResourceVersion
	o.must(o.Update(t.Context(), desired))
	o.want("v", "spec", `{"keys":{"new":"2"},"retention":"90d"}`)
}

func TestUpdateAtAVersionThatTheCacheHasYetToSee(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update"}})
	o.store("v", newerVault)
	v := read(o, "v", &Vault{})
	defer o.tap.Hold()()
	o.edit("v", `{"spec":{"retention":"1y"}}`)
	fails(t, o.Update(t.Context(), v), apierrors.IsConflict)
	v.ResourceVersion, v.Spec.Owner = o.live("v").GetResourceVersion(), "bob"
	o.must(o.Update(t.Context(), v))
	o.want("v", "spec.retention", `"1y"`)
	o.want("v", "spec.owner", `"bob"`)
}

func TestStatusUpdateKeepsUnknownFieldsAndStatesZeroOnes(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update"}})
	o.store("newer", `"status":{"doors":[{"alarm":1,"name":"a"}],"since":"monday"}`)
	o.store("new", ``)
	v := read(o, "newer", &Vault{})
	v.Status.Doors[0].Code = "7"
	o.costs("PUT", func() error { return o.Status().Update(t.Context(), v) })
	o.want("newer", "status", `{"doors":[{"alarm":1,"code":"7","name":"a"}],"ready":false,"since":"monday"}`)
	o.must(o.Status().Update(t.Context(), read(o, "new", &Vault{})))
	o.want("new", "status", `{"ready":false}`)
}

func TestUpdateWritesAZeroFieldThatTheSchemaHasComeToRequire(t *testing.T) {
	const group = "strict.vane.dev"
	crd := vaultCRD(group, apiextensionsv1.JSONSchemaProps{})
	testenv.InstallCRD(t, crd)
	o := newOperator(t, operatorOptions{verbs: []string{"update"}, group: group})
	o.store("v", `"spec":{"owner":"ann","retention":"90d"},"status":{"ready":true}`)
	require := `[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/required","value":["copies"]}]`
	definition := untyped(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), "", crd.Name)
	o.must(o.other.Patch(t.Context(), definition, client.RawPatch(types.JSONPatchType, []byte(require))))
	testenv.Eventually(t, "the new schema", func() bool {
		probe := untyped(o.kind, o.namespace, "probe")
		probe.Object["spec"] = map[string]any{}
		return apierrors.IsInvalid(o.other.Create(t.Context(), probe, client.DryRunAll))
	})
	v := read(o, "v", &Vault{})
	v.Spec.Owner = "bob"
	o.must(o.Update(t.Context(), v))
	o.want("v", "spec", `{"copies":0,"owner":"bob","retention":"90d"}`)

	v.Labels = map[string]string{"not valid": ""}
	o.costs("PUT", func() error {
		fails(t, o.Update(t.Context(), v), apierrors.IsInvalid)
		return nil
	})
}

func TestMergeFromKeepsUnknownFieldsInWhatItReplaces(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", newerVault+`,"status":{"doors":[{"alarm":"<&>","name":"a"}]}`)
	v := read(o, "v", &Vault{})
	base := v.DeepCopy()
	v.Spec.Doors[1].Code = "y"
	o.costs("PATCH", func() error { return o.Patch(t.Context(), v, client.MergeFrom(base)) })
	o.want("v", "spec.doors", `[{"alarm":1,"name":"a"},{"alarm":2,"code":"y","name":"b"}]`)

	base = v.DeepCopy()
	v.Status.Doors = append(v.Status.Doors, Door{Name: "b"})
	o.costs("PATCH", func() error { return o.Status().Patch(t.Context(), v, client.MergeFrom(base)) })
	o.want("v", "status", `{"doors":[{"alarm":"\u003c\u0026\u003e","name":"a"},{"name":"b"}]}`)

	// Someone changes an unknown field after our read.
	o.edit("v", `{"spec":{"doors":[{"alarm":9,"name":"a"},{"code":"y","name":"b"}]}}`)
	base = v.DeepCopy()
	v.Spec.Doors = v.Spec.Doors[:1]
	o.must(o.Patch(t.Context(), v, client.MergeFrom(base)))
	o.want("v", "spec.doors", `[{"alarm":9,"name":"a"}]`)

	v.Spec.Doors[0].Code = "z"
	o.must(o.Patch(t.Context(), v, client.Merge))
	o.want("v", "spec.doors", `[{"alarm":9,"code":"z","name":"a"}]`)

	base = v.DeepCopy()
	v.Spec = VaultSpec{}
	o.must(o.Patch(t.Context(), v, client.MergeFrom(base)))
	o.want("v", "spec", `{"locked":false,"retention":"90d"}`)
}
