package link

import (
	"slices"
	"testing"

	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
)

type named struct {
	change.Object
	name string
}

func (n named) Key() types.NamespacedName { return types.NamespacedName{Name: n.name} }

// wrapper is a controller's queue behind one of the user's.
type wrapper struct {
	workqueue.TypedRateLimitingInterface[string]
	link *Link
	log  []string // each key with the object of its cause, and each warning
}

func newWrapper() *wrapper {
	w := &wrapper{}
	w.link = &Link{Source: &schedule.Source{}, Log: funcr.New(func(string, string) { w.log = append(w.log, "warning") }, funcr.Options{})}
	w.TypedRateLimitingInterface = &Queue[string]{Target: &Target[string]{
		Link:   w.link,
		NameOf: func(key string) types.NamespacedName { return types.NamespacedName{Name: key} },
		Schedule: func(key string, c schedule.Cause, _ keyqueue.AddOpts) {
			if c.Inferred {
				key += " for " + c.Change.New.Key().Name
			}
			w.log = append(w.log, key)
		},
	}}
	return w
}

func (w *wrapper) handling(object string) (done func()) {
	_, done = Handling[string](w.link, w, schedule.Cause{Change: change.Event{New: named{name: object}}}, nil)
	return done
}

func TestKeysGetTheCauseOfAnEventInFlightOnlyWhereThatIsLikely(t *testing.T) {
	for name, c := range map[string]struct {
		act  func(*wrapper)
		want []string
	}{
		"the only event explains any key, but each once": {func(w *wrapper) {
			defer w.handling("child")()
			w.Add("a")
			w.Add("b")
			w.Add("a")
		}, []string{"a for child", "b for child", "a"}},
		"of several events, only that of the key's own object": {func(w *wrapper) {
			defer w.handling("a")()
			defer w.handling("b")()
			w.Add("b")
			w.Add("a")
			w.Add("owner")
			w.Add("owner")
		}, []string{"b for b", "a for a", "warning", "owner", "owner"}},
		"keys of the wrapper's own change nothing": {func(w *wrapper) {
			for range 2 {
				w.Add("tick")
				done := w.handling("a")
				w.Add("a")
				done()
			}
		}, []string{"tick", "a for a", "tick", "a for a"}},
		"but then one that comes during another object's event may be such a key": {func(w *wrapper) {
			done := w.handling("child")
			w.Add("owner")
			done()
			w.Add("tick")
			defer w.handling("child")()
			w.Add("owner")
			w.Add("tick")
		}, []string{"owner for child", "tick", "warning", "owner", "tick"}},
		"none once a key has come after its event": {func(w *wrapper) {
			w.handling("a")()
			w.Add("a")
			defer w.handling("b")()
			w.Add("b")
		}, []string{"warning", "a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWrapper()
			if c.act(w); !slices.Equal(w.log, c.want) {
				t.Errorf("got %q, want %q", w.log, c.want)
			}
		})
	}
}
