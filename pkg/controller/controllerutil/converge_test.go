package controllerutil_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var must = testenv.Must

var installWidgets sync.Once

func setUp(t *testing.T) (client.WithWatch, string) {
	t.Helper()
	installWidgets.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	return connect(t, testenv.Config(t)), testenv.Namespace(t)
}

func connect(t *testing.T, config *rest.Config) client.WithWatch {
	t.Helper()
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	must(t, err)
	return c
}

func stored[T client.Object](t *testing.T, c client.Client, obj T) T {
	t.Helper()
	fresh := obj.DeepCopyObject().(T)
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(obj), fresh))
	return fresh
}

// whole returns a Widget with the fields that its Go type lacks.
func whole(t *testing.T, c client.Client, w *testapi.Widget) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(testapi.WidgetKind)
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(w), u))
	return u
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// methods returns those of the requests after the first few.
func methods(tap *faultproxy.Tap, after int) (all []string) {
	for _, r := range tap.Requests()[after:] {
		all = append(all, r.Method)
	}
	return all
}

// withBoth runs test for each helper, with the verb that it needs.
func withBoth(t *testing.T, test func(t *testing.T, converge converger, verb string)) {
	t.Parallel()
	t.Run("update", func(t *testing.T) { test(t, controllerutil.CreateOrUpdate, "update") })
	t.Run("patch", func(t *testing.T) { test(t, controllerutil.CreateOrPatch, "patch") })
}

type converger func(context.Context, client.Client, client.Object, controllerutil.MutateFn) (controllerutil.OperationResult, error)

// step asks for a color and a phase, which must then be stored and be in the caller's object.
type step struct {
	color, phase string
	want         controllerutil.OperationResult
}

func follow(t *testing.T, converge converger, steps []step) {
	c, ns := setUp(t)
	for _, s := range steps {
		w := widget(ns, "w")
		got, err := converge(t.Context(), c, w, func() error {
			w.Spec.Color, w.Status.Phase = s.color, s.phase
			return nil
		})
		must(t, err)
		stored := &testapi.Widget{}
		must(t, c.Get(t.Context(), client.ObjectKeyFromObject(w), stored))
		if have := (step{stored.Spec.Color, stored.Status.Phase, got}); have != s {
			t.Errorf("got %v, want %v", have, s)
		}
		if diff := cmp.Diff(stored, w); diff != "" {
			t.Errorf("%v: the caller's object isn't the stored one:\n%s", s, diff)
		}
	}
}

func TestCreateOrUpdateWritesOnlyChanges(t *testing.T) {
	follow(t, controllerutil.CreateOrUpdate, []step{
		{"red", "", controllerutil.OperationResultCreated},
		{"red", "", controllerutil.OperationResultNone},
		{"blue", "", controllerutil.OperationResultUpdated},
	})
}

func TestCreateOrPatchStoresSpecAndStatusTogether(t *testing.T) {
	follow(t, controllerutil.CreateOrPatch, []step{
		{"red", "", controllerutil.OperationResultCreated},
		{"red", "", controllerutil.OperationResultNone},
		{"blue", "", controllerutil.OperationResultUpdated},
		{"blue", "Ready", controllerutil.OperationResultUpdatedStatusOnly},
		{"green", "Growing", controllerutil.OperationResultUpdatedStatus},
		{"", "", controllerutil.OperationResultUpdatedStatus},
	})
}

func TestCreateOrPatchKeepsAConcurrentStatusChange(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	w := widget(ns, "w")
	must(t, c.Create(t.Context(), w))
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(testapi.WidgetKind)
	u.SetNamespace(ns)
	u.SetName("w")
	_, err := controllerutil.CreateOrPatch(t.Context(), c, u, func() error {
		u.Object["spec"], u.Object["status"] = map[string]any{"color": "red"}, map[string]any{"phase": "ours"}
		w.Status.Message = "theirs"
		return c.Status().Update(t.Context(), w)
	})
	must(t, err)
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(w), w))
	if w.Spec.Color != "red" || w.Status.Phase != "ours" || w.Status.Message != "theirs" {
		t.Errorf("got %+v and %+v", w.Spec, w.Status)
	}
}

func TestAFailingOrRenamingMutationWritesNothing(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	for _, converge := range []converger{controllerutil.CreateOrUpdate, controllerutil.CreateOrPatch} {
		w := widget(ns, "w")
		for want, mutate := range map[string]controllerutil.MutateFn{
			"refused":                            func() error { return errors.New("refused") },
			"MutateFn cannot mutate object name": func() error { w.Name = "renamed"; return nil },
		} {
			if got, err := converge(t.Context(), c, w, mutate); err == nil || !strings.HasPrefix(err.Error(), want) || got != controllerutil.OperationResultNone {
				t.Errorf("got %s, %v; want the error %q", got, err, want)
			}
			if err := c.Get(t.Context(), client.ObjectKeyFromObject(w), w); !apierrors.IsNotFound(err) {
				t.Errorf("got %v, want no object", err)
			}
		}
	}
}
