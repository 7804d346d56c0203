package client_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// A finalizer that deletes a child with IgnoreNotFound must end, though the child's CRD went first.
func TestTheObjectsOfADeletedCRDAreNotFound(t *testing.T) {
	t.Parallel()
	admin, ns := setUp(t)
	for _, groupStays := range []bool{true, false} {
		kind := schema.GroupVersionKind{Group: testenv.Namespace(t) + ".vane.dev", Version: "v1", Kind: "Widget"}
		crd := testapi.CRDInGroup(kind.Group)
		testenv.InstallCRD(t, crd)
		if groupStays {
			sibling := testapi.CRDInGroup(kind.Group)
			sibling.Name, sibling.Spec.Names = "siblings."+kind.Group, apiextensionsv1.CustomResourceDefinitionNames{Plural: "siblings", Kind: "Sibling"}
			testenv.InstallCRD(t, sibling)
		}
		plain := connect(t, testenv.Config(t), client.Options{})
		c := client.NewNamespacedClient(plain, ns)
		child := untyped(kind, ns, "child")
		get := func() error { return c.Get(t.Context(), client.ObjectKeyFromObject(child), child) }
		testenv.Eventually(t, "the kind to be served", func() bool { return apierrors.IsNotFound(get()) })
		equal(t, "a missing object is a missing kind", meta.IsNoMatchError(get()), false)

		must(t, admin.Delete(t.Context(), partial(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), "", crd.Name)))
		testenv.Eventually(t, "the kind to go", func() bool { return meta.IsNoMatchError(get()) })
		empty := client.RawPatch(types.MergePatchType, []byte("{}"))
		for verb, err := range map[string]error{
			"get":           get(),
			"delete":        c.Delete(t.Context(), child),
			"delete all of": c.DeleteAllOf(t.Context(), child),
			"patch":         c.Patch(t.Context(), child, empty),
			"patch status":  c.Status().Patch(t.Context(), child, empty),
		} {
			if client.IgnoreNotFound(err) != nil || !meta.IsNoMatchError(err) {
				t.Errorf("%s: want NotFound and no match, got %v", verb, err)
			}
		}

		testenv.Eventually(t, "the mapper to drop the kind", func() bool {
			_, _ = c.RESTMapper().RESTMapping(schema.GroupKind{Group: kind.Group, Kind: "Absent"}) // A miss makes it look again.
			_, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
			return meta.IsNoMatchError(err)
		})
		fails(t, plain.Delete(t.Context(), child), apierrors.IsNotFound)
	}
}

// An owner handler needs the mapper for each event, and drops the event if that fails.
func TestA404LeavesTheMapperWhatItKnows(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	c := connect(t, observed(t, func(*http.Request, *http.Response) error {
		if down.Load() {
			return errors.New("the server is down")
		}
		return nil
	}), client.Options{})
	ns := testenv.Namespace(t)
	createWidget(t, c, ns, "owner")
	configMap := untyped(configMapKind, ns, "a")
	must(t, c.Create(t.Context(), configMap))

	err := c.Status().Update(t.Context(), configMap)
	fails(t, err, apierrors.IsNotFound)
	equal(t, "a missing subresource is a missing kind", meta.IsNoMatchError(err), false)

	down.Store(true)
	_, err = c.RESTMapper().RESTMapping(testapi.WidgetKind.GroupKind(), testapi.WidgetKind.Version)
	must(t, err)
}
