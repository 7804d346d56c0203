package cache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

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
	for seed, server := range []func(testing.TB) *rest.Config{testenv.Config, testenv.ShardingServer, testenv.Config, testenv.ShardingServer} {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			var opts cache.Options
			if seed == 2 {
				opts.DefaultNamespaces = map[string]cache.Config{"a": {}, "b": {}, "c": {}}
			}
			if seed == 3 {
				opts.DefaultEnableWatchBookmarks = new(false) // and so no streaming
			}
			newMovingWorld(newSplitFixture(t, server(t), opts), uint64(seed)).play()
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
	resume   func() // releases the watches

	mu      sync.Mutex
	handled map[string]string // the values that a sharded handler has last heard
}

func newMovingWorld(f *splitFixture, seed uint64) *movingWorld {
	w := &movingWorld{splitFixture: f, rng: rand.New(rand.NewPCG(seed, 0)), resume: func() {}, handled: map[string]string{}}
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
	// Lists come late, so that much happens during them.
	w.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		response, err := server.RoundTrip(req)
		if req.URL.Query().Has("shardSelector") && !faultproxy.IsWatch(req) {
			time.Sleep(rand.N(100 * time.Millisecond))
		}
		return response, err
	})

	ctx, stop := context.WithCancel(w.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 3 {
		rng := rand.New(rand.NewPCG(w.rng.Uint64(), 0))
		readers.Go(func() {
			for ctx.Err() == nil && !w.Failed() {
				w.read(rng, w.counters[rng.IntN(len(w.counters))])
				time.Sleep(time.Millisecond) // leaves the others a core
			}
		})
	}
	for i := 0; i < 200 && !w.Failed(); i++ {
		switch c := w.counters[w.rng.IntN(len(w.counters))]; w.rng.IntN(16) {
		case 0, 1, 2:
			w.move()
		case 3:
			w.takeOver()
		case 4, 5:
			w.resume()
			w.resume = sync.OnceFunc(w.tap.Hold())
		case 6:
			w.tap.Cut()
		case 7, 8, 9, 10:
			w.write(w.other, c)
		default:
			c.raise(w.write(w.client, c))
			w.read(w.rng, c)
		}
	}
	w.resume()
	w.hold("a", "b", "c")
	w.finish(registration.(change.Replayer))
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

// move gains or loses one namespace, and waits for nothing.
func (w *movingWorld) move() {
	namespace := string(rune('a' + w.rng.IntN(3)))
	if i := slices.Index(w.held, namespace); i >= 0 {
		w.held = slices.Delete(w.held, i, i+1)
	} else {
		w.held = append(w.held, namespace)
	}
	w.hooks.Share.Hold(w.slots(w.held...))
}

// takeOver gains a namespace as a replica does. Its reads must then show all that anyone has written.
func (w *movingWorld) takeOver() {
	namespace := string(rune('a' + w.rng.IntN(3)))
	w.held = slices.DeleteFunc(w.held, func(held string) bool { return held == namespace })
	w.hooks.Share.Hold(w.slots(w.held...))
	w.held = append(w.held, namespace)
	w.hold(w.held...)
	for _, c := range w.counters {
		if c.name[:1] == namespace {
			c.raise(c.begun.Load())
			w.read(w.rng, c)
		}
	}
}

// read checks a Get or a List of one object. Nothing orders the reads of two informers, so each has its own floor.
func (w *movingWorld) read(rng *rand.Rand, c *counter) {
	i := rng.IntN(len(w.forms))
	form, floor := w.forms[i], c.floors[i].Load()
	key, found := client.ObjectKeyFromObject(w.object(c.name, "")), form.new()
	var err error
	how := []string{"Get", "Get", "Get", "Get", "List", "List of all"}[rng.IntN(6)]
	if how == "Get" {
		err = w.client.Get(w.Context(), key, found)
	} else {
		list := form.list.DeepCopyObject().(client.ObjectList)
		err = w.client.List(w.Context(), list, client.InNamespace(map[string]string{"List": key.Namespace}[how]))
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			if item := item.(client.Object); item.GetName() == c.name {
				found = item
			}
			return nil
		})
	}
	if client.IgnoreNotFound(err) != nil || how != "Get" && apierrors.IsNotFound(err) {
		w.Errorf("a %s of %s: %v", how, c.name, err)
		return
	}
	count := number(found.GetLabels()["value"])
	if count == 0 {
		count = (floor + 3) / 4 * 4 // the first time from the floor on at which it is absent
	}
	if count < floor || count > c.begun.Load() {
		w.Errorf("a %s shows %s=%s, which it never was from write %d on", how, c.name, found.GetLabels()["value"], floor)
	}
	raise(&c.floors[i], count)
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
		return !slices.ContainsFunc(w.hooks.Informers(), func(inf *informer.Informer) bool { return inf.Report().Objects != existing })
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
