package client_test

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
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

// slim is a transform of the usual sorts: it drops fields and items, and adds one.
func slim(obj client.Object) {
	annotations := map[string]string{"computed": "here"}
	maps.Copy(annotations, obj.GetAnnotations())
	delete(annotations, "large")
	obj.SetAnnotations(annotations)
	switch obj := obj.(type) {
	case *corev1.Secret:
		obj.Data = nil
	case *appsv1.Deployment:
		pod := &obj.Spec.Template.Spec
		pod.Containers[0].Env, pod.Tolerations = nil, pod.Tolerations[:1]
	case *unstructured.Unstructured:
		unstructured.RemoveNestedField(obj.Object, "spec", "owner")
	case *Vault:
		obj.Spec.Owner = ""
		obj.Spec.Doors = slices.DeleteFunc(obj.Spec.Doors, func(d Door) bool { return d.Name == "a" })
	}
}

func (o *operator) storeSecret() {
	secret := &corev1.Secret{ObjectMeta: named(o.namespace, "s"), Data: map[string][]byte{"a": {1}, "b": {2}}}
	secret.Annotations = map[string]string{"large": "text"}
	o.must(o.other.Create(o.Context(), secret))
}

func (o *operator) wantSecret(keys ...string) {
	o.Helper()
	secret := &corev1.Secret{}
	o.must(o.other.Get(o.Context(), o.key("s"), secret))
	equal(o.T, "the Secret's keys", slices.Sorted(maps.Keys(secret.Data)), keys)
	equal(o.T, "its annotations", secret.Annotations, map[string]string{"large": "text"})
}

func TestUpdateKeepsWhatATransformDropped(t *testing.T) {
	copies := map[string]func(*operator) *corev1.Secret{
		"a Get": func(o *operator) *corev1.Secret { return read(o, "s", &corev1.Secret{}) },
		"a shared object": func(o *operator) *corev1.Secret {
			var list corev1.SecretList
			o.must(o.List(o.Context(), &list, client.UnsafeDisableDeepCopy))
			return list.Items[0].DeepCopy()
		},
		"an event": func(o *operator) *corev1.Secret {
			informer, err := o.GetCache().GetInformer(o.Context(), &corev1.Secret{})
			o.must(err)
			added := make(chan *corev1.Secret, 1)
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { added <- obj.(*corev1.Secret) }})
			o.must(err)
			return (<-added).DeepCopy()
		},
		"a copy without its version": func(o *operator) *corev1.Secret {
			secret := read(o, "s", &corev1.Secret{})
			secret.ResourceVersion = ""
			return secret
		},
		"an informer that has been removed": func(o *operator) *corev1.Secret {
			secret := read(o, "s", &corev1.Secret{})
			o.must(o.GetCache().RemoveInformer(o.Context(), secret))
			return secret
		},
		"a copy that a whole read has followed": func(o *operator) *corev1.Secret {
			secret, whole := read(o, "s", &corev1.Secret{}), &corev1.SecretList{}
			o.must(o.GetAPIReader().List(o.Context(), whole, client.InNamespace(o.namespace)))
			secret.ResourceVersion = whole.Items[0].ResourceVersion
			return secret
		},
	}
	for name, copyOf := range copies {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, operatorOptions{verbs: []string{"update"}, transform: slim})
			o.storeSecret()
			secret := copyOf(o)
			secret.Data = map[string][]byte{"c": {3}}
			o.costs("GET PUT", func() error { return o.Update(t.Context(), secret) })
			o.wantSecret("a", "b", "c")

			// The response is whole, so what the program now removes is meant.
			delete(secret.Data, "a")
			o.costs("PUT", func() error { return o.Update(t.Context(), secret) })
			o.wantSecret("b", "c")
		})
	}
}

func TestAWholeReadCanClearWhatTheCacheDrops(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update"}, transform: slim})
	o.storeSecret()
	read(o, "s", &corev1.Secret{})
	whole := &corev1.Secret{}
	o.must(o.other.Get(t.Context(), o.key("s"), whole))
	whole.Data = nil
	o.costs("PUT", func() error { return o.Update(t.Context(), whole) })
	o.wantSecret()
}

func TestATransformMayDropTheMetadata(t *testing.T) {
	for name, drop := range map[string]func(client.Object){
		"the UID":            func(obj client.Object) { obj.SetUID("") },
		"also the version":   func(obj client.Object) { obj.SetUID(""); obj.SetResourceVersion("") },
		"exactness in bytes": func(obj client.Object) { obj.SetFinalizers([]string{}) },
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, operatorOptions{verbs: []string{"update"}, transform: func(obj client.Object) { slim(obj); drop(obj) }})
			o.storeSecret()
			secret := &corev1.Secret{}
			o.must(o.Get(t.Context(), o.key("s"), secret))
			secret.Labels = map[string]string{"seen": "yes"}
			o.must(o.Update(t.Context(), secret))
			o.wantSecret("a", "b")
		})
	}
}

func TestEveryWriteKeepsWhatATransformDroppedFromACustomResource(t *testing.T) {
	writes := map[string]func(o *operator, base, v *Vault) error{
		"Update":    func(o *operator, _, v *Vault) error { return o.Update(o.Context(), v) },
		"MergeFrom": func(o *operator, base, v *Vault) error { return o.Patch(o.Context(), v, client.MergeFrom(base)) },
		"MergeFrom with a lock": func(o *operator, base, v *Vault) error {
			return o.Patch(o.Context(), v, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
		},
		"Update as unstructured": func(o *operator, _, v *Vault) error {
			content, err := k8sruntime.DefaultUnstructuredConverter.ToUnstructured(v)
			o.must(err)
			return o.Update(o.Context(), &unstructured.Unstructured{Object: content})
		},
	}
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, operatorOptions{verbs: []string{"update", "patch"}, transform: slim})
			o.store("v", newerVault+`,"metadata":{"annotations":{"large":"text"}}`)
			v := read(o, "v", &Vault{})
			base := v.DeepCopy()
			v.Spec.Doors[0].Code, v.Annotations = "", nil
			o.must(write(o, base, v))
			o.want("v", "spec", `{"doors":[{"alarm":1,"name":"a"},{"alarm":2,"name":"b"}],"every":"60m","locked":false,"owner":"ann","retention":"90d"}`)
			o.want("v", "metadata.annotations", `{"large":"text"}`)
		})
	}
	t.Run("read unstructured", func(t *testing.T) {
		o := newOperator(t, operatorOptions{verbs: []string{"update"}, transform: slim})
		o.store("v", `"spec":{"owner":"ann","retention":"90d","copies":1}`)
		u := read(o, "v", untyped(o.kind, "", ""))
		unstructured.RemoveNestedField(u.Object, "spec", "retention")
		o.must(o.Update(t.Context(), u))
		o.want("v", "spec", `{"copies":1,"owner":"ann"}`)
		o.want("v", "metadata.annotations", `null`)
	})
}

func TestPatchesKeepWhatATransformDroppedFromABuiltInKind(t *testing.T) {
	for name, from := range map[string]func(client.Object) client.Patch{
		"MergeFrom":          client.MergeFrom,
		"StrategicMergeFrom": func(base client.Object) client.Patch { return client.StrategicMergeFrom(base) },
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, operatorOptions{verbs: []string{"patch"}, transform: slim})
			d := o.deployment("d")
			want := &d.Spec.Template.Spec
			want.Containers[0].Env = []corev1.EnvVar{{Name: "KEEP", Value: "me"}}
			want.Tolerations = []corev1.Toleration{{Key: "shown", Value: "1"}, {Key: "hidden", Value: "2"}}
			o.must(o.other.Create(t.Context(), d))

			edited := read(o, "d", &appsv1.Deployment{})
			base := edited.DeepCopy()
			for _, pod := range []*corev1.PodSpec{&edited.Spec.Template.Spec, want} {
				pod.Containers[0].Image, pod.Tolerations[0].Value = "web:2", "3"
			}
			o.must(o.Patch(t.Context(), edited, from(base)))
			equal(t, "the Pod", &edited.Spec.Template.Spec, want)
		})
	}
}

func (o *operator) deployment(name string) *appsv1.Deployment {
	d, labels := &appsv1.Deployment{ObjectMeta: named(o.namespace, name)}, map[string]string{"app": "web"}
	d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "web:1"}}
	return d
}

func TestTwoCachesOfOneKindAreToldApart(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update"}, transform: slim})
	o.storeSecret()
	full, err := cache.New(o.config, cache.Options{DefaultNamespaces: map[string]cache.Config{o.namespace: {}}})
	o.must(err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- full.Start(ctx) }()
	defer func() { stop(); o.must(<-stopped) }()
	full.WaitForCacheSync(ctx)

	secret := read(o, "s", &corev1.Secret{})
	o.must(full.Get(ctx, o.key("s"), secret))
	delete(secret.Data, "a")
	o.must(o.Update(ctx, secret))
	o.wantSecret("b")
}

func TestAWholeBaseDoesNotMakeDroppedFieldsLookCleared(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}, transform: slim})
	o.store("v", newerVault+`,"metadata":{"annotations":{"large":"text"}}`)
	var whole VaultList
	o.must(o.GetAPIReader().List(t.Context(), &whole, client.InNamespace(o.namespace)))
	v := read(o, "v", &Vault{})
	v.Spec.Doors[0].Code = "y"
	o.must(o.Patch(t.Context(), v, client.MergeFrom(&whole.Items[0])))
	o.want("v", "spec", strings.Replace(newerSpec, `"x"`, `"y"`, 1))
	o.want("v", "metadata.annotations", `{"large":"text"}`)
}

func TestAWriteKeepsFieldsAfterItsNamespaceHasLeftTheCache(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"update"}})
	o.store("v", newerVault)
	label := func(value string) {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"cached":"`+value+`"}}}`))
		o.must(o.other.Patch(t.Context(), &corev1.Namespace{ObjectMeta: named("", o.namespace)}, patch))
	}
	label(o.namespace)
	selected, err := cache.New(testenv.Config(t), cache.Options{
		Scheme: o.GetScheme(), NamespaceSelector: labels.SelectorFromSet(labels.Set{"cached": o.namespace}),
		DefaultTransform: func(obj any) (any, error) { slim(obj.(client.Object)); return obj, nil },
	})
	o.must(err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- selected.Start(ctx) }()
	defer func() { stop(); o.must(<-stopped) }()
	selected.WaitForCacheSync(ctx)

	v := &Vault{}
	o.must(selected.Get(ctx, o.key("v"), v))
	label("no")
	testenv.Eventually(t, "the namespace to leave", func() bool { return selected.Get(ctx, o.key("v"), &Vault{}) != nil })
	v.Finalizers = []string{"vane.dev/ours"}
	o.must(o.Update(ctx, v))
	o.want("v", "spec", newerSpec)
}
