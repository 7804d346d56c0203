package children_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/reconcile"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property test")
	seeds     = flag.Uint64("seeds", 3, "how many seeds it plays")
	patience  = flag.Duration("patience", 2*time.Minute, "how long it waits for the operator")
)

// A controller is given random wishes, while others edit its children and it restarts. It must then
// converge with no further prompt, and rest. The seed fixes the steps, but not how they interleave with the runs.
func TestChildrenConvergeAndThenRest(t *testing.T) {
	t.Parallel()
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			g := newGame(t, seed)
			for range 4 {
				for range 12 {
					g.step()
				}
				g.await("converge", g.converged)
				g.checkRest()
			}
			if g.edits == 0 {
				t.Error("the server has refused every edit")
			}
		})
	}
}

// game is one seed's operator, and what the test knows of its children.
type game struct {
	*world
	dice
	slots   []*slot
	running bool
	release []func() // of the watches that are held
	edits   int
	// shared are values of ours that someone has written too, and that may therefore stay.
	shared sets.Set[string]

	mu     sync.Mutex // guards what the reconciler uses: the rest, and each slot's wish
	wishes int        // counts their changes
	last   outcome
}

// slot is a child that may come and go.
type slot struct {
	example *unstructured.Unstructured // its kind and key
	shape   shape
	wish    *unstructured.Unstructured // nil while it is not wanted
	typed   bool

	// uid is that of the object that must stay, if that is known. theirs is the JSON that others have put into it.
	uid    types.UID
	theirs map[*foreignField]string
}

// outcome is that of a run.
type outcome struct {
	wishes, requests int
	versions         map[*slot]string
	err              error
}

func newGame(t *testing.T, seed uint64) *game {
	g := &game{world: newWorld(t), dice: dice{Rand: rand.New(rand.NewPCG(seed, 0)), serial: new(0)}, shared: sets.New[string]()}
	g.installGadgets()
	elsewhere := testenv.Namespace(t)
	for _, shape := range shapes {
		namespaces := []string{g.namespace, elsewhere}
		if shape.kind.Kind == "ClusterGadget" {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			s := &slot{example: &unstructured.Unstructured{}, shape: shape}
			s.example.SetGroupVersionKind(shape.kind)
			s.example.SetNamespace(namespace)
			s.example.SetName(g.namespace)
			g.slots = append(g.slots, s)
			g.rewish(s)
		}
	}
	g.start()
	g.await("converge", g.converged)
	return g
}

func (g *game) step() {
	s := pick(g.dice, g.slots...)
	switch n := g.IntN(20); {
	case n < 4:
		g.rewish(s)
		g.prompt()
	case n < 7 && s.wish != nil:
		g.drift(s) // and a new wish before the repair
		g.rewish(s)
		g.prompt()
	case n < 12:
		g.drift(s)
	case n < 16:
		g.addTheirs(s)
	case n < 17:
		g.t.Logf("delete %s", s)
		g.must(client.IgnoreNotFound(g.other.Delete(g.t.Context(), s.example.DeepCopy())))
		s.uid, s.theirs = "", nil
	case n < 18:
		g.t.Log("hold the watches")
		g.release = append(g.release, g.tap.Hold(s.shape.resource()))
	case g.running:
		g.t.Log("stop")
		g.stop()
		g.running = false
	default:
		g.start()
	}
}

func (s *slot) String() string {
	return s.shape.kind.Kind + " " + client.ObjectKeyFromObject(s.example).String()
}

func (g *game) rewish(s *slot) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wishes++
	switch n := g.IntN(5); {
	case n == 0:
		g.t.Logf("drop %s", s)
		s.wish, s.uid, s.theirs = nil, "", nil
		return
	case n < 3 && s.wish != nil:
		g.tweak(s)
	default:
		s.typed = g.other.Scheme().Recognizes(s.shape.kind) && g.IntN(2) == 0
		s.wish = g.wishFor(s)
	}
	g.t.Logf("want, typed=%t: %s", s.typed, g.toJSON(s.wish))
}

// prompt changes the owner.
func (g *game) prompt() {
	g.must(g.other.Patch(g.t.Context(), g.owner.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"color":%q}}`, g.word("prompt")))))
}

func (g *game) start() {
	g.t.Log("start")
	g.restart()
	g.running = true
	c, tap := g.mgr.GetClient(), g.tap
	g.must(builder.ControllerManagedBy(g.mgr).Named(g.namespace).For(&testapi.Widget{}).Complete(reconcile.AsReconciler(c, onWidget(
		func(ctx context.Context, owner *testapi.Widget) error {
			if owner.UID != g.owner.UID {
				return nil
			}
			g.mu.Lock()
			defer g.mu.Unlock()
			before := len(requestsIn(tap))
			g.last = outcome{wishes: g.wishes, versions: map[*slot]string{}}
			g.last.err = g.reconcile(ctx, c, owner)
			g.last.requests = len(requestsIn(tap)) - before
			return g.last.err
		}))))
}

func (g *game) reconcile(ctx context.Context, c client.Client, owner *testapi.Widget) error {
	var kinds []client.Object
	for _, s := range g.slots {
		kinds = append(kinds, s.example)
	}
	set := children.For(c, owner, kinds...)
	for _, s := range g.slots {
		if s.wish == nil {
			continue
		}
		var obj client.Object = s.wish.DeepCopy()
		if s.typed {
			typed, err := c.Scheme().New(s.shape.kind)
			if err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(s.wish.Object, typed)); err != nil {
				return err
			}
			obj = typed.(client.Object)
		}
		if err := set.Apply(ctx, obj); err != nil {
			return err
		}
		g.last.versions[s] = obj.GetResourceVersion()
	}
	return set.Prune(ctx)
}

func (g *game) lastRun() outcome {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.last
}

// await lets the operator work undisturbed until check has no complaint.
func (g *game) await(what string, check func() error) {
	g.t.Helper()
	for _, release := range g.release {
		release()
	}
	if g.release = nil; !g.running {
		g.start()
	}
	var complaint error
	if wait.PollUntilContextTimeout(g.t.Context(), 20*time.Millisecond, *patience, true, func(context.Context) (bool, error) {
		complaint = check()
		return complaint == nil, nil
	}) != nil {
		g.t.Fatalf("it does not %s: %v\nits last run gave: %v", what, complaint, g.lastRun().err)
	}
}

// live returns nil if there is no such object.
func (g *game) live(s *slot) *unstructured.Unstructured {
	obj := s.example.DeepCopy()
	err := g.other.Get(g.t.Context(), client.ObjectKeyFromObject(obj), obj)
	if g.must(client.IgnoreNotFound(err)); err != nil {
		return nil
	}
	return obj
}

// converged also demands that the operator has seen the last change of each child, which must have woken it.
func (g *game) converged() error {
	run := g.lastRun()
	if run.err != nil || run.wishes != g.wishes {
		return errors.New("no run has succeeded with the present wishes")
	}
	found := map[*slot]*unstructured.Unstructured{}
	for _, s := range g.slots {
		switch found[s] = g.live(s); {
		case (found[s] == nil) != (s.wish == nil):
			return fmt.Errorf("that %s exists should be %t", s, s.wish != nil)
		case found[s] != nil && found[s].GetResourceVersion() != run.versions[s]:
			return fmt.Errorf("no run has seen the last change of %s", s)
		}
	}
	for s, live := range found {
		if live != nil {
			if err := g.judge(s, live); err != nil {
				return fmt.Errorf("%s: %w, in %s", s, err, g.toJSON(live))
			}
		}
	}
	for s, live := range found {
		if live != nil {
			s.uid = live.GetUID()
		}
	}
	return nil
}

var ourValue = regexp.MustCompile(`our-\d+`)

// judge leaves it to the server to say whether live has what is wanted, and doesn't look at who owns what.
func (g *game) judge(s *slot, live *unstructured.Unstructured) error {
	if s.uid != "" && live.GetUID() != s.uid {
		return errors.New("it was deleted and made again")
	}
	applied := s.wish.DeepCopy()
	if err := g.other.Apply(g.t.Context(), client.ApplyConfigurationFromUnstructured(applied), client.FieldOwner("judge"), client.ForceOwnership, client.DryRunAll); err != nil {
		return err
	}
	content := plain(live)
	// Nobody owns an empty list that is merged by item, and it means the same as none.
	emptyLists := cmpopts.IgnoreMapEntries(func(_ string, v any) bool { return reflect.DeepEqual(v, list{}) })
	if diff := cmp.Diff(content, plain(applied), emptyLists); diff != "" {
		return fmt.Errorf("an apply would change it:\n%s", diff)
	}
	wanted := g.valuesIn(plain(s.wish))
	for _, value := range g.valuesIn(content) {
		if !slices.Contains(wanted, value) && !g.shared.Has(value) {
			return fmt.Errorf("%s is no longer set, and still there", value)
		}
	}
	for _, value := range s.theirs {
		if !strings.Contains(g.toJSON(content), value) {
			return fmt.Errorf("someone else's %s is gone", value)
		}
	}
	return nil
}

func (g *game) valuesIn(v any) []string { return ourValue.FindAllString(g.toJSON(v), -1) }

// checkRest demands runs without a request: one once the cache has caught up, and then each, also after a restart.
func (g *game) checkRest() {
	g.t.Helper()
	run := func() outcome {
		g.mu.Lock()
		g.wishes++
		g.mu.Unlock()
		g.prompt()
		g.await("run", g.converged)
		return g.lastRun()
	}
	g.await("rest", func() error {
		if run().requests > 0 {
			made := g.requests()
			return fmt.Errorf("each run makes a request, such as %s", made[len(made)-1])
		}
		return nil
	})
	before := len(g.requests())
	if run(); len(g.requests()) > before {
		g.t.Fatalf("at rest, it has sent %v", g.requests()[before:])
	}
	g.start()
	if run(); len(g.requests()) > 0 {
		g.t.Fatalf("after a restart, it has sent %v", g.requests())
	}
}
