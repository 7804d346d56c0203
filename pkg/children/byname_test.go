package children_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
)

// forEachByName runs a test under several settings that have Secrets by name.
func forEachByName(t *testing.T, test func(*testing.T, map[client.Object]cache.ByObject)) {
	t.Parallel()
	for name, settings := range map[string]cache.ByObject{
		"alone":        {},
		"with a Label": {Label: labels.Set{"app": "other"}.AsSelector()},
		"with a transform": {Transform: func(obj any) (any, error) {
			secret := obj.(*corev1.Secret)
			secret.Data, secret.ManagedFields = nil, nil
			return secret, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings.ByName = true
			test(t, map[client.Object]cache.ByObject{&corev1.Secret{}: settings})
		})
	}
}

func (w *world) secretWith(name, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: w.meta(name), Data: map[string][]byte{"value": []byte(value)}}
}

func writesIn(tap *faultproxy.Tap) []faultproxy.Request {
	return slices.DeleteFunc(tap.Requests(), func(r faultproxy.Request) bool { return r.Method == http.MethodGet })
}

func TestChildrenByNameRestWakeTheirOwnerAndArePruned(t *testing.T) {
	forEachByName(t, func(t *testing.T, byObject map[client.Object]cache.ByObject) {
		w := newWorld(t, func(o *manager.Options) { o.Cache.ByObject = byObject })
		kept, dropped := w.secretWith("kept", "1"), w.secretWith("dropped", "1")
		w.control("db", func() []client.Object { return []client.Object{kept.DeepCopy(), dropped.DeepCopy()} })
		w.restart()
		w.control("db", func() []client.Object { return []client.Object{kept.DeepCopy(), dropped.DeepCopy()} })
		if writes := writesIn(w.tap); len(writes) > 0 {
			t.Errorf("after a restart, it has sent %v", writes)
		}

		w.restart()
		w.control("db", func() []client.Object { return []client.Object{kept.DeepCopy()} })
		if w.exists(dropped) {
			t.Error("a child that is no longer named was not pruned")
		}
		for range 2 {
			for _, inf := range w.mgr.GetCache().(hooks.Cache).Informers() {
				inf.EndIdleNames()
			}
		}
		w.must(w.other.Patch(t.Context(), kept.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"stringData":{"value":"2"}}`))))
		testenv.Eventually(t, "the repair", func() bool { return string(stored(w, kept).Data["value"]) == "1" })
		w.must(w.other.Delete(t.Context(), kept))
		testenv.Eventually(t, "the child's return", func() bool { return w.exists(kept) })
	})
}

func TestChildrenByNameNeedARoleForTheirNamesOnly(t *testing.T) {
	forEachByName(t, func(t *testing.T, byObject map[client.Object]cache.ByObject) {
		w := newWorld(t)
		for _, obj := range []client.Object{
			w.secretWith("foreign", "theirs"),
			&rbacv1.Role{ObjectMeta: w.meta("operator"), Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch", "patch"}, ResourceNames: []string{"applied", "once", "foreign"}},
				{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create"}},
			}},
			&rbacv1.RoleBinding{ObjectMeta: w.meta("operator"), Subjects: []rbacv1.Subject{{Kind: "User", Name: w.namespace}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "operator"}},
		} {
			w.must(w.other.Create(t.Context(), obj))
		}
		w.options.Cache = cache.Options{ByObject: byObject, DefaultNamespaces: map[string]cache.Config{w.namespace: {}}}
		ctx := hooks.WithRun(t.Context(), &hooks.Run{})

		// start returns the set of a new operator, once that has put its children.
		start := func(password string) (*children.Set, *faultproxy.Tap) {
			config := testenv.User(t, w.namespace)
			tap := faultproxy.New(config)
			mgr, err := manager.New(config, w.options)
			w.must(err)
			var running sync.WaitGroup
			t.Cleanup(running.Wait)
			running.Go(func() { _ = mgr.Start(t.Context()) })
			mgr.GetCache().WaitForCacheSync(t.Context())
			var set *children.Set
			once := w.secretWith("once", password)
			testenv.Eventually(t, "the Role", func() bool {
				set = children.For(mgr.GetClient(), w.owner, &corev1.Secret{})
				return set.Apply(ctx, w.secretWith("applied", "1")) == nil
			})
			if w.must(set.CreateOnce(ctx, once)); string(once.Data["value"]) != "first" {
				t.Errorf("CreateOnce has filled in %q", once.Data)
			}
			return set, tap
		}
		start("first")
		set, tap := start("second")
		wantError(t, set.Prune(ctx), "nothing is deleted", `resources: ["secrets"], verbs: ["list", "watch"]`)
		if err := set.Apply(ctx, w.secretWith("foreign", "ours")); !errors.Is(err, children.ErrNotOwned) {
			t.Errorf("applying someone else's Secret gave %v", err)
		}
		wantError(t, set.Apply(ctx, w.secretWith("unlisted", "1")), `resourceNames: ["unlisted"]`)
		if writes := writesIn(tap); len(writes) > 0 {
			t.Errorf("after a restart, it has sent %v", writes)
		}
	})
}

func TestAChildAndTheProgramShareTheWatchOfAName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *manager.Options) {
		o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {ByName: true}}
	})
	child := w.secretWith("child", "1")
	w.must(w.apply(child))
	w.must(w.mgr.GetClient().Get(t.Context(), client.ObjectKeyFromObject(child), child))
	if n := testenv.CountReads(t, w.tap, true, func(r faultproxy.Request) bool { return strings.HasSuffix(r.Path, "/secrets") }); n != 1 {
		t.Errorf("there were %d watches", n)
	}
}
