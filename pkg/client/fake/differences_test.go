package fake_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

// Each of these holds on a real server and not on the fake. Keep them in step
// with docs/reference/fake-client.md.
var onlyTheServer = map[string]func(t *testing.T, c backend) bool{
	"sets UID, generation or creation time": func(t *testing.T, c backend) bool {
		w := create(t, c, c.widget("a"))
		return w.UID != "" || w.Generation != 0 || !w.CreationTimestamp.IsZero()
	},
	"sets defaults": func(t *testing.T, c backend) bool {
		return create(t, c, c.deployment("a")).Spec.Strategy.Type != ""
	},
	"validates": func(t *testing.T, c backend) bool {
		return c.Create(t.Context(), c.widget("Not_A_Name")) != nil
	},
	"needs the namespace to exist": func(t *testing.T, c backend) bool {
		return c.Create(t.Context(), backend{namespace: "absent"}.configMap("a")) != nil
	},
	"moves stringData into data": func(t *testing.T, c backend) bool {
		secret := &corev1.Secret{ObjectMeta: c.meta("a"), StringData: map[string]string{"k": "v"}}
		return len(stored(t, c, create(t, c, secret)).Data) == 1
	},
	"drops the status of a new object": func(t *testing.T, c backend) bool {
		w := c.widget("a")
		w.Status.Phase = "Ready"
		return stored(t, c, create(t, c, w)).Status.Phase == ""
	},
	"drops the deletion timestamp of an apply that creates": func(t *testing.T, c backend) bool {
		must(t, c.Apply(t.Context(), c.data("x", "1").WithDeletionTimestamp(metav1.Now()), alice))
		return stored(t, c, c.configMap("a")).DeletionTimestamp == nil
	},
	"never sees a Go type's empty list of managed fields": func(t *testing.T, c backend) bool {
		w := create(t, c, c.widget("a"))
		w.ManagedFields = []metav1.ManagedFieldsEntry{}
		must(t, c.Update(t.Context(), w))
		return len(stored(t, c, w).ManagedFields) > 0
	},
	"keeps the version when nothing changes": func(t *testing.T, c backend) bool {
		w := create(t, c, c.widget("a"))
		before := w.ResourceVersion
		must(t, c.Update(t.Context(), w))
		return w.ResourceVersion == before
	},
	"waits for dependents in a foreground delete": func(t *testing.T, c backend) bool {
		w := create(t, c, c.widget("a"))
		must(t, c.Delete(t.Context(), w, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		return len(widgetNames(t, c)) == 1
	},
	"refuses new finalizers during deletion": func(t *testing.T, c backend) bool {
		w := c.widget("a")
		w.Finalizers = []string{hold}
		must(t, c.Delete(t.Context(), create(t, c, w)))
		return c.Patch(t.Context(), w, merge(`{"metadata":{"finalizers":["test.vane.dev/late"]}}`)) != nil
	},
	"refuses a strategic patch of a custom resource": func(t *testing.T, c backend) bool {
		return c.Patch(t.Context(), create(t, c, c.widget("a")), client.RawPatch(types.StrategicMergePatchType, []byte(`{}`))) != nil
	},
	"refuses to apply the status of a missing object": func(t *testing.T, c backend) bool {
		config := client.ApplyConfigurationFromUnstructured(c.unstructured(testapi.WidgetKind, "a", nil))
		return c.Status().Apply(t.Context(), config, alice) != nil
	},
	"lists by a selectable field without an index": func(t *testing.T, c backend) bool {
		return c.List(t.Context(), &testapi.WidgetList{}, client.MatchingFields{"spec.color": "red"}) == nil
	},
	"starts a watch with the existing objects": func(t *testing.T, c backend) bool {
		create(t, c, c.widget("a"))
		events, err := c.Watch(t.Context(), &testapi.WidgetList{}, client.InNamespace(c.namespace))
		must(t, err)
		defer events.Stop()
		create(t, c, c.widget("b"))
		return nextEvent(t, events).Object.(*testapi.Widget).Name == "a"
	},
	"fails under a cancelled context": func(t *testing.T, c backend) bool {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		return c.Create(ctx, c.widget("a")) != nil
	},
}

func TestOnlyTheServer(t *testing.T) {
	t.Parallel()
	for name, holds := range onlyTheServer {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, c backend) { equal(t, holds(t, c), c.real) })
		})
	}
}
