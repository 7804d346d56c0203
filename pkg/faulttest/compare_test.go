package faulttest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"
)

// parseState reads objects from YAML, one a line. In them, $ is the namespace.
func parseState(t *testing.T, namespace, objects string, ignored []string) state {
	t.Helper()
	s := snapshot{namespace: namespace}
	for line := range strings.Lines(strings.ReplaceAll(objects, "$", namespace)) {
		u := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{"+line+"}"), &u.Object); err != nil {
			t.Fatal(err)
		}
		resource := schema.GroupResource{Group: u.GroupVersionKind().Group, Resource: strings.ToLower(u.GetKind()) + "s"}
		s.objects = append(s.objects, object{resource, u})
	}
	return stateOf(s, ignored)
}

func TestComparison(t *testing.T) {
	const a = "kind: A, metadata: {name: a}, "
	for name, c := range map[string]struct {
		clean, again, got string // again is clean if empty
		ignored, want     []string
	}{
		"times, even if clean runs have the same": {
			clean: a + `note: "since 2026-01-02T03:04:05Z"`, got: a + `note: "since 2026-01-02T04:00:00.5+01:00"`,
		},
		"the namespace in a value": {clean: a + `url: "a.$.svc"`, got: a + `url: "a.$.svc"`},
		"the order of lists":       {clean: a + "x: [1, {b: 2}]", got: a + "x: [{b: 2}, 1]"},
		"empty and absent":         {clean: a + "x: {}, z: []", got: a},
		"a random value spares its neighbours": {
			clean: a + "key: p, size: 1", again: a + "key: q, size: 1", got: a + "key: r, size: 2",
			want: []string{`A "a": size is 2, and should be 1`},
		},
		"a random key spares its neighbours": {
			clean: a + "x: {p: 1, size: 1}", again: a + "x: {q: 1, size: 1}", got: a + "x: {r: 1}",
			want: []string{`A "a": x.size is absent, and should be 1`},
		},
		"items are matched by type": {
			clean: a + "x: [{type: Ready, ok: true}, {type: Busy, ok: false}]", got: a + "x: [{type: Busy, ok: true}, {type: Ready, ok: true}, {type: Odd}]",
			want: []string{`A "a": x[Busy].ok is true, and should be false`, `A "a": x[Odd] is {type: "Odd"}, and should be absent`},
		},
		"Ignore takes the paths of reports, with or without the brackets": {
			clean: a + "x: [{type: Ready, ok: true, tries: 1}]", got: a + "x: [{type: Ready, ok: false, tries: 2}, {type: Odd}]\nkind: B, metadata: {name: b}",
			ignored: []string{"A.x[Odd]", "A.x[Ready].ok", "A.x.tries", "B"},
		},
		"random names are counted": {
			clean: "kind: A, metadata: {name: p}", again: "kind: A, metadata: {name: q}", got: "kind: A, metadata: {name: r}\nkind: A, metadata: {name: s}",
			want: []string{`A with a random name: the cluster has 2 ("r", "s"), and should have 1`},
		},
		"a reference to a generated name": {
			clean: a + "child: b-11111\nkind: B, metadata: {name: b-11111, generateName: b-}",
			got:   a + "child: b-22222\nkind: B, metadata: {name: b-22222, generateName: b-}",
		},
		"a reference to a generated name that is gone": {
			clean: a + "child: b-11111\nkind: B, metadata: {name: b-11111, generateName: b-}",
			got:   a + "child: b-33333\nkind: B, metadata: {name: b-22222, generateName: b-}",
			want:  []string{`A "a": child is "b-33333", and should be "b-<generated>"`},
		},
		"a reference to an earlier object of the same name": {
			clean: "kind: A, metadata: {name: a, uid: 11111111-1111-1111-1111-111111111111}, of: 11111111-1111-1111-1111-111111111111",
			got:   "kind: A, metadata: {name: a, uid: 22222222-1111-1111-1111-111111111111}, of: 33333333-1111-1111-1111-111111111111",
			want:  []string{`A "a": of is "<UID>", and should be "<UID of an existing A>"`},
		},
		"the number of edits": {
			clean: "kind: A, metadata: {name: a, generation: 2}, status: {observedGeneration: 2}",
			got:   "kind: A, metadata: {name: a, generation: 5}, status: {observedGeneration: 5}",
		},
		"an edit that was not observed": {
			clean: "kind: A, metadata: {name: a, generation: 2}, status: {observedGeneration: 2}",
			got:   "kind: A, metadata: {name: a, generation: 3}, status: {observedGeneration: 2}",
			want:  []string{`A "a": status.observedGeneration is <an earlier generation>, and should be <the current generation>`},
		},
		"a skipped rollout": {
			clean: a + "\napiVersion: apps/v1, kind: ReplicaSet, metadata: {name: old, ownerReferences: [{controller: true}]}, spec: {replicas: 0}", got: a,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.again == "" {
				c.again = c.clean
			}
			want, disagreements := expect(parseState(t, "run-1", c.clean, c.ignored), parseState(t, "run-2", c.again, c.ignored))
			if len(disagreements) > 0 {
				t.Fatal(disagreements)
			}
			if diff := cmp.Diff(c.want, differences(want, parseState(t, "run-3", c.got, c.ignored))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func valueOfDepth(depth int) *rapid.Generator[*fieldValue] {
	scalars := rapid.Map(rapid.IntRange(0, 2), func(n int) *fieldValue { return &fieldValue{text: fmt.Sprint(n)} })
	if depth == 0 {
		return scalars
	}
	inner := valueOfDepth(depth - 1)
	return rapid.OneOf(scalars,
		rapid.Map(rapid.SliceOfN(inner, 0, 4), func(items []*fieldValue) *fieldValue { return &fieldValue{form: multiset, items: items} }),
		rapid.Map(rapid.MapOfN(rapid.SampledFrom([]string{"name", "a", "b"}), inner, 0, 3), func(fields map[string]*fieldValue) *fieldValue {
			return &fieldValue{form: mapping, fields: fields}
		}))
}

func TestEveryCleanRunFitsWhatTheyHaveInCommon(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		runs := rapid.SliceOfN(rapid.SliceOfN(valueOfDepth(2), 3, 3), 2, 4).Draw(t, "runs")
		common := &fieldValue{form: multiset, items: runs[0]}
		for _, items := range runs[1:] {
			common = merge(common, &fieldValue{form: multiset, items: items})
		}
		for _, items := range runs {
			shuffled := &fieldValue{form: multiset, items: rapid.Permutation(slices.Clone(items)).Draw(t, "order")}
			if found := mismatches("", common, shuffled); len(found) > 0 {
				t.Fatalf("%v doesn't fit %v: %v", shuffled, common, found)
			}
		}
	})
}

func TestOnlyEqualValuesFitWhereCleanRunsAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clean, got := valueOfDepth(2).Draw(t, "clean"), valueOfDepth(2).Draw(t, "got")
		if fits := len(mismatches("", merge(clean, clean), got)) == 0; fits != (clean.String() == got.String()) {
			t.Fatalf("%v fits %v: %t", got, clean, fits)
		}
	})
}
