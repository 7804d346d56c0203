package cache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// A seed chooses the steps of one goroutine, which writes, moves slots and disturbs the watches. Others read all the while.
func TestNoReadGoesBackWhileSlotsComeAndGo(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct {
		server func(testing.TB) *rest.Config
		opts   cache.Options
	}{
		{testenv.Config, cache.Options{}},
		{testenv.ShardingServer, cache.Options{}},
		{testenv.Config, cache.Options{NamespaceSelector: labels.Everything()}},
		{testenv.ShardingServer, cache.Options{DefaultEnableWatchBookmarks: new(false)}}, // and so no streaming
	} {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			newMovingWorld(newSplitFixture(t, c.server(t), c.opts), uint64(seed)).play()
		})
	}
}

// counter is an object whose value counts its writes. While that is a multiple of 4, it is deleted.
type counter struct {
	name   string
	begun  atomic.Int64    // no read can show more
	floors [2]atomic.Int64 // by form: no read that begins now may show less
}

func absentAt(count int64) bool { return count%4 == 0 }

func (c *counter) raise(to int64) {
	for i := range c.floors {
		raise(&c.floors[i], to)
	}
}

func raise(floor *atomic.Int64, to int64) {
	for old := floor.Load(); old < to && !floor.CompareAndSwap(old, to); {
		old = floor.Load()
	}
}

type movingWorld struct {
	*splitFixture
	rng      *rand.Rand
	forms    []form
	counters []*counter
	held     []string

	stalled atomic.Bool              // the watches that have resumed bring nothing
	expire  atomic.Bool              // the next watch that resumes is too old
	late    atomic.Pointer[lateList] // nil unless a list is to be kept back

	mu      sync.Mutex
	handled map[string]string // the values that a sharded handler has last heard
}

// lateList is the list of one namespace's slot, whose answer the typed informer gets late.
type lateList struct {
	selector        string
	taken, released chan struct{}
}

func newMovingWorld(f *splitFixture, seed uint64) *movingWorld {
	// With the slot of z, which stays, a gain needs no whole list.
	w := &movingWorld{splitFixture: f, rng: rand.New(rand.NewPCG(seed, 0)), held: []string{"z", "a", "b"}, handled: map[string]string{}}
	w.forms = slices.Delete(formsOf(configMapKind), 1, 2)
	for _, name := range []string{"a", "b", "c", "a2", "b2", "c2"} {
		c := &counter{name: name}
		if len(name) == 1 { // the fixture has made it
			c.begun.Store(1)
			c.raise(1)
		}
		w.counters = append(w.counters, c)
	}
	return w
}

func (w *movingWorld) play() {
	registration, err := w.informer(&corev1.ConfigMap{}).AddEventHandler(worldHandler{w})
	w.must(err)
	w.informer(w.forms[1].object)
	w.tap.Handle(w.disturb)
	w.hold(w.held...)

	ctx, stop := context.WithCancel(w.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 2 {
		rng := rand.New(rand.NewPCG(w.rng.Uint64(), 0))
		readers.Go(func() {
			// They make no List of all namespaces, which would mend what the steps are to find.
			for backoff.Sleep(ctx, 5*time.Millisecond) && !w.Failed() {
				w.read(pickOne(rng, 0, 1), pickOne(rng, byGet, byGet, byList), pickOne(rng, w.counters...))
			}
		})
	}
	for i := 0; i < 25 && !w.Failed(); i++ {
		w.stalled.Store(w.rng.IntN(3) > 0)
		pickOne(w.rng, w.move, w.cut, w.takeOver, w.takeOver, w.takeOver, w.readAround, w.readAround)()
	}
	w.stalled.Store(false)
	w.hold("a", "b", "c")
	w.finish(registration.(change.Replayer))
}

func pickOne[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (w *movingWorld) disturb(req *http.Request, server http.RoundTripper) (*http.Response, error) {
	query, watch := req.URL.Query(), faultproxy.IsWatch(req) && strings.HasSuffix(req.URL.Path, "/configmaps")
	resumes := watch && !query.Has("sendInitialEvents")
	if resumes && w.expire.Swap(false) {
		return faultproxy.Refuse(req, apierrors.NewResourceExpired("too old").ErrStatus)
	}
	response, err := server.RoundTrip(req)
	switch late := w.late.Load(); {
	case err != nil:
	case resumes:
		response.Body = stallingBody{response.Body, req.Context(), &w.stalled}
	case late != nil && query.Get("shardSelector") == late.selector && !strings.Contains(req.Header.Get("Accept"), "Metadata") && w.late.CompareAndSwap(late, nil):
		close(late.taken)
		<-late.released
	}
	return response, err
}

type stallingBody struct {
	io.ReadCloser
	ctx     context.Context
	stalled *atomic.Bool
}

func (b stallingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for b.stalled.Load() {
		if !backoff.Sleep(b.ctx, time.Millisecond) {
			return 0, b.ctx.Err()
		}
	}
	return n, err
}

// writeSome has us and someone else write a few of the objects.
func (w *movingWorld) writeSome(counters []*counter) {
	for range 1 + w.rng.IntN(4) {
		if c := pickOne(w.rng, counters...); w.rng.IntN(2) == 0 {
			c.raise(w.write(w.client, c))
		} else {
			w.write(w.other, c)
		}
	}
}

// readAround checks the cached reads that follow a List from the server.
func (w *movingWorld) readAround() {
	w.writeSome(w.counters)
	w.writeSome(w.counters)
	w.read(0, byListOfAll, w.counters...)
	for _, c := range w.counters {
		if slices.Contains(w.held, c.name[:1]) {
			w.read(0, byGet, c)
		}
	}
}

func (w *movingWorld) write(by client.Client, c *counter) (count int64) {
	count = c.begun.Add(1)
	switch obj := w.object(c.name, strconv.FormatInt(count, 10)); {
	case absentAt(count) && count%8 == 0:
		w.must(by.DeleteAllOf(w.Context(), obj, client.InNamespace(obj.Namespace), client.MatchingFields{"metadata.name": c.name}))
	case absentAt(count):
		w.must(by.Delete(w.Context(), obj))
	case absentAt(count - 1):
		w.must(by.Create(w.Context(), obj))
	default:
		w.must(by.Update(w.Context(), obj))
	}
	return count
}

// cut breaks the watches. Sometimes the server has forgotten the version that one of them resumes from.
func (w *movingWorld) cut() {
	w.expire.Store(w.rng.IntN(3) == 0)
	w.tap.Cut("configmaps")
}

// move gains or loses one namespace, and waits for nothing.
func (w *movingWorld) move() {
	namespace := pickOne(w.rng, "a", "b", "c")
	if i := slices.Index(w.held, namespace); i >= 0 {
		w.held = slices.Delete(w.held, i, i+1)
	} else {
		w.held = append(w.held, namespace)
	}
	w.hooks.Share.Hold(w.slots(w.held...))
}

// takeOver gains a namespace as a replica does, with writes before, during and after its list.
func (w *movingWorld) takeOver() {
	namespace := pickOne(w.rng, "a", "b", "c")
	counters := slices.DeleteFunc(slices.Clone(w.counters), func(c *counter) bool { return c.name[:1] != namespace })
	w.held = slices.DeleteFunc(w.held, func(held string) bool { return held == namespace })
	w.hold(w.held...)
	w.writeSome(counters)

	late := &lateList{w.slots(namespace).Selector(), make(chan struct{}), make(chan struct{})}
	w.late.Store(late)
	w.held = append(w.held, namespace)
	w.hooks.Share.Hold(w.slots(w.held...))
	for _, c := range counters {
		c.raise(c.begun.Load()) // no start may be stale
	}
	listed := make(chan error)
	go func() { listed <- w.hooks.Share.Await(w.Context()) }()
	select {
	case <-late.taken:
		w.writeSome(counters)
		w.stalled.Store(w.rng.IntN(2) == 0)
		w.writeSome(w.counters)
		close(late.released)
		w.must(<-listed)
	case err := <-listed: // by a whole list
		close(late.released)
		w.must(err)
	}
	for _, c := range counters {
		w.read(0, byGet, c)
	}
	w.writeSome(counters)
}

const byGet, byList, byListOfAll = "Get", "List", "List of all namespaces"

// read checks what one read shows of the objects. Nothing orders the reads of two forms, so each has its own floor.
func (w *movingWorld) read(form int, how string, counters ...*counter) {
	floors, shown := map[*counter]int64{}, map[string]int64{}
	for _, c := range counters {
		floors[c] = c.floors[form].Load()
	}
	note := func(obj runtime.Object) error {
		shown[obj.(client.Object).GetName()] = number(obj.(client.Object).GetLabels()["value"])
		return nil
	}
	key := client.ObjectKeyFromObject(w.object(counters[0].name, ""))
	obj, list := w.forms[form].new(), w.forms[form].list.DeepCopyObject().(client.ObjectList)
	var err error
	switch how {
	case byGet:
		err = errors.Join(client.IgnoreNotFound(w.client.Get(w.inReconcile(), key, obj)), note(obj))
	case byList:
		err = errors.Join(w.client.List(w.inReconcile(), list, client.InNamespace(key.Namespace)), meta.EachListItem(list, note))
	case byListOfAll:
		err = errors.Join(w.client.List(w.inReconcile(), list), meta.EachListItem(list, note))
	}
	if err != nil {
		w.Errorf("a %s for %s: %v", how, key.Name, err)
		return
	}
	for c, floor := range floors {
		count := cmp.Or(shown[c.name], (floor+3)/4*4) // or the first time from the floor on at which it is absent
		if count < floor || count > c.begun.Load() {
			w.Errorf("a %s shows %s=%d, which it never was from write %d on", how, c.name, shown[c.name], floor)
		}
		raise(&c.floors[form], count)
	}
}

// finish waits until the cache, and a handler that gets a replay, have just what the server has.
func (w *movingWorld) finish(replayer change.Replayer) {
	replayer.Replay(w.Context(), change.Replay{Number: 1})
	testenv.Eventually(w, "the last state", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		existing := 0
		for _, c := range w.counters {
			if count := c.begun.Load(); !absentAt(count) {
				if existing++; w.handled[c.name] != strconv.FormatInt(count, 10) {
					return false
				}
			}
		}
		return !slices.ContainsFunc(w.hooks.Informers(), func(inf *informer.Informer) bool {
			return inf.Kind() == configMapKind && inf.Report().Objects != existing
		})
	})
}

// worldHandler is the world as a sharded controller's handler.
type worldHandler struct{ *movingWorld }

func (h worldHandler) Context() context.Context { return h.sourceContext() }

func (w *movingWorld) OnAdd(obj any, _ bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	added := obj.(*corev1.ConfigMap)
	if number(added.Labels["value"]) < number(w.handled[added.Name]) {
		w.Errorf("the handler gets %s after the value %s", describe(added), w.handled[added.Name])
	}
	w.handled[added.Name] = added.Labels["value"]
}

func (w *movingWorld) OnUpdate(old, updated any) {
	if describe(old.(client.Object)) == describe(updated.(client.Object)) {
		w.Errorf("the handler gets %s twice", describe(old.(client.Object)))
	}
	w.OnAdd(updated, false)
}

func (w *movingWorld) OnDelete(obj any) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	deleted := obj.(*corev1.ConfigMap)
	c := w.counters[slices.IndexFunc(w.counters, func(c *counter) bool { return c.name == deleted.Name })]
	if c.begun.Load()/4 == number(deleted.Labels["value"])/4 {
		w.Errorf("the handler gets a delete of %s, which exists", describe(deleted))
	}
}

// number is zero for an object that is absent.
func number(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}
