package client_test

import (
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestAnIncompleteKeyIsRefusedAndIsNoNotFound(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	ctx, empty := t.Context(), client.RawPatch(types.MergePatchType, []byte("{}"))
	createWidget(t, c, ns, "a")
	for cause, key := range map[string]client.ObjectKey{"empty namespace": {Name: "a"}, "name": {Namespace: ns}} {
		obj := untyped(testapi.WidgetKind, key.Namespace, key.Name)
		config, owner := client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test")
		for verb, err := range map[string]error{
			"get":           c.Get(ctx, key, obj),
			"update":        c.Update(ctx, obj),
			"patch":         c.Patch(ctx, obj, empty),
			"apply":         c.Apply(ctx, config, owner),
			"delete":        c.Delete(ctx, obj),
			"get status":    c.SubResource("status").Get(ctx, obj, obj),
			"update status": c.Status().Update(ctx, obj),
			"patch status":  c.Status().Patch(ctx, obj, empty),
			"apply status":  c.Status().Apply(ctx, config, owner),
		} {
			if mentions(t, err, cause); apierrors.IsNotFound(err) {
				t.Errorf("%s of %q gave NotFound", verb, key)
			}
		}
	}
}

func TestOnlyAControllerIsRefusedANamespaceForAClusterScopedKind(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	crd := testapi.CRDInGroup(ns + ".vane.dev")
	crd.Spec.Scope = apiextensionsv1.ClusterScoped
	testenv.InstallCRD(t, crd)
	w := untyped(schema.GroupVersionKind{Group: crd.Spec.Group, Version: "v1", Kind: "Widget"}, "", "w")
	must(t, c.Create(t.Context(), w))

	fails(t, c.DeleteAllOf(hooks.WithRun(t.Context(), &hooks.Run{}), w, client.InNamespace(ns)), apierrors.IsBadRequest)
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(w), w))
	must(t, c.DeleteAllOf(t.Context(), w, client.InNamespace(ns)))
	fails(t, c.Get(t.Context(), client.ObjectKeyFromObject(w), w), apierrors.IsNotFound)
}
