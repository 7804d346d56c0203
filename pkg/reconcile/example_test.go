package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/reconcile"
)

// timer runs each ConfigMap again at the interval that it names.
type timer struct{}

func (timer) Reconcile(_ context.Context, cm *corev1.ConfigMap) (reconcile.Result, error) {
	interval, err := time.ParseDuration(cm.Data["interval"])
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err) // only an edit can mend it
	}
	return reconcile.Result{RequeueAfter: interval}, nil
}

func ExampleAsReconciler() {
	c := fake.NewClientBuilder().WithObjects(
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "hourly"}, Data: map[string]string{"interval": "1h"}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "broken"}, Data: map[string]string{"interval": "often"}},
	).Build()
	r := reconcile.AsReconciler(c, timer{})

	for _, name := range []string{"hourly", "broken", "gone"} {
		result, err := r.Reconcile(context.Background(), reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
		fmt.Printf("%s: again after %s, terminal %t\n", name, result.RequeueAfter, errors.Is(err, reconcile.TerminalError(nil)))
	}

	// Output:
	// hourly: again after 1h0m0s, terminal false
	// broken: again after 0s, terminal true
	// gone: again after 0s, terminal false
}
