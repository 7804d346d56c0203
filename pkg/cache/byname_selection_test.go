package cache_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// selectingIn has the ConfigMaps whose value is "in", and others by name.
func selectingIn() cache.Options {
	return byName(&corev1.ConfigMap{}, cache.ByObject{Label: valueIs("in")})
}

// gate holds back the events of one sort of watch while it is closed, but never an initial list.
type gate struct {
	closed atomic.Bool
	ajar   atomic.Bool // one event may pass
}

func (g *gate) hold() (release func()) {
	g.closed.Store(true)
	return func() { g.closed.Store(false) }
}

// gatedBody is a watch in protobuf, whose events go through a gate one by one.
type gatedBody struct {
	io.ReadCloser
	ctx     context.Context
	gate    *gate
	listing bool
	event   bytes.Buffer
}

func (b *gatedBody) Read(p []byte) (int, error) {
	if b.event.Len() == 0 {
		if _, err := io.CopyN(&b.event, b.ReadCloser, 4); err != nil {
			return 0, err
		}
		if _, err := io.CopyN(&b.event, b.ReadCloser, int64(binary.BigEndian.Uint32(b.event.Bytes()))); err != nil {
			return 0, err
		}
		for !b.listing && b.gate.closed.Load() && b.ctx.Err() == nil && !b.gate.ajar.Swap(false) {
			time.Sleep(time.Millisecond)
		}
		b.listing = b.listing && !bytes.Contains(b.event.Bytes(), []byte(metav1.InitialEventsAnnotationKey))
	}
	return b.event.Read(p)
}

func behindGates(selection, names *gate) faultproxy.Handler {
	return func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		if query := req.URL.Query(); err == nil && resp.StatusCode == http.StatusOK && faultproxy.IsWatch(req) {
			body := &gatedBody{ReadCloser: resp.Body, ctx: req.Context(), gate: selection, listing: query.Has("sendInitialEvents")}
			if query.Has("fieldSelector") {
				body.gate = names
			}
			resp.Body = body
		}
		return resp, err
	}
}

// gates puts the watches that open from now on behind one gate for selections, and one for names.
func (f *fixture) gates() (selection, names *gate) {
	selection, names = &gate{}, &gate{}
	f.tap.Handle(behindGates(selection, names))
	return selection, names
}

// doubtNames is a hand-over with a note that the selection has already reached.
func (f *fixture) doubtNames() { f.cache.(hooks.Cache).Informers()[0].Partitions()[0].Require(1) }

func TestASelectionServesListsHandlersAndIndexesAndNamesServeTheRest(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(f.configMap("a", "in"), f.configMap("b", "out"))
	f.build(selectingIn()).start()
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "any", func(client.Object) []string { return []string{"yes"} }))
	f.wantValue("a", "in")
	f.wantNames(0)
	f.wantValue("b", "out")
	events := f.events(&corev1.ConfigMap{})
	f.change("b", "still-out")
	f.awaitValue("b", "still-out")
	f.wantListed("a=in", &corev1.ConfigMapList{})
	f.wantListed("a=in", &corev1.ConfigMapList{}, client.MatchingFields{"any": "yes"})
	if err := f.client.Get(t.Context(), f.key("c"), &corev1.ConfigMap{}); err == nil || strings.Contains(fmt.Sprintf("%#v", err), string(hooks.CauseFiltered)) {
		t.Errorf("a missing object gave %#v", err)
	}

	f.change("b", "in")
	f.change("a", "out")
	events.await(t, "initial a=in", "add b=in", "delete a=in")
	f.wantValue("a", "out")
	f.wantValue("b", "in")
	f.wantListed("b=in", &corev1.ConfigMapList{})
}

func TestByNameLooksBeyondAFieldSelectorAndTheDefaults(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(&corev1.Secret{ObjectMeta: f.meta("ours", "1"), Type: "example.com/ours"}, &corev1.Secret{ObjectMeta: f.meta("theirs", "1")})
	opts := byName(&corev1.Secret{}, cache.ByObject{})
	opts.DefaultFieldSelector = fields.OneTermEqualSelector("type", "example.com/ours")
	f.build(opts).start()
	theirs := &corev1.Secret{}
	f.must(f.client.Get(t.Context(), f.key("theirs"), theirs))
	f.must(f.other.Patch(t.Context(), theirs, setValue("2")))
	testenv.Eventually(t, "the change", func() bool { return outcome(t.Context(), f.client, f.key("theirs"), theirs) == "2" })
	f.wantListed("ours=1", &corev1.SecretList{})
}

func TestAnObjectThatLeavesTheSelectionIsFoundThoughItsNameLags(t *testing.T) {
	t.Parallel()
	for name, learn := range map[string]func(f *fixture, release func()){
		"from an event":  func(_ *fixture, release func()) { release() },
		"from a refresh": func(f *fixture, _ func()) { f.cache.(hooks.Cache).Informers()[0].Partitions()[0].Require(1 << 62) },
		"from a relist": func(f *fixture, release func()) {
			f.breakWatchesForGood()
			release()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t).build(selectingIn())
			selection, names := f.gates()
			f.start().wantValue("a", "absent")
			names.hold()
			f.create(f.configMap("a", "in"))
			f.awaitListed("a=in", &corev1.ConfigMapList{})
			release := selection.hold()
			f.change("a", "out")
			learn(f, release)
			f.awaitListed("", &corev1.ConfigMapList{})
			f.wantValue("a", "out")
		})
	}
}

func TestASelectionThatLagsShowsWhatWasReadByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(selectingIn())
	selection, _ := f.gates()
	events := f.start().events(&corev1.ConfigMap{})
	release := selection.hold()
	f.create(f.configMap("a", "in"))
	f.wantValue("a", "in")
	f.wantListed("a=in", &corev1.ConfigMapList{})
	release()
	events.await(t, "add a=in")

	// The selection has yet to deliver an entry that the name has seen undone.
	f.wantValue("b", "absent")
	release = selection.hold()
	b := f.configMap("b", "in")
	f.create(b)
	f.must(f.other.Patch(t.Context(), b, setValue("out")))
	testenv.Eventually(t, "the name to have both", func() bool {
		origin := f.cache.(hooks.Cache).Informers()[0].OriginOf(f.key("b")) // unlike a Get, this tells the selection nothing
		return origin != nil && fmt.Sprint(origin.Version()) == b.ResourceVersion
	})
	f.wantValue("b", "out")
	release()
	testenv.Eventually(t, "the events", func() bool {
		f.wantValue("b", "out")
		return len(events.all()) >= 3
	})
	events.await(t, "add a=in", "add b=in", "delete b=in")
}

func TestASelectionThatLagsShowsTheSuccessorOfWhatWeDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(selectingIn())
	selection, _ := f.gates()
	f.start().wantValue("a", "absent")
	selection.hold()
	f.must(f.client.Create(t.Context(), f.configMap("a", "in")))
	f.must(f.client.Delete(t.Context(), f.configMap("a", "")))
	first := len(f.tap.Requests())
	f.wantValue("a", "absent")
	f.wantValue("a", "absent")
	if asked := f.askedSince(first); len(asked) > 0 {
		t.Errorf("after a delete, the cache asked for %q", asked)
	}
	f.create(f.configMap("a", "in"))
	f.awaitValue("a", "in")
	f.wantListed("a=in", &corev1.ConfigMapList{})
}

func TestANameThatLagsBringsBackNothingThatAListHasFoundDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(selectingIn())
	selection, names := f.gates()
	f.start().wantValue("a", "absent")
	selection.hold()
	f.must(f.client.Create(t.Context(), f.configMap("a", "in")))
	f.must(f.client.Delete(t.Context(), f.configMap("a", "")))
	f.create(f.configMap("a", "in"))
	f.awaitValue("a", "in") // the selection can't tell whether this came after our delete, and has to ask
	names.hold()
	f.must(f.other.Delete(t.Context(), f.configMap("a", "")))
	var list corev1.ConfigMapList
	if f.must(f.client.List(f.inReconcile(), &list)); len(list.Items) > 0 {
		t.Fatalf("the List has %s", describeAll(&list))
	}
	f.wantValue("a", "absent")
}

func TestASelectionThatLagsBringsBackNothingThatANameHasFoundDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(selectingIn())
	selection, names := f.gates()
	f.create(f.configMap("a", "out"))
	events := f.start().events(&corev1.ConfigMap{})
	f.wantValue("a", "out")
	selection.hold()
	names.hold()
	f.change("a", "in")
	f.must(f.other.Delete(t.Context(), f.configMap("a", "")))
	f.doubtNames()
	f.wantValue("a", "absent")
	selection.ajar.Store(true)
	events.await(t, "add a=in")
	f.wantValue("a", "absent")
}
