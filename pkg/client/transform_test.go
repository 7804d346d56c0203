package client_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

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
