package client_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/client"
)

var writeVerbs = []string{"create", "update", "patch", "delete"} // and not get

type writeOf func(ctx context.Context, c client.Client, obj client.Object) error

func rawWrite(subresource string, patchType types.PatchType, body string) writeOf {
	return func(ctx context.Context, c client.Client, obj client.Object) error {
		patch, opts := client.RawPatch(patchType, []byte(body)), &client.PatchOptions{FieldManager: "test"}
		if patchType == types.ApplyPatchType {
			kind, _ := c.GroupVersionKindFor(obj)
			patch, opts.Force = client.RawPatch(patchType, fmt.Appendf(nil, "apiVersion: %s\nkind: %s\n%s", kind.GroupVersion(), kind.Kind, body)), new(true)
		}
		if subresource == "" {
			return c.Patch(ctx, obj, patch, opts)
		}
		return c.SubResource(subresource).Patch(ctx, obj, patch, &client.SubResourcePatchOptions{PatchOptions: *opts})
	}
}

// labelled sets a label, and returns the object as it was.
func labelled(obj client.Object) (base client.Object) {
	base = obj.DeepCopyObject().(client.Object)
	obj.SetLabels(map[string]string{"by": "the-operator"})
	return base
}

func TestAnOldCopyLeavesItsSuccessorAlone(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: writeVerbs})
	anyKind := map[string]writeOf{
		"Delete": func(ctx context.Context, c client.Client, obj client.Object) error { return c.Delete(ctx, obj) },
		"Delete at a version": func(ctx context.Context, c client.Client, obj client.Object) error {
			return c.Delete(ctx, obj, client.Preconditions{ResourceVersion: new(obj.GetResourceVersion())})
		},
		"Update": func(ctx context.Context, c client.Client, obj client.Object) error {
			labelled(obj)
			return c.Update(ctx, obj)
		},
		"MergeFrom": func(ctx context.Context, c client.Client, obj client.Object) error {
			return c.Patch(ctx, obj, client.MergeFrom(labelled(obj)))
		},
		"MergeFrom with a lock": func(ctx context.Context, c client.Client, obj client.Object) error {
			return c.Patch(ctx, obj, client.MergeFromWithOptions(labelled(obj), client.MergeFromWithOptimisticLock{}))
		},
		"MergeFrom of a finalizer": func(ctx context.Context, c client.Client, obj client.Object) error {
			base := labelled(obj)
			obj.SetFinalizers([]string{"vane.dev/ours"})
			return c.Patch(ctx, obj, client.MergeFrom(base))
		},
		"Merge": func(ctx context.Context, c client.Client, obj client.Object) error {
			labelled(obj)
			return c.Patch(ctx, obj, client.Merge)
		},
		"metadata only": func(ctx context.Context, c client.Client, obj client.Object) error {
			kind, _ := c.GroupVersionKindFor(obj)
			p := partial(kind, obj.GetNamespace(), obj.GetName())
			p.UID = obj.GetUID()
			return c.Patch(ctx, p, client.MergeFrom(labelled(p)))
		},
		"a raw merge patch": rawWrite("", types.MergePatchType, `{"metadata":{"labels":{"a":"b"}}}`),
		"a JSON patch":      rawWrite("", types.JSONPatchType, `[{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`),

		"a status merge patch": rawWrite("status", types.MergePatchType, `{"status":{"replicas":3}}`),
		"a status JSON patch":  rawWrite("status", types.JSONPatchType, `[{"op":"add","path":"/status","value":{"replicas":3}}]`),
		"a status apply":       rawWrite("status", types.ApplyPatchType, "status:\n  replicas: 3\n"),
		"a status apply with a UID": func(ctx context.Context, c client.Client, obj client.Object) error {
			kind, _ := c.GroupVersionKindFor(obj)
			u := untyped(kind, obj.GetNamespace(), obj.GetName())
			u.SetUID(obj.GetUID())
			u.Object["status"] = map[string]any{"replicas": int64(3)}
			return c.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("test"), client.ForceOwnership)
		},
		"a scale patch": rawWrite("scale", types.MergePatchType, `{"spec":{"replicas":3}}`),
		"a scale update": func(ctx context.Context, c client.Client, obj client.Object) error {
			return c.SubResource("scale").Update(ctx, obj, client.WithSubResourceBody(&autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 3}}))
		},
	}
	vault := func() client.Object { return &Vault{ObjectMeta: named(o.namespace, ""), Spec: VaultSpec{Copies: 1}} }
	deployment := func() client.Object { return o.deployment("") }
	pod := func() client.Object {
		return &corev1.Pod{ObjectMeta: named(o.namespace, ""), Spec: o.deployment("").Spec.Template.Spec}
	}
	o.must(client.IgnoreAlreadyExists(o.other.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(o.namespace, "default")})))

	// check makes the write twice: to the object that was read, which it must change, and to a successor.
	check := func(name string, c client.Client, newObject func() client.Object, write writeOf) {
		t.Run(fmt.Sprintf("%T/%s", newObject(), name), func(t *testing.T) {
			ctx := inReconcile(t.Context())
			create := func(name string) client.Object {
				obj := newObject()
				obj.SetName(name)
				obj.SetGenerateName("old-")
				must(t, c.Create(ctx, obj))
				if pod, ok := obj.(*corev1.Pod); ok {
					// The server would retry the eviction of a pending successor for ten seconds.
					pod.Status.Phase = corev1.PodRunning
					must(t, c.Status().Update(ctx, pod))
				}
				return obj
			}
			unchanged := func(obj client.Object) bool {
				now := newObject()
				return o.other.Get(t.Context(), client.ObjectKeyFromObject(obj), now) == nil && now.GetResourceVersion() == obj.GetResourceVersion()
			}
			own := create("")
			must(t, write(ctx, c, own.DeepCopyObject().(client.Object)))
			if unchanged(own) && name != "a token" {
				t.Error("the write has done nothing to the object that was read")
			}

			old := create("")
			must(t, o.other.Delete(t.Context(), old))
			fails(t, write(ctx, c, old.DeepCopyObject().(client.Object)), apierrors.IsNotFound)
			successor := create(old.GetName())
			fails(t, write(ctx, c, old), apierrors.IsNotFound)
			if !unchanged(successor) {
				t.Error("the successor was changed")
			}
		})
	}
	for name, write := range anyKind {
		check(name, o.Client, vault, write)
		check(name, o.Client, deployment, write)
	}
	check("Status().Update", o.Client, vault, func(ctx context.Context, c client.Client, obj client.Object) error {
		obj.(*Vault).Status.Phase = "done"
		return c.Status().Update(ctx, obj)
	})
	check("Status().Patch", o.other, vault, func(ctx context.Context, c client.Client, obj client.Object) error {
		base := obj.(*Vault).DeepCopy()
		obj.(*Vault).Status.Phase = "done"
		return c.Status().Patch(ctx, obj, client.MergeFrom(base))
	})
	check("StrategicMergeFrom", o.Client, deployment, func(ctx context.Context, c client.Client, obj client.Object) error {
		return c.Patch(ctx, obj, client.StrategicMergeFrom(labelled(obj)))
	})
	check("an Update that may create", o.Client, func() client.Object { return &corev1.LimitRange{ObjectMeta: named(o.namespace, "")} }, anyKind["Update"])
	check("an eviction", o.Client, pod, func(ctx context.Context, c client.Client, obj client.Object) error {
		return c.SubResource("eviction").Create(ctx, obj, &policyv1.Eviction{})
	})
	check("an eviction with the Pod's metadata", o.Client, pod, func(ctx context.Context, c client.Client, obj client.Object) error {
		return c.SubResource("eviction").Create(ctx, obj, &policyv1.Eviction{ObjectMeta: obj.(*corev1.Pod).ObjectMeta})
	})
	check("an unstructured eviction", o.Client, pod, func(ctx context.Context, c client.Client, obj client.Object) error {
		return c.SubResource("eviction").Create(ctx, obj, untyped(policyv1.SchemeGroupVersion.WithKind("Eviction"), "", ""))
	})
	check("a binding", o.Client, pod, func(ctx context.Context, c client.Client, obj client.Object) error {
		return c.SubResource("binding").Create(ctx, obj, &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}})
	})
	check("a Pod's status", o.Client, pod, rawWrite("status", types.StrategicMergePatchType, `{"status":{"message":"hello"}}`))
	check("a token", o.Client, func() client.Object { return &corev1.ServiceAccount{ObjectMeta: named(o.namespace, "")} },
		func(ctx context.Context, c client.Client, obj client.Object) error {
			return c.SubResource("token").Create(ctx, obj, &authenticationv1.TokenRequest{})
		})

	// The server's own controller writes this status too, so only the refusal is checked.
	level := &flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "catch-all", UID: "gone"}}
	for _, patchType := range []types.PatchType{types.MergePatchType, types.StrategicMergePatchType} {
		fails(t, rawWrite("status", patchType, `{"status":{}}`)(inReconcile(t.Context()), o.other, level), apierrors.IsNotFound)
	}
}

func TestWhatIsStillAddressedByName(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: writeVerbs})
	ctx := t.Context()
	create := func(name string) *corev1.ConfigMap {
		cm := &corev1.ConfigMap{ObjectMeta: named(o.namespace, name)}
		o.must(o.Create(ctx, cm))
		return cm
	}
	old := create("a")
	o.must(o.Delete(ctx, old))

	create("a")
	o.must(o.Delete(ctx, &corev1.ConfigMap{ObjectMeta: named(o.namespace, "a")}))

	// A test's own client, outside a reconcile.
	create("a")
	o.must(o.other.Delete(ctx, old))

	// A precondition of the program's own keeps its error.
	create("a")
	fails(t, o.Delete(ctx, old, client.Preconditions{UID: &old.UID}), apierrors.IsConflict)
	fails(t, o.Patch(ctx, old, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"uid":"mine"}}`))), apierrors.IsInvalid)

	// One value that serves for several names, with what the last response has left in it.
	reused := &corev1.ConfigMap{ObjectMeta: named(o.namespace, "")}
	for _, reused.Name = range []string{create("x").Name, create("y").Name} {
		o.must(o.Patch(ctx, reused, client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"b"}}`))))
	}

	// Metadata that was copied from a cached object.
	replica := read(o, "a", &corev1.ConfigMap{})
	replica.Name = create("b").Name
	o.must(o.Patch(ctx, replica.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"b"}}`))))
	o.must(o.Delete(ctx, replica))
	fails(t, o.other.Get(ctx, o.key("b"), replica), apierrors.IsNotFound)
	o.storeSecret()
	sibling := &corev1.Secret{ObjectMeta: read(o, create("s").Name, &corev1.ConfigMap{}).ObjectMeta}
	o.must(o.Delete(ctx, sibling))
}

func TestAStatusPatchOfAStaleCopyCostsOneRequest(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", ``)
	for _, phase := range []string{"first", "second"} {
		v := read(o, "v", &Vault{})
		release := o.tap.Hold()
		o.edit("v", `{"spec":{"owner":"`+phase+`"}}`)
		base := v.DeepCopy()
		v.Status.Phase = phase
		o.costs("PATCH", func() error { return o.Status().Patch(t.Context(), v, client.MergeFrom(base)) })
		o.want("v", "status", `{"phase":"`+phase+`"}`)
		release()
	}
}

// interfere has someone else edit the Vault just before each of the operator's patches.
func (o *operator) interfere(edit func(n int) string) {
	n := 0
	o.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPatch && !req.URL.Query().Has("dryRun") {
			n++
			o.edit("v", edit(n))
		}
		return server.RoundTrip(req)
	})
}

func TestPatchesGetThroughToAnObjectThatNeverRests(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", ``)
	v := read(o, "v", &Vault{})
	o.interfere(func(n int) string { return fmt.Sprintf(`{"status":{"nodes":{"theirs":"%d"}}}`, n) })

	base := v.DeepCopy()
	v.Status.Nodes = map[string]string{"ours": "1"}
	o.must(o.Status().Patch(t.Context(), v, client.MergeFrom(base)))
	o.want("v", "status.nodes", `{"ours":"1","theirs":"2"}`)

	base = v.DeepCopy()
	v.Finalizers = []string{"vane.dev/ours"}
	o.costs("PATCH", func() error { return o.Patch(t.Context(), v, client.MergeFrom(base)) })

	o.must(rawWrite("status", types.ApplyPatchType, "status:\n  phase: applied\n")(t.Context(), o.Client, v))
	o.want("v", "status.phase", `"applied"`)
}

func TestAPatchThatFailsByItselfKeepsItsError(t *testing.T) {
	o := newOperator(t, operatorOptions{verbs: []string{"patch"}})
	o.store("v", `"status":{"phase":"theirs"}`)
	v := read(o, "v", &Vault{})
	ctx := t.Context()
	fails(t, rawWrite("", types.JSONPatchType, `[{"op":"test","path":"/kind","value":"Other"}]`)(ctx, o.Client, v), apierrors.IsInvalid)
	for _, patchType := range []types.PatchType{types.JSONPatchType, types.MergePatchType} {
		fails(t, rawWrite("status", patchType, `not JSON`)(ctx, o.Client, v), apierrors.IsBadRequest)
	}
	fails(t, rawWrite("status", types.MergePatchType, `{"status":"no object"}`)(ctx, o.Client, v), apierrors.IsInvalid)

	u := untyped(o.kind, o.namespace, "v")
	u.SetUID(v.UID)
	o.must(unstructured.SetNestedField(u.Object, "ours", "status", "phase"))
	mentions(t, o.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("test")), ".status.phase")

	o.edit("v", `{"spec":{"owner":"ann"}}`)
	base := v.DeepCopy()
	v.Finalizers = []string{"vane.dev/ours"}
	fails(t, o.Patch(ctx, v, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})), apierrors.IsConflict)
}
