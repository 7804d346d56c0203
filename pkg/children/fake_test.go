package children_test

import (
	"context"
	"errors"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/client/interceptor"
)

func TestItWorksWithTheFakeClient(t *testing.T) {
	t.Parallel()
	w, ctx, applies := &world{t: t, namespace: "shop"}, t.Context(), 0
	w.owner = &testapi.Widget{ObjectMeta: w.meta("db")}
	rival := &testapi.Widget{ObjectMeta: w.meta("rival")}
	w.other = fake.NewClientBuilder().WithScheme(testapi.Scheme()).WithObjects(w.owner, rival, w.configMap("theirs")).
		WithInterceptorFuncs(interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
				if patch.Type() == types.ApplyPatchType {
					applies++
				}
				return c.Patch(ctx, obj, patch, opts...)
			},
		}).Build()
	role, password := &rbacv1.ClusterRole{ObjectMeta: w.meta("db")}, &corev1.Secret{ObjectMeta: w.meta("password")}
	run := func(config *corev1.ConfigMap) {
		objs := append(w.awkwardChildren(), config, role.DeepCopy())
		set := children.For(w.other, w.owner, objs...)
		w.must(errors.Join(set.Apply(ctx, objs...), set.CreateOnce(ctx, password.DeepCopy()), set.Prune(ctx)))
	}
	run(w.configMap("c", "a", "1", "b", "2"))
	applies = 0
	if run(w.configMap("c", "a", "1", "b", "2")); applies > 0 {
		t.Errorf("%d applies at rest", applies)
	}

	edited := stored(w, w.configMap("c"))
	edited.Data["a"], edited.Data["theirs"] = "x", "3"
	w.must(w.other.Update(ctx, edited))
	run(w.configMap("c", "a", "1", "b", "2"))
	run(w.configMap("c", "a", "1"))
	if got := stored(w, edited); applies != 2 || !maps.Equal(got.Data, map[string]string{"a": "1", "theirs": "3"}) {
		t.Errorf("%d applies gave %+v", applies, got)
	}

	for owner, name := range map[client.Object]string{w.owner: "theirs", rival: "c"} {
		if err := children.For(w.other, owner, edited).Apply(ctx, w.configMap(name)); !errors.Is(err, children.ErrNotOwned) {
			t.Errorf("applying %s gave %v", name, err)
		}
	}
	role.Namespace = ""
	if w.must(children.For(w.other, rival, kinds()...).Prune(ctx)); !w.exists(edited) || !w.exists(role) {
		t.Error("another owner has pruned the children")
	}
	w.must(children.For(w.other, w.owner, kinds()...).Prune(ctx))
	if w.exists(edited) || w.exists(role) || w.exists(password) || !w.exists(w.configMap("theirs")) {
		t.Error("Prune has not deleted the children alone")
	}
}
