package cache_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

func TestByNameWatchesWhatIsReadInEveryForm(t *testing.T) {
	t.Parallel()
	for _, kind := range []schema.GroupVersionKind{configMapKind, testapi.WidgetKind} {
		for _, form := range formsOf(kind) {
			t.Run(kind.Kind+form.String(), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				object := func(name string) client.Object {
					obj := formWith(formsOf(kind)[0], f.key(name))
					obj.SetLabels(map[string]string{"value": "1"})
					return obj
				}
				f.create(object("a"), object("unread"))
				opts := byName(formsOf(kind)[0].new(), cache.ByObject{})
				opts.ReaderFailOnMissingInformer = true
				f.build(opts).start()
				value := func(name string) string { return outcome(t.Context(), f.client, f.key(name), form.new()) }
				if a, b := value("a"), value("b"); a != "1" || b != "absent" {
					t.Fatalf("the first reads gave %q and %q", a, b)
				}

				f.create(object("b"))
				f.must(f.other.Patch(t.Context(), object("a"), setValue("2")))
				testenv.Eventually(t, "the changes", func() bool { return value("a") == "2" && value("b") == "1" })
				f.must(f.other.Delete(t.Context(), object("a")))
				testenv.Eventually(t, "the delete", func() bool { return value("a") == "absent" })
				if report := f.cache.(hooks.Cache).Informers()[0].Report(); report.Objects != 1 || report.Names != 2 || f.tap.OpenWatches() != 2 {
					t.Errorf("with %d open watches, the cache has %+v", f.tap.OpenWatches(), report)
				}
			})
		}
	}
}

func TestByNameServesAClusterScopedKindWhoseNamesLookLikeSyntax(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	name := f.namespace + `:a,metadata.name!=b\`
	f.create(&rbacv1.ClusterRole{ObjectMeta: f.meta(name, "1")})
	f.build(byName(&rbacv1.ClusterRole{}, cache.ByObject{})).start()
	for name, want := range map[string]string{name: "1", "admin,metadata.name=admin": "absent", "a/b": "absent"} {
		if got := outcome(t.Context(), f.client, f.key(name), &rbacv1.ClusterRole{}); got != want {
			t.Errorf("%q reads as %q, want %q", name, got, want)
		}
	}
	f.wantNames(2)
}

func TestANameThatNoObjectCanHaveStartsNoWatch(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(f.configMap("a", "1"))
	opts := configMapsByName()
	opts.DefaultNamespaces = map[string]cache.Config{}
	f.build(opts).start()
	keys := []client.ObjectKey{{Name: "a"}, {Namespace: "a/b", Name: "a"}}
	for _, name := range []string{"", "a,metadata.name=a", "a=", "/", "../a", `a\`, " a", "A", "%61", strings.Repeat("a", 254)} {
		keys = append(keys, f.key(name))
	}
	for _, key := range keys {
		if got := outcome(t.Context(), f.client, key, &corev1.ConfigMap{}); got != "absent" {
			t.Errorf("%q reads as %q", key, got)
		}
	}
	if n := f.requests("configmaps", true) + f.requests("configmaps", false); n > 0 {
		t.Errorf("that took %d requests", n)
	}
}

func TestAnIdleNameEndsAndStartsAfresh(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(f.configMap("a", "1"), f.configMap("busy", "1"))
	f.build(configMapsByName()).start()
	f.wantValue("a", "1")
	for range 3 {
		f.wantValue("busy", "1")
		f.cache.(hooks.Cache).Informers()[0].EndIdleNames()
	}
	f.wantNames(1)
	testenv.Eventually(t, "the watch to close", func() bool { return f.tap.OpenWatches() == 1 })
	f.must(f.client.Patch(t.Context(), f.configMap("a", ""), setValue("2")))
	f.wantValue("a", "2")
	if n := f.requests("configmaps", true); n != 3 {
		t.Errorf("there were %d watches, want 3", n)
	}
}

func TestReadsThatRaceWithTheEndOfTheirNameShowOwnWrites(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(configMapsByName()).start()
	ctx, stop := context.WithCancel(t.Context())
	var ending sync.WaitGroup
	defer ending.Wait()
	defer stop()
	ending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			f.letNamesIdle()
		}
	})
	for i := range 10 {
		f.must(f.client.Create(ctx, f.configMap("a", "new")))
		f.wantValue("a", "new")
		f.must(f.client.Patch(ctx, f.configMap("a", ""), setValue(fmt.Sprint(i))))
		f.wantValue("a", fmt.Sprint(i))
		f.must(f.client.Delete(ctx, f.configMap("a", "")))
		f.wantValue("a", "absent")
	}
}

func TestANarrowRoleIsEnoughForOwnWritesTransformsAndRecovery(t *testing.T) {
	t.Parallel()
	for name, bookmarks := range map[string]bool{"streaming": true, "paged": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newNarrow(t, "a", "b")
			stored := f.configMap("a", "1")
			stored.Data = map[string]string{"large": "kept"}
			f.create(stored)
			f.build(byName(&corev1.ConfigMap{}, cache.ByObject{EnableWatchBookmarks: &bookmarks, Transform: func(obj any) (any, error) {
				obj.(*corev1.ConfigMap).Data = nil
				return obj, nil
			}})).start()
			f.wantValue("a", "1")
			f.wantValue("b", "absent")
			f.tap.Hold()

			a := f.configMap("a", "")
			_, err := controllerutil.CreateOrUpdate(f.inReconcile(), f.client, a, func() error {
				if a.Labels["value"] = "2"; a.Data != nil {
					return errors.New("the transform has not run")
				}
				return nil
			})
			f.must(err)
			f.wantValue("a", "2")
			if f.must(f.other.Get(t.Context(), f.key("a"), stored)); stored.Data["large"] != "kept" {
				t.Errorf("the update left %v", stored.Data)
			}
			_, err = controllerutil.CreateOrUpdate(f.inReconcile(), f.client, f.configMap("b", "1"), func() error { return nil })
			f.must(err)
			f.wantValue("b", "1")

			f.failWrite(storedThen(unavailable), func() error { return f.client.Patch(t.Context(), a, setValue("3")) })
			f.wantValue("a", "3")
			f.failWrite(storedThen(unavailable), func() error {
				return f.client.DeleteAllOf(t.Context(), a, client.InNamespace(f.namespace), client.MatchingLabels{"value": "1"})
			})
			f.wantValue("b", "absent")

			f.change("a", "4")
			f.tap.Cut()
			f.awaitValue("a", "4")
			f.wantOnlyNamesAskedFor()
		})
	}
}

func TestAHandOverMakesEachNameAskOnceWhenItIsRead(t *testing.T) {
	t.Parallel()
	for name, takeOver := range map[string]func(context.Context, []handover.Cache, handover.Versions) error{
		"election": func(ctx context.Context, c []handover.Cache, v handover.Versions) error {
			return handover.Require(c, v)(ctx)
		},
		"slots": handover.Reach,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newNarrow(t, "a", "b")
			f.create(f.configMap("a", "1"), f.configMap("b", "1"))
			caches := []handover.Cache{f.build(configMapsByName()).start().cache.(hooks.Cache)}
			f.wantValue("a", "1")
			f.wantValue("b", "1")
			note := handover.Written(t.Context(), caches, nil)
			if len(note) > 0 {
				t.Errorf("the note has %v", note)
			}

			f.tap.Hold()
			f.change("a", "2")
			first := len(f.tap.Requests())
			f.must(takeOver(t.Context(), caches, note))
			f.wantValue("a", "2")
			f.wantValue("a", "2")
			if asked := f.askedSince(first); len(asked) != 1 || !strings.HasPrefix(asked[0], "a") {
				t.Errorf("the cache asked for %q", asked)
			}
		})
	}
}

func TestOnlyTheFirstOfManyNamesNeedsAConsistentRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const names = 20
	for i := range names {
		f.create(f.configMap(fmt.Sprint(i), "1"))
	}
	f.build(configMapsByName()).start()
	// firstList returns the version that a name's first request has asked for.
	firstList := func(name, want string) string {
		f.wantValue(name, want)
		all := f.tap.Requests()
		return all[slices.IndexFunc(all, func(r faultproxy.Request) bool { return r.Query.Get("fieldSelector") == "metadata.name="+name })].Query.Get("resourceVersion")
	}
	consistent := 0
	for i := range names {
		if firstList(fmt.Sprint(i), "1") == "" {
			consistent++
		} else if i == 0 {
			t.Error("the first name made no consistent read")
		}
	}
	if consistent == names {
		t.Error("every name made a consistent read")
	}

	written := f.configMap("written", "1")
	f.must(f.client.Create(t.Context(), written))
	if version := firstList("written", "1"); version != "" && version != written.ResourceVersion {
		t.Errorf("after a write at %s, a name asked for %s", written.ResourceVersion, version)
	}
	first := len(f.tap.Requests())
	if firstList("missing", "absent") != "" && len(f.askedSince(first)) == 0 {
		t.Error("an absence was taken from a read that was not consistent")
	}
	f.must(f.client.Delete(t.Context(), written))
	if version := firstList("later", "absent"); version != "" {
		t.Errorf("after a delete, which has no version, a name asked for %s", version)
	}
}

// Up to Kubernetes 1.30, and with an old etcd, the watch cache of a quiet kind stays behind a
// consistent read. A list that asks for that read's version is held for 3 s, and then refused.
func TestANameDoesNotWaitForAWatchCacheThatLags(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a, b := f.configMap("a", "1"), f.configMap("b", "1")
	f.create(a, b)
	f.change("b", "2")
	f.build(byName(&corev1.ConfigMap{}, cache.ByObject{EnableWatchBookmarks: new(false)})).start()
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		switch version := req.URL.Query().Get("resourceVersion"); {
		case faultproxy.IsWatch(req), version == "":
		case version == "0":
			req = faultproxy.WithQuery(faultproxy.WithQuery(req, "resourceVersion", b.ResourceVersion), "resourceVersionMatch", "Exact")
		default:
			t.Errorf("a list waits for the version %s", version)
		}
		return server.RoundTrip(req)
	})
	f.wantValue("a", "1")
	f.wantValue("b", "2")
}

func TestAChildThatIsReadByNameLeavesItsKindInTheHandOverNote(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.wantValue("a", "absent")
	child := (&hooks.ChildRead{Kind: configMapKind.GroupKind(), Name: "a", Selector: "value", ByName: true}).Into(t.Context())
	if got := outcome(child, f.client, f.key("a"), &corev1.ConfigMap{}); got != "absent" {
		t.Fatalf("the child reads as %q", got)
	}
	f.wantNames(1)
	if note := handover.Written(t.Context(), []handover.Cache{f.cache.(hooks.Cache)}, nil); len(note) != 1 {
		t.Errorf("the note has %v, so a successor would list the whole kind", note)
	}
}

func TestAFailingNameSpoilsNothingElse(t *testing.T) {
	t.Parallel()
	f := newNarrow(t, "a", "broken")
	f.create(f.configMap("a", "1"), f.configMap("broken", "1"), f.configMap("denied", "1"))
	f.build(configMapsByName()).start()
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Get("fieldSelector") == "metadata.name=broken" {
			return unavailable(req, server)
		}
		return server.RoundTrip(req)
	})
	const rule = `a Role there: {apiGroups: [""], resources: ["configmaps"], resourceNames: ["denied"], verbs: ["list", "watch"]}`
	if err := f.client.Get(t.Context(), f.key("denied"), &corev1.ConfigMap{}); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), rule) {
		t.Errorf("a forbidden name gave %v", err)
	}
	if err := f.client.Get(t.Context(), f.key("broken"), &corev1.ConfigMap{}); !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), `named "broken"`) {
		t.Errorf("a failing name gave %v", err)
	}
	f.wantValue("a", "1")
	if !f.cache.WaitForCacheSync(t.Context()) {
		t.Error("the cache is no longer synced")
	}

	f.tap.Handle(nil)
	f.grantNames("denied")
	testenv.Eventually(t, "both to recover", func() bool { return f.value("broken") == "1" && f.value("denied") == "1" })
}

func TestAnOutageIsNotLoggedForEachName(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(configMapsByName()).start()
	const names = 40
	var reads sync.WaitGroup
	for i := range names {
		reads.Go(func() { f.value(fmt.Sprint(i)) })
	}
	reads.Wait()
	f.tap.Handle(unavailable)
	first := len(f.tap.Requests())
	f.tap.Cut()
	testenv.Eventually(t, "retries", func() bool { return len(f.tap.Requests()) > first+4*names })
	f.wantValue("0", "absent")
	f.tap.Handle(nil)
	testenv.Eventually(t, "all watches", func() bool { return f.tap.OpenWatches() == names })
	if lines := f.logged.all(); len(lines) == 0 || len(lines) > names/4 {
		t.Errorf("the log has %q", lines)
	}
}

func TestWhatNamesCannotServeSaysWhatToDo(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(configMapsByName()).start()
	_, informerErr := f.cache.GetInformer(t.Context(), &corev1.ConfigMap{})
	_, kindErr := f.cache.GetInformerForKind(t.Context(), configMapKind)
	for what, err := range map[string]error{
		"List":               f.client.List(t.Context(), &corev1.ConfigMapList{}),
		"List by label":      f.client.List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(f.namespace), client.MatchingLabels{"a": "b"}),
		"List by field":      f.client.List(t.Context(), &corev1.ConfigMapList{}, client.MatchingFields{"owner": "b"}),
		"GetInformer":        informerErr,
		"GetInformerForKind": kindErr,
		"IndexField":         f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "x", func(client.Object) []string { return nil }),
	} {
		if err == nil || !strings.Contains(err.Error(), "ByName") || !strings.Contains(err.Error(), "add a Label") {
			t.Errorf("%s gave %v", what, err)
		}
	}
}

func TestByNameKeepsToTheCachesNamespaces(t *testing.T) {
	t.Parallel()
	f, labelled, outside := newFixture(t), newFixture(t), newFixture(t)
	f.create(f.configMap("a", "1"), labelled.configMap("a", "1"), labelled.configMap("b", "2"), outside.configMap("a", "1"))
	f.build(byName(&corev1.ConfigMap{}, cache.ByObject{Namespaces: map[string]cache.Config{
		f.namespace: {}, labelled.namespace: {LabelSelector: valueIs("1")},
	}})).start()
	labelled.client, outside.client = f.client, f.client
	f.wantValue("a", "1")
	labelled.wantValue("b", "2")
	f.wantListed("a=1", &corev1.ConfigMapList{}, client.InNamespace(labelled.namespace))
	if got := outside.value("a"); !strings.Contains(got, "unknown namespace") {
		t.Errorf("a read in another namespace gave %q", got)
	}
	if err := f.client.List(t.Context(), &corev1.ConfigMapList{}); err == nil || !strings.Contains(err.Error(), f.namespace) {
		t.Errorf("a List of both namespaces gave %v", err)
	}
	f.wantNames(2)
}

func TestNamesAreCountedAndCanBeCaughtUpWith(t *testing.T) {
	f := newNarrow(t, "a", "b")
	f.create(f.configMap("a", "1"))
	f.build(configMapsByName()).start()
	f.wantValue("a", "1")
	f.wantValue("b", "absent")
	if names, objects := f.metric("vane_cache_watched_names", "ConfigMap"), f.metric("vane_cache_objects", "ConfigMap"); names != 2 || objects != 1 {
		t.Errorf("the metrics have %v names and %v objects", names, objects)
	}

	caughtUp := func() bool {
		ok, err := f.cache.(hooks.Cache).Informers()[0].CaughtUp(t.Context())
		f.must(err)
		return ok
	}
	release := f.tap.Hold()
	if f.change("a", "2"); caughtUp() {
		t.Error("a name whose watch is held has caught up")
	}
	release()
	testenv.Eventually(t, "the name to catch up", caughtUp)
}
