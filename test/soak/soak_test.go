package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/reconcile"
)

// These tests show that each of the soak's checks can fail.

func convergedCluster() *snapshot {
	named := func(name, result string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, UID: "u", ResourceVersion: "5", Generation: 1,
			Labels: map[string]string{widgetKey: "w"}, Annotations: map[string]string{resultKey: result},
		}
	}
	w := testapi.Widget{ObjectMeta: named("w", ""), Spec: testapi.WidgetSpec{Color: "red", Replicas: 1}}
	w.Finalizers, w.Status.ObservedGeneration = []string{finalizer}, 1
	part := corev1.ConfigMap{ObjectMeta: named("w-1", ""), Data: map[string]string{"color": "red"}}
	part.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&w, testapi.WidgetKind)}

	s := &snapshot{}
	s.widgets.Items, s.parts.Items = []testapi.Widget{w}, []corev1.ConfigMap{part}
	s.pods.Items = []corev1.Pod{{ObjectMeta: named("p", `uid "u", generation 1, 1 parts`)}}
	s.secrets.Items = []metav1.PartialObjectMetadata{{ObjectMeta: named("red", "1 widgets, 1 generations")}}
	return s
}

func expectProblem(t *testing.T, want string, problems []string) {
	t.Helper()
	if err := summarize(problems); want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestUnfinishedWorkIsFound(t *testing.T) {
	for want, spoil := range map[string]func(*snapshot){
		"":                     func(*snapshot) {},
		"outlived its owner":   func(s *snapshot) { s.widgets.Items = nil },
		`is "", and its owner`: func(s *snapshot) { s.parts.Items[0].Data = nil },
		"still terminating":    func(s *snapshot) { s.widgets.Items[0].DeletionTimestamp = &metav1.Time{} },
		"no finalizer":         func(s *snapshot) { s.widgets.Items[0].Finalizers = nil },
		"its status at 0":      func(s *snapshot) { s.widgets.Items[0].Status.ObservedGeneration = 0 },
		"has 2 parts":          func(s *snapshot) { s.parts.Items = slices.Repeat(s.parts.Items, 2) },
		"Secret /red says":     func(s *snapshot) { s.secrets.Items[0].Annotations = nil },
		"Pod /p says":          func(s *snapshot) { s.pods.Items[0].Labels[widgetKey] = "other" },
	} {
		s := convergedCluster()
		spoil(s)
		expectProblem(t, want, s.unconverged())
	}
}

func TestACacheThatDiffersIsFound(t *testing.T) {
	for want, spoil := range map[string]func(cache, server *snapshot){
		"":                  func(_, _ *snapshot) {},
		"lacks Pod":         func(cache, _ *snapshot) { cache.pods.Items = nil },
		"still has Secret":  func(_, server *snapshot) { server.secrets.Items = nil },
		"server at {u 6}":   func(_, server *snapshot) { server.widgets.Items[0].ResourceVersion = "6" },
		"garbled ConfigMap": func(cache, _ *snapshot) { cache.parts.Items[0].Data["color"] = "rde" },
	} {
		cache, server := convergedCluster(), convergedCluster()
		spoil(cache, server)
		expectProblem(t, want, cache.differences(server))
	}
}

func TestEventsThatDoNotAddUpAreFound(t *testing.T) {
	pod := func(name, version string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "u", ResourceVersion: version}}
	}
	for want, rest := range map[string]func(*journal){
		"":                       func(j *journal) { j.OnUpdate(pod("p", "3"), pod("p", "5")) },
		"events left it at {u 3": func(*journal) {},
		"from {u 4} to {u 5}":    func(j *journal) { j.OnUpdate(pod("p", "4"), pod("p", "5")) },
		"from {u 3} to {u 2}":    func(j *journal) { j.OnUpdate(pod("p", "3"), pod("p", "2")) },
		"from { 0} to {u 5}":     func(j *journal) { j.OnAdd(pod("p", "5"), false) },
		"events left it at { 0}": func(j *journal) { j.OnDelete(pod("p", "4")) },
		"had no delete event":    func(j *journal) { j.OnAdd(pod("q", "4"), false) },
	} {
		var problems []string
		j := newJournal("Pod", func(err error) { problems = append(problems, err.Error()) })
		j.OnAdd(pod("p", "3"), true)
		rest(j)
		expectProblem(t, want, append(problems, j.differences(convergedCluster())...))
	}
}

func TestAKeyThatRunsTwiceAtOnceIsFound(t *testing.T) {
	for inner, want := range map[string]string{"a": "ran /a twice at once", "b": ""} {
		var problems []string
		o := &operator{fail: func(err error) { problems = append(problems, err.Error()) }}
		var guarded reconcile.Func
		guarded = o.guard("test", func(ctx context.Context, _ client.ObjectKey) (err error) {
			if o.active.Load() == 1 {
				_, err = guarded(ctx, reconcile.Request{NamespacedName: client.ObjectKey{Name: inner}})
			}
			return err
		})
		if _, err := guarded(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: "a"}}); err != nil {
			t.Fatal(err)
		}
		expectProblem(t, want, problems)
	}
}

func TestAFaultWithoutEffectFailsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &soak{network: newNetwork(1)} // which carries no traffic
		s.network.note(torn, "widgets")
		for _, cause := range []func(context.Context) error{s.tear, s.cut, s.silence, s.throttle, s.loseResponses, s.fail, s.forbid, s.mute} {
			if err := cause(t.Context()); err == nil || !strings.Contains(err.Error(), "there was no ") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestOnlyAListAfterA410CountsAsARelist(t *testing.T) {
	n := newNetwork(1)
	for _, what := range []outcome{relisted, expired, relisted, relisted} {
		n.note(what, "pods")
	}
	if count := n.counts()[effect{relisted, "pods"}]; count != 1 {
		t.Errorf("it counted %d", count)
	}
}

func TestGrowthIsFound(t *testing.T) {
	start := level{goroutines: 60, heap: 1000}
	for end, grown := range map[level]bool{{61, 1100}: false, {64, 1000}: true, {60, 1300}: true} {
		if err := end.exceeds(start); (err != nil) != grown {
			t.Errorf("%v: %v", end, err)
		}
	}
}

func TestTheFirstRoundHasEachFaultAloneInAnOrderThatTheSeedDecides(t *testing.T) {
	names := func(seed uint64, duration time.Duration) (names []string) {
		for _, e := range plan(rand.New(rand.NewPCG(seed, 0)), 0, duration) {
			names = append(names, e.String())
		}
		return names
	}
	long := names(1, 20*time.Minute)
	if !slices.Equal(long, names(1, 20*time.Minute)) || slices.Equal(long, names(2, 20*time.Minute)) {
		t.Error("the order doesn't follow the seed")
	}
	for _, f := range faults {
		if !slices.Contains(long, f.name) || slices.Contains(names(1, time.Minute), f.name) != (f.takes == 0) {
			t.Errorf("%s is planned wrongly", f.name)
		}
	}
}
