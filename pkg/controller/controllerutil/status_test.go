package controllerutil_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/interceptor"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

func setPhase(ctx context.Context, converge converger, c client.Client, w *testapi.Widget, phase string) (controllerutil.OperationResult, error) {
	return converge(ctx, c, w, func() error { w.Status.Phase = phase; return nil })
}

func TestTheFirstStatusIsStoredAsFarAsTheAccountMay(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		for verb, want := range map[string]string{"update": "New", "patch": "New", "get": ""} {
			admin, ns := setUp(t)
			c := connect(t, account(t, admin, ns, allow("widgets", "*"), allow("widgets/status", verb)))
			w := widget(ns, "w")
			result, err := setPhase(t.Context(), converge, c, w, "New")
			must(t, err)
			equal(t, result, controllerutil.OperationResultCreated)
			equal(t, w.Status.Phase, want)
			equal(t, stored(t, admin, w), w)

			result, err = setPhase(t.Context(), controllerutil.CreateOrUpdate, c, w, "New")
			must(t, err)
			equal(t, result, controllerutil.OperationResultNone)
		}
	})
}

func TestAZeroStatusAddsNoRequest(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		_, ns := setUp(t)
		config := testenv.Config(t)
		tap := faultproxy.New(config)
		c := connect(t, config)
		for _, obj := range []client.Object{widget(ns, "w"), deployment(ns)} {
			_, err := c.IsObjectNamespaced(obj)
			must(t, err)
			sent := len(tap.Requests())
			_, err = converge(t.Context(), c, obj, nil)
			must(t, err)
			equal(t, methods(tap, sent), []string{http.MethodGet, http.MethodPost})
		}
	})
}

func TestTheFirstStatusOutlastsAQuickWriterAndAFailure(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		admin, ns := setUp(t)
		raced := interceptor.NewClient(admin, interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			must(t, c.Create(ctx, obj))
			theirs := obj.(*testapi.Widget).DeepCopy()
			theirs.Status.Message = "theirs"
			return c.Status().Update(ctx, theirs)
		}})
		w := widget(ns, "raced")
		_, err := setPhase(t.Context(), converge, raced, w, "New")
		must(t, err)
		equal(t, stored(t, admin, w).Status, testapi.WidgetStatus{Phase: "New", Message: "theirs"})

		ctx, cancel := context.WithCancel(t.Context())
		stopped := interceptor.NewClient(admin, interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			defer cancel()
			return c.Create(ctx, obj)
		}})
		w = widget(ns, "stopped")
		result, err := setPhase(ctx, converge, stopped, w, "New")
		equal(t, result, controllerutil.OperationResultCreated)
		equal(t, errors.Is(err, context.Canceled), true)
		_, err = setPhase(t.Context(), converge, admin, w, "New")
		must(t, err)
		equal(t, stored(t, admin, w).Status.Phase, "New")
	})
}

func TestCreateOrUpdateLeavesAnExistingStatus(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	w := widget(ns, "w")
	_, err := setPhase(t.Context(), controllerutil.CreateOrUpdate, c, w, "New")
	must(t, err)
	for _, phase := range []string{"", "Other"} {
		result, err := setPhase(t.Context(), controllerutil.CreateOrUpdate, c, w, phase)
		must(t, err)
		equal(t, result, controllerutil.OperationResultNone)
		equal(t, stored(t, c, w).Status.Phase, "New")
	}
}

func TestAStatusThatIsNoSubresourceIsStoredWithItsObject(t *testing.T) {
	t.Parallel()
	_, ns := setUp(t)
	crd := testapi.CRDInGroup(ns + ".vane.dev")
	crd.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{}
	testenv.InstallCRD(t, crd)
	c := connect(t, testenv.Config(t))
	for _, s := range []step{
		{"red", "New", controllerutil.OperationResultCreated},
		{"blue", "Growing", controllerutil.OperationResultUpdatedStatus},
		{"blue", "Ready", controllerutil.OperationResultUpdatedStatusOnly},
		{"blue", "Ready", controllerutil.OperationResultNone},
	} {
		u := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": crd.Spec.Group + "/v1", "kind": "Widget", "metadata": map[string]any{"namespace": ns, "name": "w"},
		}}
		result, err := controllerutil.CreateOrPatch(t.Context(), c, u, func() error {
			// Programs put such values here, although DeepCopy refuses them.
			u.Object["spec"], u.Object["status"] = map[string]string{"color": s.color}, map[string]any{"phase": s.phase, "replicas": 1}
			return nil
		})
		must(t, err)
		equal(t, result, s.want)
		must(t, c.Get(t.Context(), client.ObjectKeyFromObject(u), u))
		equal(t, u.Object["status"], any(map[string]any{"phase": s.phase, "replicas": int64(1)}))
	}
}

func TestCreateOrPatchKeepsWhatItHasNotSeen(t *testing.T) {
	t.Parallel()
	admin, ns := setUp(t)
	ctx, w := hooks.WithRun(t.Context(), &hooks.Run{}), widget(ns, "w")
	must(t, admin.Create(t.Context(), w))
	result, err := controllerutil.CreateOrPatch(ctx, admin, w, func() error {
		theirs := w.DeepCopy()
		theirs.Finalizers = []string{"test.vane.dev/theirs"}
		w.Finalizers, w.Status.Phase = []string{"test.vane.dev/ours"}, "Ready"
		return admin.Update(t.Context(), theirs)
	})
	must(t, err)
	equal(t, result, controllerutil.OperationResultUpdatedStatus)
	equal(t, stored(t, admin, w).Finalizers, []string{"test.vane.dev/theirs", "test.vane.dev/ours"})

	_, err = controllerutil.CreateOrPatch(ctx, admin, w, func() error {
		must(t, admin.Patch(t.Context(), w.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
		must(t, admin.Delete(t.Context(), w))
		w.Status.Phase = "Old"
		return admin.Create(t.Context(), widget(ns, "w"))
	})
	equal(t, apierrors.IsNotFound(err), true)
	equal(t, stored(t, admin, w).Status.Phase, "")
}

func TestTheFirstStatusGoesOverTheServersDefaults(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		c, ns := setUp(t)
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: widget(ns, "a").ObjectMeta}
		_, err := converge(t.Context(), c, claim, func() error {
			claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			claim.Spec.Resources.Requests = corev1.ResourceList{"storage": resource.MustParse("1Gi")}
			claim.Status.AccessModes = claim.Spec.AccessModes
			return nil
		})
		must(t, err)
		equal(t, stored(t, c, claim).Status, corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending, AccessModes: claim.Spec.AccessModes})
	})
}

func TestADryRunMaySetAFirstStatus(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		c, ns := setUp(t)
		for _, ctx := range []context.Context{t.Context(), hooks.WithRun(t.Context(), &hooks.Run{})} {
			w, d := widget(ns, "w"), deployment(ns)
			for _, obj := range []client.Object{w, d} {
				result, err := converge(ctx, client.NewDryRunClient(c), obj, func() error { w.Status.Phase, d.Status.Replicas = "New", 1; return nil })
				must(t, err)
				equal(t, result, controllerutil.OperationResultCreated)
			}
		}
	})
}

func TestACopyOfAnotherObjectGetsOnlyAStatusThatIsSetForIt(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		c, ns := setUp(t)
		original := widget(ns, "original")
		original.Status.Phase = "Done"
		_, err := converge(t.Context(), c, original, nil)
		must(t, err)
		equal(t, stored(t, c, original).Status.Phase, "Done")

		for name, want := range map[string]string{"untouched": "", "set": "New"} {
			copied := original.DeepCopy()
			copied.Name, copied.UID, copied.ResourceVersion = name, "", ""
			_, err = converge(t.Context(), c, copied, func() error { copied.Status.Phase = cmp.Or(want, copied.Status.Phase); return nil })
			must(t, err)
			equal(t, stored(t, c, copied).Status.Phase, want)
		}
	})
}

// Such are the status of a converted Go value, and that of a generated manifest.
func TestAStatusWithoutAValueIsNotWritten(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		_, ns := setUp(t)
		crd := testapi.CRDInGroup(ns + ".vane.dev")
		fields := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties
		status := fields["status"]
		status.Required = []string{"conditions"}
		fields["status"] = status
		testenv.InstallCRD(t, crd)
		c := connect(t, testenv.Config(t))
		for name, status := range map[string]map[string]any{"null": {"conditions": nil}, "empty": {"phase": "", "conditions": []any{}}} {
			u := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": crd.Spec.Group + "/v1", "kind": "Widget", "metadata": map[string]any{"namespace": ns, "name": name},
			}}
			for _, converge := range []converger{converge, controllerutil.CreateOrUpdate} {
				_, err := converge(t.Context(), c, u, func() error { u.Object["status"] = status; return nil })
				must(t, err)
				equal(t, stored(t, c, u).Object["status"], nil)
			}
		}
	})
}
