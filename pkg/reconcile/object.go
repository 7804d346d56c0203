package reconcile

import (
	"context"
	"fmt"
	"reflect"

	"github.com/vane/vane/pkg/client"
)

// ObjectReconciler is a reconciler that is handed the object instead of its key.
type ObjectReconciler[object client.Object] interface {
	Reconcile(context.Context, object) (Result, error)
}

// AsReconciler returns a Reconciler that reads each object through c and passes it
// to rec. It skips objects that are gone. The object type must point to a struct.
func AsReconciler[object client.Object](c client.Client, rec ObjectReconciler[object]) Reconciler {
	goType := reflect.TypeFor[object]()
	return Func(func(ctx context.Context, req Request) (Result, error) {
		if goType.Kind() != reflect.Pointer {
			return Result{}, TerminalError(fmt.Errorf("AsReconciler needs a pointer type such as *corev1.Pod, not %s", goType))
		}
		obj := reflect.New(goType.Elem()).Interface().(object)
		if err := c.Get(ctx, req.NamespacedName, obj); err != nil {
			return Result{}, client.IgnoreNotFound(err)
		}
		return rec.Reconcile(ctx, obj)
	})
}
