package cache_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// splitFixture is one replica's cache of the ConfigMaps a, b and c, each in a namespace of its own.
type splitFixture struct {
	*fixture
	hooks  *hooks.Cluster
	prefix string
}

func newSplitFixture(t *testing.T, config *rest.Config, opts cache.Options) *splitFixture {
	f := &splitFixture{fixture: &fixture{T: t, config: config}, prefix: strings.ToLower(rand.Text()[:8]) + "-"}
	var err error
	f.other, err = client.New(config, client.Options{Scheme: scheme})
	f.must(err)
	for _, name := range []string{"a", "b", "c"} {
		f.must(f.other.Create(f.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.prefix + name}}))
		f.must(f.other.Create(f.Context(), f.object(name, "1")))
	}
	f.hooks = hooks.NewCluster(config, hooks.Identity{}, nil)
	f.hooks.Share = &informer.Share{}
	opts.Hooks, opts.DefaultLabelSelector = f.hooks, labels.SelectorFromSet(labels.Set{"test": f.prefix + "x"})
	namespaces := map[string]cache.Config{}
	for name := range opts.DefaultNamespaces {
		namespaces[f.prefix+name] = cache.Config{}
	}
	if opts.NamespaceSelector != nil {
		opts.NamespaceSelector, err = labels.Parse(corev1.LabelMetadataName + " in (" + f.prefix + "a," + f.prefix + "b," + f.prefix + "c)")
		f.must(err)
	}
	opts.DefaultNamespaces = namespaces
	f.build(opts).start()
	f.informer(&corev1.ConfigMap{})
	return f
}

// onBothServers runs a test on a server that ignores the ShardSelector, and on one that follows it.
func onBothServers(t *testing.T, opts cache.Options, test func(*splitFixture)) {
	t.Parallel()
	t.Run("ignored", func(t *testing.T) { test(newSplitFixture(t, testenv.Config(t), opts)) })
	t.Run("followed", func(t *testing.T) { test(newSplitFixture(t, testenv.ShardingServer(t), opts)) })
}

// object returns a ConfigMap in the namespace that its first letter names.
func (f *splitFixture) object(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: f.prefix + name[:1], Name: name, Labels: map[string]string{"value": value, "test": f.prefix + "x"},
	}}
}

func (f *splitFixture) slots(namespaces ...string) (s slots.Set) {
	for _, namespace := range namespaces {
		slot := slots.OfNamespace(f.prefix + namespace)
		s = s.With(slots.Of(slots.Range{First: slot, Last: slot}))
	}
	return s
}

func (f *splitFixture) hold(namespaces ...string) {
	f.Helper()
	f.hooks.Share.Hold(f.slots(namespaces...))
	f.must(f.hooks.Share.Await(f.Context()))
}

// sourceContext is that of a sharded controller's source.
func (f *splitFixture) sourceContext() context.Context {
	return (&link.Link{Share: f.hooks.Share}).Into(f.Context())
}

type shardedJournal struct {
	*journal
	ctx context.Context
}

func (j shardedJournal) Context() context.Context { return j.ctx }

func (f *splitFixture) shardedEvents() (*journal, change.Replayer) {
	j := &journal{}
	registration, err := f.informer(&corev1.ConfigMap{}).AddEventHandler(shardedJournal{j, f.sourceContext()})
	f.must(err)
	return j, registration.(change.Replayer)
}

func (f *splitFixture) wantCached(objects int) {
	f.Helper()
	if got := f.hooks.Informers()[0].Report().Objects; got != objects {
		f.Fatalf("the cache holds %d objects, want %d", got, objects)
	}
}

// value returns what a Get shows, and whether it has asked the server.
func (f *splitFixture) value(ctx context.Context, name string) (value string, asked bool) {
	f.Helper()
	before, got := f.requests("namespaces/"+f.prefix, false), &corev1.ConfigMap{}
	f.must(client.IgnoreNotFound(f.client.Get(ctx, client.ObjectKeyFromObject(f.object(name, "")), got)))
	return got.Labels["value"], f.requests("namespaces/"+f.prefix, false) > before
}

func (f *splitFixture) wantValue(name, want string, fromServer bool) {
	f.Helper()
	if got, asked := f.value(f.Context(), name); got != want || asked != fromServer {
		f.Fatalf("%s reads as %q, from the server: %t; want %q and %t", name, got, asked, want, fromServer)
	}
}

// holdList lets the server answer the next list of new slots, and keeps the answer back until release is called.
func (f *splitFixture) holdList(gain func()) (release func()) {
	taken, released := make(chan struct{}), make(chan struct{})
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		response, err := server.RoundTrip(req)
		if !faultproxy.IsWatch(req) && req.URL.Query().Has("shardSelector") {
			f.tap.Handle(nil)
			close(taken)
			<-released
		}
		return response, err
	})
	gain()
	<-taken
	return func() {
		close(released)
		f.must(f.hooks.Share.Await(f.Context()))
	}
}

func TestSlotsComeAndGoWithOneWatchAndNoDeletes(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		events, replayer := f.shardedEvents()
		f.wantCached(0)
		f.hold("a")
		f.wantCached(1)

		before := len(f.tap.Requests())
		f.hold("a", "b")
		f.wantCached(2)
		var listed []string
		for _, r := range f.tap.Requests()[before:] {
			if r.Query.Has("shardSelector") && (!r.Query.Has("watch") || r.Query.Has("sendInitialEvents")) {
				listed = append(listed, r.Query.Get("shardSelector"))
			}
		}
		if want := f.slots("b").Selector(); !slices.Equal(slices.Compact(listed), []string{want}) {
			f.Errorf("listed %q, want only %q", listed, want)
		}
		replayer.Replay(f.Context(), change.Replay{Number: 1, Slots: f.slots("b")})
		events.await(f.T, "initial b=1")

		f.hold("b")
		f.wantCached(1)
		for _, name := range []string{"a", "c", "b"} {
			f.must(f.other.Update(f.Context(), f.object(name, "2")))
		}
		events.await(f.T, "initial b=1", "update b=2")
		f.wantCached(1)
		testenv.Eventually(f, "one watch", func() bool { return f.tap.OpenWatches() == 1 })
	})
}

func TestReadsBeyondTheShareGetWhatAWholeCacheWouldGive(t *testing.T) {
	relabel := func(in any) (any, error) {
		in.(*corev1.ConfigMap).Labels["shown"] = "yes"
		return in, nil
	}
	onBothServers(t, cache.Options{DefaultTransform: relabel}, func(f *splitFixture) {
		f.must(f.cache.IndexField(f.Context(), &corev1.ConfigMap{}, "value", func(o client.Object) []string { return []string{o.GetLabels()["value"]} }))
		f.hold("a")
		hidden := f.object("b-hidden", "1")
		delete(hidden.Labels, "test")
		f.must(f.other.Create(f.Context(), hidden))
		f.must(f.other.Update(f.Context(), f.object("c", "2")))

		f.wantValue("a", "1", false)
		f.wantValue("b", "1", true)
		f.wantValue("b-absent", "", true)
		f.wantValue("b-hidden", "", true)
		list := &corev1.ConfigMapList{}
		f.wantListed("a=1 b=1 c=2", list)
		f.wantListed("a=1 b=1 c=2", list, client.MatchingLabels{"shown": "yes"})
		f.wantListed("a=1 b=1", list, client.MatchingFields{"value": "1"})
		f.wantListed("c=2", list, client.InNamespace(f.prefix+"c"))
		f.wantListed("", list, client.InNamespace("no/such"))
		f.wantListed("a=1 b=1", list, client.Limit(2))
		f.wantListed("c=2", list, client.Continue(list.Continue))
		f.wantCached(1)
		if n := f.logged.count("KeepWhole"); n != 1 || f.metric("vane_cache_server_reads_total", "ConfigMap") == 0 {
			f.Errorf("the reads are explained %d times, or not counted", n)
		}
	})
}

func TestAReadThatTheServerFailsIsNeverNotFound(t *testing.T) {
	f := newSplitFixture(t, testenv.Config(t), cache.Options{})
	for _, status := range []*apierrors.StatusError{apierrors.NewServiceUnavailable("down"), apierrors.NewNotFound(corev1.Resource("configmaps"), "")} {
		f.tap.Handle(func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
			return faultproxy.Refuse(req, status.ErrStatus)
		})
		if err := f.client.Get(f.Context(), client.ObjectKeyFromObject(f.object("b", "")), &corev1.ConfigMap{}); client.IgnoreNotFound(err) == nil {
			t.Errorf("after %q, a Get gives %v", status, err)
		}
		if err := f.client.List(f.Context(), &corev1.ConfigMapList{}); client.IgnoreNotFound(err) == nil {
			t.Errorf("after %q, a List gives %v", status, err)
		}
	}
}

func TestACachedReadIsNoOlderThanOneFromTheServer(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		defer f.tap.Hold()()
		f.must(f.other.Update(f.Context(), f.object("a", "2")))
		f.wantListed("a=2 b=1 c=1", &corev1.ConfigMapList{})
		f.wantValue("a", "2", true)
	})
}

func TestWhatChangesDuringTheListOfNewSlotsIsKept(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.must(f.other.Create(f.Context(), f.object("b-gone", "1")))
		f.hold("a")
		events, _ := f.shardedEvents()
		release := f.holdList(func() { f.hooks.Share.Hold(f.slots("a", "b")) })
		f.must(f.other.Update(f.Context(), f.object("b", "2")))
		f.must(f.other.Delete(f.Context(), f.object("b-gone", "")))
		f.must(f.other.Create(f.Context(), f.object("b-new", "1")))
		f.must(f.other.Update(f.Context(), f.object("a", "2")))
		events.await(f.T, "initial a=1", "update a=2") // the slots that stay don't wait for the list

		defer f.tap.Hold()()
		f.must(f.client.Create(f.Context(), f.object("b-ours", "1")))
		release()
		f.wantListed("b=2 b-new=1 b-ours=1", &corev1.ConfigMapList{}, client.InNamespace(f.prefix+"b"))
	})
}

func TestEventsFromBeforeTheListOfNewSlotsChangeNothing(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		events, _ := f.shardedEvents()
		f.tap.Hold()
		f.must(f.other.Update(f.Context(), f.object("b", "2")))
		f.must(f.other.Update(f.Context(), f.object("b", "3")))
		listed := make(chan struct{})
		f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if faultproxy.IsWatch(req) {
				<-listed
			}
			return server.RoundTrip(req)
		})
		f.hold("a", "b")
		f.wantValue("b", "3", false)
		close(listed)
		f.must(f.other.Update(f.Context(), f.object("b", "4")))
		events.await(f.T, "initial a=1", "update b=4")
	})
}

func TestSlotsThatAreListedAfterTheirReplaySendCreates(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		events, replayer := f.shardedEvents()
		release := f.holdList(func() { f.hooks.Share.Hold(f.slots("a", "b")) })
		replayer.Replay(f.Context(), change.Replay{Number: 1, Slots: f.slots("b")})
		release()
		events.await(f.T, "initial a=1", "initial b=1")
	})
}

func TestAnyOtherHandlerHasTheKindWholeBeforeItIsSynced(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		inf, events := f.informer(&corev1.ConfigMap{}), &journal{}
		var registration toolscache.ResourceEventHandlerRegistration
		release := f.holdList(func() { registration, _ = inf.AddEventHandler(events) })
		if registration.HasSynced() || inf.HasSynced() {
			f.Error("synced without the other namespaces")
		}
		release()
		testenv.Eventually(f, "the sync", registration.HasSynced)
		if got := events.all(); len(got) != 3 || !inf.HasSynced() {
			f.Errorf("got %q", got)
		}
		f.hold()
		f.wantValue("c", "1", false)
		if f.logged.count("has added a handler") != 1 {
			f.Errorf("the log doesn't say why: %q", f.logged.all())
		}
	})
}

func TestAListerHasTheWholeKind(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		if keys := f.informer(&corev1.ConfigMap{}).(toolscache.SharedIndexInformer).GetStore().ListKeys(); len(keys) != 3 {
			f.Errorf("got %q", keys)
		}
	})
}

func TestKeepWholeIgnoresTheShare(t *testing.T) {
	onBothServers(t, cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {KeepWhole: true}}}, func(f *splitFixture) {
		f.hold("a")
		f.wantCached(3)
	})
}

func TestListedNamespacesAreSplitToo(t *testing.T) {
	onBothServers(t, cache.Options{DefaultNamespaces: map[string]cache.Config{"a": {}, "b": {}}}, func(f *splitFixture) {
		f.hold("a", "c")
		f.wantCached(1)
		f.wantListed("a=1 b=1", &corev1.ConfigMapList{})
		f.hold("b")
		f.wantCached(1)
		f.wantValue("a", "1", true)
		f.wantValue("b", "1", false)
	})
}

func TestANewLeaderReadsItsShareFromTheServerUntilTheWatchHasCaughtUp(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		release := f.tap.Hold()
		f.must(f.other.Update(f.Context(), f.object("a", "2")))
		lists := f.requests("configmaps", false)
		f.must(handover.Require([]handover.Cache{f.hooks.Caches()[0]}, nil)(f.Context()))
		if value, asked := f.value(f.sourceContext(), "a"); value != "1" || asked || f.requests("configmaps", false) != lists {
			f.Errorf("a sharded controller reads %q, or the share was listed", value)
		}
		f.wantValue("a", "2", true)

		release()
		f.must(f.other.Update(f.Context(), f.object("a", "3")))
		testenv.Eventually(f, "a cached read", func() bool {
			value, asked := f.value(f.Context(), "a")
			return value == "3" && !asked
		})
	})
}
