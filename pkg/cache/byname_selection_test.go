package cache_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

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

// gate holds up one sort of watch while it is locked.
type gate struct{ sync.RWMutex }

type gatedBody struct {
	io.ReadCloser
	gate *gate
}

func (b gatedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}

// hold closes the gate until release is called, or the test ends.
func (g *gate) hold(f *fixture) (release func()) {
	g.Lock()
	release = sync.OnceFunc(g.Unlock)
	context.AfterFunc(f.Context(), release)
	return release
}

// gates puts the watches that open from now on behind one gate for selections, and one for names.
func (f *fixture) gates() (selection, names *gate) {
	selection, names = &gate{}, &gate{}
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		switch {
		case err != nil || !faultproxy.IsWatch(req) || !strings.HasSuffix(req.URL.Path, "/configmaps"):
		case strings.HasPrefix(req.URL.Query().Get("fieldSelector"), "metadata.name="):
			resp.Body = gatedBody{resp.Body, names}
		default:
			resp.Body = gatedBody{resp.Body, selection}
		}
		return resp, err
	})
	return selection, names
}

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
			names.hold(f)
			f.create(f.configMap("a", "in"))
			f.awaitListed("a=in", &corev1.ConfigMapList{})
			release := selection.hold(f)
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
	release := selection.hold(f)
	f.create(f.configMap("a", "in"))
	f.wantValue("a", "in")
	f.wantListed("a=in", &corev1.ConfigMapList{})
	release()
	events.await(t, "add a=in")

	// The selection has yet to deliver an entry that the name has seen undone.
	f.wantValue("b", "absent")
	release = selection.hold(f)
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

func TestReadsNeverGoBackWhileAnObjectEntersAndLeavesTheSelection(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(selectingIn())
	selection, names := f.gates()
	f.create(f.configMap("a", "out"))
	f.start().wantValue("a", "out")

	latest := 0
	saw := func(how string, obj *corev1.ConfigMap) {
		step, _ := strconv.Atoi(obj.Data["step"])
		if step < latest {
			t.Fatalf("after step %d, %s shows %d", latest, how, step)
		}
		latest = step
	}
	random, release := rand.New(rand.NewPCG(1, 2)), func() {}
	for step := 1; step <= 150; step++ {
		if random.IntN(4) == 0 {
			release()
			release = []*gate{selection, names, {}}[random.IntN(3)].hold(f)
		}
		writer, own := f.other, random.IntN(5) == 0
		if own {
			writer = f.client
		}
		patch := fmt.Sprintf(`{"metadata":{"labels":{"value":%q}},"data":{"step":"%d"}}`, []string{"in", "out"}[random.IntN(2)], step)
		f.must(writer.Patch(t.Context(), f.configMap("a", ""), client.RawPatch(types.MergePatchType, []byte(patch))))
		if own {
			latest = step
		}
		for range random.IntN(20) {
			var got corev1.ConfigMap
			var list corev1.ConfigMapList
			if random.IntN(2) == 0 {
				f.must(f.client.Get(f.inReconcile(), f.key("a"), &got))
				saw("a Get", &got)
			} else if f.must(f.client.List(f.inReconcile(), &list)); len(list.Items) > 0 {
				saw("a List", &list.Items[0])
			}
		}
	}
}
