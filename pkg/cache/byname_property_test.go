package cache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
)

// history is every state that the server has had under one name.
type history struct {
	states []string // "absent", or a value of the label and a number, as in "in 7"
	seen   int      // no read may show an earlier one
}

func (h *history) latest() string { return h.states[len(h.states)-1] }

// saw reports whether a state that fits is no older than all that was seen before.
func (h *history) saw(fits func(state string) bool) bool {
	i := slices.IndexFunc(h.states[h.seen:], fits)
	h.seen += max(i, 0)
	return i >= 0
}

func stateOf(cm *corev1.ConfigMap) string { return cm.Labels["value"] + " " + cm.Data["step"] }

// nameRun is a random run of writes, faults and reads.
type nameRun struct {
	*fixture
	selection, names *gate
	loseResponses    atomic.Bool // of writes
	expire           atomic.Bool // the watches that try to resume

	random    *rand.Rand
	histories map[string]*history
	steps     []string
}

func (r *nameRun) handle(req *http.Request, server http.RoundTripper) (*http.Response, error) {
	switch {
	case r.loseResponses.Load() && req.Method != http.MethodGet:
		return storedThen(unavailable)(req, server)
	case r.expire.Load() && faultproxy.IsWatch(req) && !req.URL.Query().Has("sendInitialEvents"):
		return faultproxy.Refuse(req, apierrors.NewResourceExpired("too old").ErrStatus)
	}
	return behindGates(r.selection, r.names)(req, server)
}

func (r *nameRun) note(format string, args ...any) {
	r.steps = append(r.steps, fmt.Sprintf(format, args...))
}

func (r *nameRun) state(ctx context.Context, name string) string {
	var cm corev1.ConfigMap
	if got := outcome(ctx, r.client, r.key(name), &cm); cm.Name == "" {
		return got
	}
	return stateOf(&cm)
}

func (r *nameRun) write(name string) {
	h, cm := r.histories[name], r.configMap(name, []string{"in", "out"}[r.random.IntN(2)])
	cm.Data = map[string]string{"step": fmt.Sprint(len(r.steps))}
	writer, own, lost, state := r.other, r.random.IntN(4) == 0, r.random.IntN(3) == 0, stateOf(cm)
	if own {
		writer = r.client
	}
	r.loseResponses.Store(lost)
	var err error
	switch {
	case h.latest() == "absent":
		err = writer.Create(r.Context(), cm)
	case r.random.IntN(3) == 0:
		state, err = "absent", writer.Delete(r.Context(), cm)
	default:
		err = writer.Update(r.Context(), cm)
	}
	if !apierrors.IsServiceUnavailable(err) {
		r.must(err)
	}
	r.note("%s becomes %s (own: %t, error: %v)", name, state, own, err)
	if h.states = append(h.states, state); own {
		h.seen = len(h.states) - 1
	}
}

func (r *nameRun) check(how, name, got string, fits func(string) bool) {
	r.note("%s shows %s as %s", how, name, got)
	if h := r.histories[name]; !h.saw(fits) {
		r.Fatalf("%s has gone back from %q:\n%s", name, h.states[h.seen], strings.Join(r.steps, "\n"))
	}
}

func (r *nameRun) get(name string) {
	got := r.state(r.inReconcile(), name)
	r.check("a Get", name, got, func(state string) bool { return state == got })
}

func (r *nameRun) list() {
	var list corev1.ConfigMapList
	r.must(r.client.List(r.inReconcile(), &list))
	for name := range r.histories {
		if i := slices.IndexFunc(list.Items, func(cm corev1.ConfigMap) bool { return cm.Name == name }); i < 0 {
			r.check("a List", name, "not selected", func(state string) bool { return !strings.HasPrefix(state, "in") })
		} else {
			got := stateOf(&list.Items[i])
			r.check("a List", name, got, func(state string) bool { return state == got && strings.HasPrefix(state, "in") })
		}
	}
}

// moveGates holds up the selection, the names, or both.
func (r *nameRun) moveGates() {
	n := r.random.IntN(3)
	r.selection.closed.Store(n != 0)
	r.names.closed.Store(n != 1)
	r.note("held: %s", []string{"the names", "the selection", "all watches"}[n])
}

// disturbances returns a random half of them, since some hide what others would bring out.
func (r *nameRun) disturbances() []func() {
	some := slices.DeleteFunc([]func(){
		func() {
			r.selection.ajar.Store(true)
			r.note("an event of the selection may pass")
		},
		func() {
			r.names.ajar.Store(true)
			r.note("an event of a name may pass")
		},
		func() {
			r.expire.Store(r.random.IntN(2) == 0)
			r.note("%d watches are cut (for good: %t)", r.tap.Cut(), r.expire.Load())
		},
		func() {
			r.letNamesIdle()
			r.note("idle names end")
		},
		func() {
			r.doubtNames()
			r.note("a hand-over from a replica that wrote nothing")
		},
		func() {
			handover.Require([]handover.Cache{r.cache.(hooks.Cache)}, nil)
			r.note("a hand-over without a note")
			for _, h := range r.histories {
				h.seen = len(h.states) - 1
			}
		},
	}, func(func()) bool { return r.random.IntN(2) == 0 })
	return append(some, r.moveGates)
}

// Reads show states that the server has had, and never go back behind an earlier read, an own
// write or a hand-over. In the end they are current, and so is a key that tracks its read.
func TestReadsByNameFollowTheServersHistory(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := &nameRun{fixture: newFixture(t), selection: &gate{}, names: &gate{}, random: rand.New(rand.NewPCG(seed, 0)), histories: map[string]*history{}}
			names, selects := []string{"tracked", "busy", "busy", "busy", "quiet"}, seed%4 > 0
			for _, name := range names {
				r.histories[name] = &history{states: []string{"absent"}}
			}
			key := r.track(map[bool]cache.Options{true: selectingIn(), false: configMapsByName()}[selects], r.state)
			r.tap.Handle(r.handle)
			key.run("tracked")
			key.awaitLast(t, "absent")

			disturbances := r.disturbances()
			for range 400 {
				switch name, n := names[r.random.IntN(len(names))], r.random.IntN(10); {
				case n < 3:
					r.write(name)
				case n < 4:
					disturbances[r.random.IntN(len(disturbances))]()
				case n < 7 && selects:
					r.list()
				default:
					r.get(name)
				}
			}

			r.selection.closed.Store(false)
			r.names.closed.Store(false)
			testenv.Eventually(t, "the key to have read the latest state", func() bool {
				read := key.all()
				return read[len(read)-1] == r.histories["tracked"].latest()
			})
			for name, h := range r.histories {
				testenv.Eventually(t, name+" to be current", func() bool {
					r.get(name)
					return r.state(t.Context(), name) == h.latest()
				})
			}
		})
	}
}
