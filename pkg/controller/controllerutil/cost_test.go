package controllerutil_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

// idle leaves objects as they are, but for a write's version, so that only the helpers' own work is counted.
type idle struct {
	client.Client
	missing, defaults bool
}

func (c idle) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	if c.missing {
		return apierrors.NewNotFound(appsv1.Resource("deployments"), "d")
	}
	return nil
}

func (idle) Create(context.Context, client.Object, ...client.CreateOption) error { return nil }

func (c idle) Update(_ context.Context, obj client.Object, _ ...client.UpdateOption) error {
	if d := obj.(*appsv1.Deployment); c.defaults {
		d.Spec.MinReadySeconds = 0
	} else {
		d.Generation++
		d.ResourceVersion = strconv.Itoa(int(d.Generation))
	}
	return nil
}

// commonCalls returns calls for a Deployment with that many variables.
func commonCalls(t testing.TB, variables int) map[string]func() {
	call := func(converge converger, c idle, step int32, want controllerutil.OperationResult) func() {
		d := deployment("shop")
		for i := range variables {
			container := &d.Spec.Template.Spec.Containers[0]
			container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("V", i), Value: "value"})
		}
		return func() {
			got, err := converge(t.Context(), c, d, func() error { d.Spec.MinReadySeconds += step; return nil })
			if err != nil || got != want {
				t.Fatalf("got %s, %v, want %s", got, err, want)
			}
		}
	}
	return map[string]func(){
		"create":             call(controllerutil.CreateOrUpdate, idle{missing: true}, 1, controllerutil.OperationResultCreated),
		"nothing to update":  call(controllerutil.CreateOrUpdate, idle{}, 0, controllerutil.OperationResultNone),
		"nothing to patch":   call(controllerutil.CreateOrPatch, idle{}, 0, controllerutil.OperationResultNone),
		"update":             call(controllerutil.CreateOrUpdate, idle{}, 1, controllerutil.OperationResultUpdated),
		"a default put back": call(controllerutil.CreateOrUpdate, idle{defaults: true}, 1, controllerutil.OperationResultNone),
	}
}

func TestCommonCallsAllocateNothingForEachItem(t *testing.T) {
	large := commonCalls(t, 1000)
	for name, small := range commonCalls(t, 1) {
		if few, many := testing.AllocsPerRun(10, small), testing.AllocsPerRun(10, large[name]); many > few+100 {
			t.Errorf("%s: %v allocations with one item, and %v with 1,000", name, few, many)
		}
	}
}

func BenchmarkConverge(b *testing.B) {
	for name, call := range commonCalls(b, 10) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}
