package builder_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

// plugin is a manager, yet to start, whose Widget has an API group of its own and no
// CRD. Its account may only list and watch Widgets and ConfigMaps in its namespace.
type plugin struct {
	*site
	group string
	admin client.Client
}

func newPlugin(t *testing.T, adjust ...func(*cache.Options)) *plugin {
	t.Parallel()
	p := &plugin{site: &site{t: t, namespace: testenv.Namespace(t)}}
	p.group = p.namespace + ".vane.dev"
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: p.group, Version: "v1"}
	scheme.AddKnownTypes(version, &testapi.Widget{}, &testapi.WidgetList{})
	metav1.AddToGroupVersion(scheme, version)
	p.must(errors.Join(corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)))

	var err error
	p.admin, err = client.New(testenv.Config(t), client.Options{Scheme: scheme})
	p.must(err)
	p.must(p.admin.Create(t.Context(), &rbacv1.Role{ObjectMeta: p.meta("reader"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"", p.group}, Resources: []string{"configmaps", "widgets"}, Verbs: []string{"list", "watch"}},
	}}))
	p.must(p.admin.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: p.meta("reader"),
		RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "reader"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: p.namespace}}}))
	account := testenv.User(t, p.namespace)
	user, err := client.New(account, client.Options{})
	p.must(err)
	testenv.Eventually(t, "the Role to apply", func() bool {
		return user.List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(p.namespace)) == nil
	})
	cached := cache.Options{DefaultNamespaces: map[string]cache.Config{p.namespace: {}}}
	for _, f := range adjust {
		f(&cached)
	}
	p.Manager, err = manager.New(account, manager.Options{
		Scheme:  scheme,
		Logger:  funcr.New(func(_, line string) { p.note(line) }, funcr.Options{}),
		Metrics: server.Options{BindAddress: "0"},
		Cache:   cached,
	})
	p.must(err)
	return p
}

func (p *plugin) start() {
	var running sync.WaitGroup
	p.t.Cleanup(running.Wait)
	running.Go(func() {
		if err := p.Start(p.t.Context()); err != nil {
			p.t.Error(err)
		}
	})
	p.await("Starting workers")
}

// install installs the CRD, and creates a Widget.
func (p *plugin) install(widget metav1.ObjectMeta) {
	testenv.InstallCRD(p.t, testapi.CRDInGroup(p.group))
	p.must(p.admin.Create(p.t.Context(), &testapi.Widget{ObjectMeta: widget}))
}

func (p *plugin) uninstall() {
	crd := testapi.CRDInGroup(p.group)
	p.must(p.admin.Delete(p.t.Context(), crd))
	testenv.Eventually(p.t, "the CRD to go", func() bool { return p.admin.Get(p.t.Context(), client.ObjectKeyFromObject(crd), crd) != nil })
}

func (p *plugin) awaitAbsence(times int) {
	p.t.Helper()
	testenv.Eventually(p.t, "the watch to stop", func() bool { return len(p.lines("is no longer served")) == times })
	if err := p.GetClient().List(p.t.Context(), &testapi.WidgetList{}); !meta.IsNoMatchError(err) {
		p.t.Errorf("a read of the absent kind got %v", err)
	}
	metrictest.Expect(p.t, 0, "vane_cache_objects", "group="+p.group, "version=v1", "kind=Widget")
}

func TestOptionalKindComesAndGoesQuietly(t *testing.T) {
	p := newPlugin(t)
	p.must(builder.ControllerManagedBy(p).Named(p.namespace).For(&testapi.Widget{}, builder.Optional).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			err := p.GetClient().Get(ctx, req.NamespacedName, &testapi.Widget{})
			p.note(fmt.Sprintf("%s: found %t, absent %t", req.Name, err == nil, meta.IsNoMatchError(err)))
			return reconcile.Result{}, client.IgnoreNotFound(err)
		})))
	p.start()

	p.install(p.meta("first"))
	p.await("first: found true")
	p.must(p.GetFieldIndexer().IndexField(t.Context(), &testapi.Widget{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
	p.uninstall()
	p.await("first: found false")
	p.awaitAbsence(1)

	p.install(p.meta("second"))
	p.await("second: found true")
	var list testapi.WidgetList
	if p.must(p.GetClient().List(t.Context(), &list, client.MatchingFields{"name": "second"})); len(list.Items) != 1 {
		t.Errorf("the index of the kind's first life finds %v", list.Items)
	}

	crd := testapi.CRDInGroup(p.group)
	crd.Spec.Versions[0].Served = false
	p.must(p.admin.Patch(t.Context(), crd, client.MergeFrom(testapi.CRDInGroup(p.group))))
	p.awaitAbsence(2)

	p.install(p.meta("third"))
	p.await("third: found true")
	testenv.Eventually(t, "the old object to return", func() bool { return len(p.lines("second: found true")) > 1 })
	if failures := p.lines(`"error"=`); len(failures) > 0 {
		t.Errorf("errors were logged:\n%s", strings.Join(failures, "\n"))
	}
}

func TestAVersionThatIsNotServedSendsDeletesOnlyForWhatIsGone(t *testing.T) {
	p := newPlugin(t)
	serve := func(v1 bool) {
		crd := testapi.CRDInGroup(p.group)
		v2 := *crd.Spec.Versions[0].DeepCopy()
		v2.Name, v2.Storage, crd.Spec.Versions[0].Served = "v2", false, v1
		crd.Spec.Versions = append(crd.Spec.Versions, v2)
		testenv.InstallCRD(t, crd)
	}
	inV2 := func(name string) client.Object {
		w := &unstructured.Unstructured{}
		w.SetGroupVersionKind(schema.GroupVersionKind{Group: p.group, Version: "v2", Kind: "Widget"})
		w.SetNamespace(p.namespace)
		w.SetName(name)
		return w
	}
	expect := func(want ...string) {
		t.Helper()
		testenv.Eventually(t, "the events", func() bool { return len(p.lines("heard ")) >= len(want) })
		got := p.lines("heard ")
		p.mu.Lock()
		p.notes = nil
		p.mu.Unlock()
		slices.SortStableFunc(got, func(a, b string) int { return strings.Compare(strings.Fields(a)[1], strings.Fields(b)[1]) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	serve(true)
	for _, name := range []string{"changed", "gone", "kept", "replaced"} {
		p.must(p.admin.Create(t.Context(), inV2(name)))
	}
	heard := func(obj client.Object, what string) { p.note("heard " + obj.GetName() + " " + what) }
	p.must(builder.ControllerManagedBy(p).Named(p.namespace).Watches(&testapi.Widget{}, handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ requests) { heard(e.Object, "create") },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ requests) { heard(e.ObjectNew, "update") },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requests) { heard(e.Object, "delete") },
	}, builder.Optional).Complete(p))
	p.start()
	expect("heard changed create", "heard gone create", "heard kept create", "heard replaced create")

	serve(false)
	p.awaitAbsence(1)
	p.must(errors.Join(p.admin.Delete(t.Context(), inV2("gone")), p.admin.Delete(t.Context(), inV2("replaced")),
		p.admin.Create(t.Context(), inV2("replaced")), p.admin.Patch(t.Context(), inV2("changed"), mergePatch(`{"spec":{"color":"red"}}`))))
	expect()

	serve(true)
	expect("heard changed update", "heard changed create", "heard gone delete", "heard kept create", "heard replaced delete", "heard replaced create")
	p.uninstall()
	expect("heard changed delete", "heard kept delete", "heard replaced delete")
}

func TestOptionalAppliesToOwnsAndWatches(t *testing.T) {
	p := newPlugin(t)
	p.must(builder.ControllerManagedBy(p).Named(p.namespace).For(&corev1.ConfigMap{}).
		Owns(&testapi.Widget{}, builder.Optional, builder.OnlyMetadata).
		Watches(&testapi.Widget{}, &handler.EnqueueRequestForObject{}, builder.Optional).
		Complete(p))
	p.start()
	p.must(p.admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: p.meta("early")}))
	p.await("ran early")

	child := p.meta("child")
	child.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "boss", UID: "u", Controller: new(true)}}
	p.install(child)
	p.await("ran child")
	p.await("ran boss")
}

func TestOptionalKindIsIndexedBeforeItIsInstalled(t *testing.T) {
	p := newPlugin(t, func(o *cache.Options) { o.ReaderFailOnMissingInformer = true })
	index := func() error {
		return p.GetFieldIndexer().IndexField(t.Context(), &testapi.Widget{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} })
	}
	if err := index(); !meta.IsNoMatchError(err) {
		t.Errorf("indexing an absent kind that is not optional got %v", err)
	}
	p.must(builder.ControllerManagedBy(p).Named(p.namespace).For(&testapi.Widget{}, builder.Optional).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			var list testapi.WidgetList
			err := p.GetClient().List(ctx, &list, client.MatchingFields{"name": req.Name})
			p.note(fmt.Sprintf("listed %d: %v", len(list.Items), err))
			return reconcile.Result{}, nil
		})))
	p.must(index())
	if err := index(); !strings.Contains(fmt.Sprint(err), "conflict") {
		t.Errorf("a second index of that name got %v", err)
	}
	p.start()
	if err := p.GetClient().List(t.Context(), &testapi.WidgetList{}); !meta.IsNoMatchError(err) {
		t.Errorf("a read of the absent kind got %v", err)
	}
	p.install(p.meta("first"))
	p.await("listed 1: <nil>")
}

func TestMissingKindWithoutOptionalNamesTheKindAndTheOption(t *testing.T) {
	p := newPlugin(t)
	p.must(builder.ControllerManagedBy(p).Named(p.namespace).For(&testapi.Widget{}).
		WithOptions(controller.Options{CacheSyncTimeout: time.Second}).Complete(p))
	err := p.Start(t.Context())
	for _, want := range []string{"CacheSyncTimeout", `"Widget"`, p.group, "builder.Optional"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}
}

func TestTrackedReadOfAnAbsentKindWakesItsKeyWhenTheKindArrives(t *testing.T) {
	p := newPlugin(t)
	p.must(builder.ControllerManagedBy(p).Named(p.namespace).For(&corev1.ConfigMap{}).TrackReads().
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			err := p.GetClient().Get(ctx, req.NamespacedName, &testapi.Widget{})
			p.note(fmt.Sprintf("found %t, absent %t", err == nil, meta.IsNoMatchError(err)))
			return reconcile.Result{}, nil
		})))
	p.start()
	p.must(p.admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: p.meta("twin")}))
	p.await("found false, absent true")
	p.install(p.meta("unrelated"))
	p.await("found false, absent false")
	p.must(p.admin.Create(t.Context(), &testapi.Widget{ObjectMeta: p.meta("twin")}))
	p.await("found true")
}
