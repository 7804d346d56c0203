package twin

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/vane/vane/test/twin/scenario"
)

// draw is a match in which both twins did the same.
func draw() (m match) {
	m.rounds = []round{{faults: []fault{{kind: lost}}}}
	for s := range m.sides {
		m.sides[s] = result{reads: []scenario.Read{{Place: "a predicate"}}, requests: map[string]int{"PUT widgets": 1000}, hits: map[kind]int{lost: 1}}
	}
	return m
}

func wantVerdict(t *testing.T, got error, want string) {
	t.Helper()
	if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Error(), want) {
		t.Errorf("the verdict is %v, want %q", got, want)
	}
}

func TestAMatchIsLostOnlyWhereVaneDidWorse(t *testing.T) {
	stuck := errors.New("w1 is stuck")
	failed := scenario.Read{Place: "a predicate", Error: "forbidden"}
	limit := 1000 + 10*matchAllowance.percent + matchAllowance.plus
	for name, c := range map[string]struct {
		edit func(theirs, ours *result)
		want string
	}{
		"a draw":               {func(_, _ *result) {}, ""},
		"only Vane is wrong":   {func(_, ours *result) { ours.wrong = stuck }, "w1 is stuck"},
		"only Vane is right":   {func(theirs, _ *result) { theirs.wrong = stuck }, ""},
		"both are wrong":       {func(theirs, ours *result) { theirs.wrong, ours.wrong = stuck, stuck }, ""},
		"a read fails on Vane": {func(_, ours *result) { ours.reads = append(ours.reads, failed) }, "a read in a predicate failed only on vane: forbidden"},
		"a read fails on both": {func(theirs, ours *result) {
			theirs.reads, ours.reads = append(theirs.reads, failed), append(ours.reads, failed)
		}, ""},
		"only Vane read":        {func(theirs, ours *result) { theirs.reads, ours.reads = nil, append(ours.reads, failed) }, ""},
		"requests at the limit": {func(_, ours *result) { ours.requests["PUT widgets"] = limit }, ""},
		"requests over it":      {func(_, ours *result) { ours.requests["GET widgets"] = limit - 999 }, "so the limit is"},
		"reads fail in different places": {func(theirs, ours *result) {
			theirs.reads, ours.reads = append(theirs.reads, scenario.Read{Place: "a runnable", Error: "down"}), append(ours.reads, failed)
		}, "failed only on vane"},
	} {
		t.Run(name, func(t *testing.T) {
			m := draw()
			c.edit(&m.sides[reference], &m.sides[vane])
			wantVerdict(t, m.judge(), c.want)
		})
	}
}

func TestARunFailsIfItIsCostlyOrShowsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*match)
		want string
	}{
		"a fifth more writes":               {func(m *match) { m.sides[vane].requests["POST secrets"] = 200 }, "6000 writes"},
		"a fifth more reads":                {func(m *match) { m.sides[vane].requests["WATCH secrets"] = 200 }, ""},
		"draws":                             {func(*match) {}, ""},
		"each match is within its limit":    {func(m *match) { m.sides[vane].requests["GET widgets"] = 10 * matchAllowance.percent }, "so the limit is"},
		"controller-runtime is never right": {func(m *match) { m.sides[reference].wrong = errors.New("stuck") }, "in only 0 of 5 matches"},
		"no fault hit controller-runtime":   {func(m *match) { m.sides[reference].hits = nil }, "no fault hit both"},
		"no fault hit Vane":                 {func(m *match) { m.sides[vane].hits = nil }, "no fault hit both"},
		"one sort of fault never hit":       {func(m *match) { m.rounds = append(m.rounds, round{faults: []fault{{kind: lag}}}) }, `"lagging watch" never hit`},
	} {
		t.Run(name, func(t *testing.T) {
			m := draw()
			c.edit(&m)
			wantVerdict(t, sum(slices.Repeat([]match{m}, roundsForAHit)).judge(), c.want)
		})
	}
	wantVerdict(t, sum(nil).judge(), "in only 0 of 0 matches")
}

func TestASeedAndAScenarioDecideThePlan(t *testing.T) {
	resources := []string{"widgets"}
	first := plan(1, "a", resources)
	if !reflect.DeepEqual(first, plan(1, "a", resources)) {
		t.Error("the same seed gave another plan")
	}
	if reflect.DeepEqual(first, plan(2, "a", resources)) || reflect.DeepEqual(first, plan(1, "b", resources)) {
		t.Error("another seed or scenario gave the same plan")
	}
}
