package manager_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// secretValue is put into objects. No answer of the inspector may have it.
const secretValue = "hunter2"

// inspected is a manager of one namespace, with its inspector on.
type inspected struct {
	manager.Manager
	t                  *testing.T
	address, namespace string
	user               client.Client
}

var installWidgets sync.Once

func newInspected(t *testing.T, opts manager.Options) *inspected {
	installWidgets.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	return (&inspected{t: t, namespace: testenv.Namespace(t)}).replica(opts)
}

// replica returns another manager of the same namespace.
func (in *inspected) replica(opts manager.Options) *inspected {
	t := in.t
	in = &inspected{t: t, address: freeAddress(), namespace: in.namespace}
	opts.Scheme, opts.InspectBindAddress, opts.LeaderElectionNamespace = testapi.Scheme(), in.address, in.namespace
	opts.Cache.DefaultNamespaces = map[string]cache.Config{in.namespace: {}}
	opts.Controller.SkipNameValidation = new(true)
	in.Manager = newManager(t, testenv.Config(t), opts)
	user, err := client.New(testenv.Config(t), client.Options{Scheme: opts.Scheme})
	must(t, err)
	in.user = client.WithFieldOwner(user, "the-user")
	return in
}

func (in *inspected) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: in.namespace, Name: name}
}

func (in *inspected) patch(obj client.Object, patch string) {
	in.t.Helper()
	must(in.t, in.user.Patch(in.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// inspect asks until the answer satisfies holds.
func inspect[T any](in *inspected, path string, holds func(T) bool) (answer T) {
	in.t.Helper()
	var body string
	done := false
	defer func() {
		if !done {
			in.t.Logf("the last answer was %s", body)
		}
	}()
	testenv.Eventually(in.t, path, func() bool {
		var status int
		status, body = get(in.address, api.Root+path)
		if strings.Contains(body, secretValue) {
			in.t.Fatal("the inspector shows a value")
		}
		answer = *new(T)
		return status == http.StatusOK && json.Unmarshal([]byte(body), &answer) == nil && holds(answer)
	})
	done = true
	return answer
}

// told waits until a timeline has each of the facts.
func (in *inspected) told(kind, name string, facts ...string) {
	in.t.Helper()
	inspect(in, "timeline?kind="+kind+"&name="+name, func(line api.Timeline) bool {
		known := factsOf(line)
		return !slices.ContainsFunc(facts, func(fact string) bool { return !slices.Contains(known, fact) })
	})
}

func factsOf(line api.Timeline) (facts []string) {
	cause := func(c api.Cause) string {
		if c.Object == nil {
			return c.Trigger
		}
		return fmt.Sprintf("%s %s/%s by %s via %s %v", c.Trigger, c.Object.Kind.Kind, c.Object.Name, c.Manager, c.Via, c.Paths)
	}
	for _, e := range line.Entries {
		if e.Filtered != nil {
			facts = append(facts, fmt.Sprintf("predicate %d: %s", e.Filtered.Predicate, cause(e.Filtered.Cause)))
			continue
		}
		facts = append(facts, fmt.Sprintf("%s: %s", e.Reconcile.Result, e.Reconcile.Error))
		for _, c := range e.Reconcile.Causes {
			facts = append(facts, cause(c))
		}
		for _, w := range e.Reconcile.Writes {
			facts = append(facts, fmt.Sprintf("wrote: %s %s/%s %s", w.Verb, w.Object.Kind.Kind, w.Object.Name, w.Error))
		}
	}
	return facts
}

var reconcileNothing = reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil })

func TestTheInspectorTellsCausesWritesAndFilteredEvents(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	c := client.WithFieldOwner(in.GetClient(), "the-operator")
	must(t, builder.ControllerManagedBy(in).
		For(&testapi.Widget{}, builder.WithPredicates(predicate.ResourceVersionChangedPredicate{}, predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		TrackReads().
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			var w testapi.Widget
			if err := c.Get(ctx, req.NamespacedName, &w); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			if err := c.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: "login"}, &corev1.Secret{}); err != nil {
				return reconcile.Result{}, err
			}
			child := &corev1.ConfigMap{ObjectMeta: in.named("child")}
			must(t, controllerutil.SetControllerReference(&w, child, c.Scheme()))
			return reconcile.Result{}, client.IgnoreAlreadyExists(c.Create(ctx, child))
		})))
	widget, login := &testapi.Widget{ObjectMeta: in.named("w")}, &corev1.Secret{ObjectMeta: in.named("login")}
	widget.Spec.Replicas = 1 // the server tracks no managers of an object that began empty
	must(t, in.user.Create(t.Context(), widget))
	must(t, in.user.Create(t.Context(), login))
	start(t, in)
	in.told("widget", "w", "initial_list Widget/ by  via For []", "wrote: create ConfigMap/child ", "echo ConfigMap/child by the-operator via Owns []")

	in.patch(widget, `{"spec":{"color":"`+secretValue+`"}}`)
	in.patch(widget, `{"metadata":{"labels":{"tier":"`+secretValue+`"}}}`)
	in.patch(login, `{"stringData":{"password":"`+secretValue+`"}}`)
	in.patch(&corev1.ConfigMap{ObjectMeta: in.named("child")}, `{"data":{"note":"`+secretValue+`"}}`)
	ownedEvent := "predicate 1: update ConfigMap/child by the-user via Owns [data.note]"
	in.told("widgets.test.vane.dev", "w", ownedEvent,
		"update Widget/w by the-user via For [spec.color]",
		"predicate 2: update Widget/w by the-user via For [metadata.labels.tier]",
		"update Secret/login by the-user via TrackReads [data.password]",
		`wrote: create ConfigMap/child configmaps "child": AlreadyExists`)
	in.told("cm", "child", ownedEvent, "wrote: create ConfigMap/child ")
	inspect(in, "timeline?kind=widget&name=other&namespace="+in.namespace, func(line api.Timeline) bool { return line.Total == 0 })

	must(t, in.user.Delete(t.Context(), widget))
	in.told("Widget", "w", "delete Widget/w by  via For []")

	var watches []string
	for _, w := range inspect(in, "controller?name=widget", func(c api.Controller) bool { return len(c.Samples) > 0 }).Sources {
		watches = append(watches, fmt.Sprint(w.Via, " ", w.Kind.Kind, " ", w.Filtered))
	}
	if !slices.Contains(watches, "For Widget 1") || !slices.Contains(watches, "Owns ConfigMap 1") || !slices.Contains(watches, "TrackReads Secret 0") {
		t.Errorf("the watches are %q", watches)
	}
}

func TestTheInspectorShowsNoValueThatAnErrorQuotes(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	c := in.GetClient()
	raw := func(apiVersion, kind, name, rest string) *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		must(t, u.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"namespace":%q,"name":%q},%s}`, apiVersion, kind, in.namespace, name, rest)))
		return u
	}
	must(t, builder.ControllerManagedBy(in).For(&testapi.Widget{}).Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		switch req.Name {
		case "invalid":
			return reconcile.Result{}, fmt.Errorf("exposing it: %w", c.Create(ctx, raw("v1", "Service", "s", `"spec":{"type":"`+secretValue+`","ports":[{"port":80}]}`)))
		case "mistyped":
			mistyped := client.ApplyConfigurationFromUnstructured(raw("v1", "Service", "s", `"spec":{"ports":"`+secretValue+`"}`))
			return reconcile.Result{}, c.Apply(ctx, mistyped, client.FieldOwner("test"))
		default:
			return reconcile.Result{}, c.Get(ctx, req.NamespacedName, &testapi.Widget{})
		}
	})))
	for name, spec := range map[string]string{"invalid": `{}`, "mistyped": `{}`, "undecodable": `{"size":"` + secretValue + `"}`} {
		must(t, in.user.Create(t.Context(), raw("test.vane.dev/v1", "Widget", name, `"spec":`+spec)))
	}
	start(t, in)

	in.told("widget", "invalid", "retry", `error: exposing it: Service "s": Invalid (spec.type: NotSupported)`)
	in.told("widget", "mistyped", "error: status 500")
	in.told("widget", "undecodable", "error: Widget "+in.namespace+"/undecodable can't be decoded: field spec.size: …")
	inspect(in, "overview", func(o api.Overview) bool { return len(o.Attention) == 3 })

	kind := inspect(in, "kinds", func(kinds []api.CachedKind) bool { return len(kinds) == 1 })[0]
	if !kind.Synced || kind.Objects != 3 || kind.Bytes < 100 || kind.Bytes > 5000 || kind.Undecodable != 1 || kind.Examples[0].Name != "undecodable" {
		t.Errorf("the cached kind is %+v", kind)
	}
}

func TestTheInspectorComparesObjectsThatExistOnlyDecoded(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{Cache: cache.Options{DefaultTransform: func(obj any) (any, error) {
		obj.(*corev1.ConfigMap).Finalizers = []string{} // its bytes would give back nil
		return obj, nil
	}}})
	must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).Complete(reconcileNothing))
	settings := &corev1.ConfigMap{ObjectMeta: in.named("settings"), Data: map[string]string{"a": "1"}}
	must(t, in.user.Create(t.Context(), settings))
	start(t, in)
	in.told("configmap", "settings", "success: ")
	in.patch(settings, `{"data":{"a":"`+secretValue+`"}}`)
	in.told("configmap", "settings", "update ConfigMap/settings by the-user via For [data.a]")
}

func TestLargeObjectsDontOutgrowTheInspectorsHistory(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	must(t, builder.ControllerManagedBy(in).For(&corev1.Secret{}).Complete(reconcileNothing))
	large := &corev1.Secret{ObjectMeta: in.named("large")}
	must(t, in.user.Create(t.Context(), large))
	start(t, in)
	const updates, size = 20, 1_000_000
	for i := range updates + 1 {
		inspect(in, "controller?name=secret", func(c api.Controller) bool { return c.Reconciles > uint64(i) })
		if i < updates {
			large.Data = map[string][]byte{"noise": make([]byte, size)}
			rand.Read(large.Data["noise"])
			must(t, in.user.Update(t.Context(), large))
		}
	}
	h := inspect(in, "overview", func(api.Overview) bool { return true }).History
	if h.Bytes > h.MaxBytes || h.Entries == 0 || h.Entries > h.MaxBytes/(2*size) {
		t.Errorf("after %d updates, each of which holds two versions of %d bytes, the history is %+v", updates, size, h)
	}
}

func TestTheInspectorNamesTheHoldersOfTheLeaseAndTheShards(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{LeaderElection: true, LeaderElectionID: "inspected"})
	must(t, builder.ControllerManagedBy(in).For(&testapi.Widget{}).Sharded().Complete(reconcileNothing))
	start(t, in)
	inspect(in, "overview", func(o api.Overview) bool {
		r := o.Replica
		return r.Lease == in.namespace+"/inspected" && r.Holder != "" && r.Holder == r.Identity &&
			len(r.Shards) == 1 && r.Shards[0] == api.Shard{Controller: "widget", Holder: r.Identity, Count: sharding.Slots, Slots: fmt.Sprintf("0-%d", sharding.Slots-1)}
	})
}

func TestTheInspectorsAddressComesFromTheOptionOrTheVariable(t *testing.T) {
	address := freeAddress()
	_, port, err := net.SplitHostPort(address)
	must(t, err)
	t.Setenv("VANE_INSPECT", ":"+port)
	off := newManager(t, testenv.Config(t), manager.Options{InspectBindAddress: "0"})
	start(t, off)
	await(t, "the manager to run", off.Elected())
	if status, _ := get(address, "/"); status != 0 {
		t.Errorf(`the option is "0", but the page has the status %d`, status)
	}

	start(t, newManager(t, testenv.Config(t), manager.Options{}))
	testenv.Eventually(t, "the page is served", func() bool {
		_, body := get(address, "/")
		return strings.Contains(body, "Vane inspector")
	})
	wantError(t, start(t, newManager(t, testenv.Config(t), manager.Options{})).wait(t), `server "inspector": listen tcp `+address)

	_, err = manager.New(testenv.Config(t), manager.Options{InspectBindAddress: "0.0.0.0:" + port})
	wantError(t, err, `InspectBindAddress: "0.0.0.0:`+port+`" is not a loopback address`)
	t.Setenv("VANE_INSPECT", "yes")
	_, err = manager.New(testenv.Config(t), manager.Options{})
	wantError(t, err, `VANE_INSPECT: "yes" is no address`)
}
