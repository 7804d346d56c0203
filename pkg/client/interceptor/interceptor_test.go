package interceptor_test

import (
	"errors"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/client/interceptor"
)

// calls makes, for each field of Funcs, the call that it intercepts, with one option.
func calls(t *testing.T, c client.WithWatch) map[string]func() error {
	ctx, pod, list, config := t.Context(), &corev1.Pod{}, &corev1.PodList{}, corev1ac.Pod("a", "b")
	owner, patch := client.FieldOwner("test"), client.MergeFrom(pod)
	return map[string]func() error{
		"Get":               func() error { return c.Get(ctx, client.ObjectKey{}, pod, &client.GetOptions{}) },
		"List":              func() error { return c.List(ctx, list, client.Limit(1)) },
		"Create":            func() error { return c.Create(ctx, pod, owner) },
		"Delete":            func() error { return c.Delete(ctx, pod, client.DryRunAll) },
		"DeleteAllOf":       func() error { return c.DeleteAllOf(ctx, pod, client.DryRunAll) },
		"Update":            func() error { return c.Update(ctx, pod, owner) },
		"Patch":             func() error { return c.Patch(ctx, pod, patch, owner) },
		"Apply":             func() error { return c.Apply(ctx, config, owner) },
		"Watch":             func() error { _, err := c.Watch(ctx, list, client.Limit(1)); return err },
		"SubResourceGet":    func() error { return c.SubResource("status").Get(ctx, pod, pod, &client.SubResourceGetOptions{}) },
		"SubResourceCreate": func() error { return c.Status().Create(ctx, pod, pod, owner) },
		"SubResourceUpdate": func() error { return c.Status().Update(ctx, pod, owner) },
		"SubResourcePatch":  func() error { return c.Status().Patch(ctx, pod, patch, owner) },
		"SubResourceApply":  func() error { return c.Status().Apply(ctx, config, owner) },
	}
}

// failing returns Funcs in which the named one checks its arguments and returns err.
func failing(t *testing.T, name string, wrapped client.WithWatch, err error) interceptor.Funcs {
	var funcs interceptor.Funcs
	field := reflect.ValueOf(&funcs).Elem().FieldByName(name)
	field.Set(reflect.MakeFunc(field.Type(), func(args []reflect.Value) []reflect.Value {
		if args[1].Interface() != wrapped {
			t.Error("the function did not get the wrapped client")
		}
		if args[2].Kind() == reflect.String && args[2].String() != "status" {
			t.Errorf("got subresource %q, want status", args[2])
		}
		if n := args[len(args)-1].Len(); n != 1 {
			t.Errorf("got %d options, want 1", n)
		}
		results := []reflect.Value{reflect.Zero(field.Type().Out(0)), reflect.ValueOf(&err).Elem()}
		return results[2-field.Type().NumOut():]
	}))
	return funcs
}

func TestEachCallReachesItsFunctionOrTheWrappedClient(t *testing.T) {
	errHook := errors.New("intercepted")
	for field := range reflect.TypeFor[interceptor.Funcs]().Fields() {
		if field.Name == "SubResource" {
			continue
		}
		t.Run(field.Name, func(t *testing.T) {
			base := fake.NewFakeClient()
			inner := interceptor.NewClient(base, failing(t, field.Name, base, errHook))
			outer := interceptor.NewClient(inner, interceptor.Funcs{})
			if err := calls(t, outer)[field.Name](); !errors.Is(err, errHook) {
				t.Errorf("got %v, want the function's error", err)
			}
		})
	}
}

func TestSubResourceReplacesTheWholeSubresourceClient(t *testing.T) {
	base, errUnused, errReplaced := fake.NewFakeClient(), errors.New("unused"), errors.New("replaced")
	funcs := failing(t, "SubResourceUpdate", base, errUnused)
	funcs.SubResource = func(c client.WithWatch, name string) client.SubResourceClient {
		return interceptor.NewClient(c, failing(t, "SubResourceUpdate", base, errReplaced)).SubResource(name)
	}
	if err := calls(t, interceptor.NewClient(base, funcs))["SubResourceUpdate"](); !errors.Is(err, errReplaced) {
		t.Errorf("got %v, want the replacement's error", err)
	}
}
