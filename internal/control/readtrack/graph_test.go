package readtrack

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

// query is a read, and says for itself whether it covers an object.
type query struct {
	key     types.NamespacedName
	byLabel labels.Selector
	byField fields.Set
}

func (q query) covers(key types.NamespacedName, version attributes) bool {
	if q.key.Name != "" {
		return q.key == key
	}
	for field, value := range q.byField {
		if !version.unindexed && !slices.Contains(version.fields[field], value) {
			return false
		}
	}
	return (q.key.Namespace == "" || q.key.Namespace == key.Namespace) && q.byLabel.Matches(version.labels)
}

func drawQuery(t *rapid.T) query {
	q := query{key: types.NamespacedName{
		Namespace: rapid.SampledFrom([]string{"", "n", "m"}).Draw(t, "namespace"),
		Name:      rapid.SampledFrom([]string{"", "", "x", "y"}).Draw(t, "name"),
	}}
	q.byLabel = labels.NewSelector()
	for _, text := range rapid.SliceOfN(rapid.SampledFrom([]string{"a=1", "a=2", "b=1", "a in (1,2)", "a!=1", "b notin (2)", "a", "!b", "a>1"}), 0, 2).Draw(t, "labels") {
		required, err := labels.ParseToRequirements(text)
		if err != nil {
			t.Fatal(err)
		}
		q.byLabel = q.byLabel.Add(required...)
	}
	q.byField = rapid.MapOfN(someName, someValue, 0, 2).Draw(t, "fields")
	return q
}

var (
	someName  = rapid.SampledFrom([]string{"a", "b"})
	someValue = rapid.SampledFrom([]string{"1", "2"})
)

func (q query) addTo(x *index[int]) *dependency[int] {
	if q.key.Name != "" {
		return x.object(q.key)
	}
	s, _ := newSelection(q.key.Namespace, q.byLabel, q.byField.AsSelector())
	return x.selection(&s, nil)
}

func TestAChangeFindsExactlyTheKeysThatReadIt(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		var g graph[int]
		var x index[int]
		model := map[int][]query{}
		run := func(key int, reads []query, succeeded bool) {
			r := g.begin(key)
			for _, q := range reads {
				g.depend(r, q.addTo(&x))
			}
			if g.finish(r, r.runs, succeeded); succeeded {
				model[key] = nil
			}
			model[key] = append(model[key], reads...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"run": func(t *rapid.T) {
				run(rapid.IntRange(0, 5).Draw(t, "key"), rapid.SliceOfN(rapid.Custom(drawQuery), 0, 4).Draw(t, "reads"), rapid.Bool().Draw(t, "succeeded"))
			},
			"change": func(t *rapid.T) {
				key := types.NamespacedName{
					Namespace: rapid.SampledFrom([]string{"", "n", "m"}).Draw(t, "namespace"),
					Name:      rapid.SampledFrom([]string{"x", "y"}).Draw(t, "name"),
				}
				versions := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) attributes {
					return attributes{
						namespace: key.Namespace,
						labels:    rapid.MapOf(someName, someValue).Draw(t, "labels"),
						fields:    rapid.MapOf(someName, rapid.SliceOfN(someValue, 0, 2)).Draw(t, "fields"),
						unindexed: rapid.IntRange(0, 9).Draw(t, "broken") == 9,
					}
				}), 1, 2).Draw(t, "versions")
				var want []int
				for _, k := range slices.Sorted(maps.Keys(model)) {
					if slices.ContainsFunc(model[k], func(q query) bool {
						return q.covers(key, versions[0]) || q.covers(key, versions[len(versions)-1])
					}) {
						want = append(want, k)
					}
				}
				got := g.dependents(nil, x.concerned(key, versions))
				if slices.Sort(got); !slices.Equal(got, want) {
					t.Fatalf("woke %v, want %v", got, want)
				}
			},
		})
		for key := range model {
			run(key, nil, true)
		}
		if left := g.readers.Len() + g.edges.Len() + x.byKey.Len() + x.labelUses + len(x.fieldUses); left > 0 || !x.empty() {
			t.Fatalf("something is left of keys that read nothing: %+v, %+v", g, x)
		}
	})
}

func TestAnEventLooksAtFewOfManySimilarSelections(t *testing.T) {
	var x index[int]
	setOf := func(i int) labels.Set { return labels.Set{"app": "shop", "instance": fmt.Sprint(i), "tier": "web"} }
	for i := range 10_000 {
		query{byLabel: setOf(i).AsSelector()}.addTo(&x)
	}
	// One for each label, at most.
	if n := len(slices.Collect(x.candidates(&attributes{namespace: "n", labels: setOf(5000)}))); n < 1 || n > 3 {
		t.Errorf("%d selections were looked at", n)
	}
}

func TestKindsShareTheSelectionOfListsInARow(t *testing.T) {
	var x, y, z index[int]
	listOf := func(value string) *selection {
		s, _ := newSelection("", labels.Set{"owner": value}.AsSelector(), nil)
		return &s
	}
	first := x.selection(listOf("1"), nil).selection
	if y.selection(listOf("1"), first).selection != first || z.selection(listOf("2"), first).selection == first {
		t.Error("a selection is shared by other Lists than the same")
	}
}

// BenchmarkPaths has keys that each read an object and a selection of their own. Its figures should not grow with the keys.
func BenchmarkPaths(b *testing.B) {
	for _, form := range []string{"app=shop,instance=%d", "instance in (%d,x%[1]d)", "own%d", "tier=web,instance!=%d"} {
		for _, keys := range []int{10_000, 100_000} {
			var g graph[int]
			var x index[int]
			queries := make([][2]query, keys)
			run := func(key int, reads ...query) {
				r := g.begin(key)
				for _, q := range reads {
					g.depend(r, q.addTo(&x))
				}
				g.finish(r, r.runs, true)
			}
			for key := range keys {
				selector, err := labels.Parse(fmt.Sprintf(form, key))
				if err != nil {
					b.Fatal(err)
				}
				queries[key] = [2]query{{key: types.NamespacedName{Name: fmt.Sprint(key)}}, {byLabel: selector}}
				run(key, queries[key][:]...)
			}
			b.Run(fmt.Sprintf("%s/%d/forget and read", form, keys), func(b *testing.B) {
				for i := 0; b.Loop(); i += 7919 {
					run(i % keys)
					run(i%keys, queries[i%keys][:]...)
				}
			})
			b.Run(fmt.Sprintf("%s/%d/event", form, keys), func(b *testing.B) {
				versions := []attributes{{namespace: "n", labels: labels.Set{"app": "shop", "instance": "7", "own7": ""}}}
				for b.Loop() {
					g.dependents(nil, x.concerned(types.NamespacedName{Name: "7"}, versions))
				}
			})
		}
	}
}

func TestSelectorsThatPrintAlikeAreToldApart(t *testing.T) {
	var x index[int]
	one := query{byLabel: labels.SelectorFromValidatedSet(labels.Set{"a": "1,b=2"})}
	two := query{byLabel: labels.SelectorFromValidatedSet(labels.Set{"a": "1", "b": "2"})}
	if one.addTo(&x) == two.addTo(&x) {
		t.Errorf("%q stands for both", one.byLabel)
	}
}
