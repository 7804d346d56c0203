package informer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// layout is some objects, each with the label "n" from its name, and the namespaces that have partitions of their own.
type layout struct {
	keys []types.NamespacedName
	own  []string
}

// view returns a view that has the objects. One more partition has the other namespaces, if there are any.
func (l layout) view(t testing.TB) *View {
	var configs []PartitionConfig
	var excluded []fields.Selector
	partitionOf := map[string]int{}
	for i, namespace := range l.own {
		configs, partitionOf[namespace] = append(configs, PartitionConfig{Selector: Selector{Namespace: namespace}}), i
		excluded = append(excluded, fields.OneTermNotEqualSelector("metadata.namespace", namespace))
	}
	members := map[int][]types.NamespacedName{}
	for _, key := range l.keys {
		i, own := partitionOf[key.Namespace]
		if !own {
			i = len(l.own)
		}
		members[i] = append(members[i], key)
	}
	if members[len(l.own)] != nil {
		configs = append(configs, PartitionConfig{Selector: Selector{Fields: fields.AndSelectors(excluded...)}})
	}
	for i := range configs {
		configs[i].Endpoint.Namespaced = true
	}
	goType := decode.For(corev1.SchemeGroupVersion.WithKind("ConfigMap"), &corev1.ConfigMap{})
	inf, err := New(Options{Type: goType, Partitions: configs, OwnNamespacesOnly: true, OnError: func(context.Context, error) {}})
	if err != nil {
		t.Fatal(err)
	}
	for i, p := range inf.Partitions() {
		listing := p.BeginList(false)
		for _, key := range members[i] {
			text := `{"metadata":{"namespace":%q,"name":%q,"resourceVersion":"1","labels":{"n":%[2]q}}}`
			item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, text, key.Namespace, key.Name)}}
			if err := item.Object.Scan(&item.Meta); err != nil {
				t.Fatal(err)
			}
			listing.Add(item)
		}
		listing.Commit("1")
	}
	return inf.NewView(goType)
}

// grid has the same names in each of many namespaces, of which the first have partitions.
func grid(namespaces, names, own int) (l layout) {
	for i := range namespaces {
		namespace := fmt.Sprintf("n-%05d", i)
		if i < own {
			l.own = append(l.own, namespace)
		}
		for name := range names {
			l.keys = append(l.keys, types.NamespacedName{Namespace: namespace, Name: fmt.Sprint(name)})
		}
	}
	return l
}

func listPage(t testing.TB, v *View, sel Selection) (keys []types.NamespacedName, last *types.NamespacedName) {
	var items []corev1.ConfigMap
	last, err := v.List(t.Context(), sel, reflect.ValueOf(&items).Elem(), ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range items {
		keys = append(keys, types.NamespacedName{Namespace: items[i].Namespace, Name: items[i].Name})
	}
	return keys, last
}

// counting is a selector of a user's own type.
type counting struct {
	labels.Selector
	calls *int
}

func (c counting) Matches(l labels.Labels) bool {
	*c.calls++
	return c.Selector.Matches(l)
}

func (counting) Requirements() (labels.Requirements, bool) { return nil, true }

func mustParse(selector string) labels.Selector {
	parsed, err := labels.Parse(selector)
	if err != nil {
		panic(err)
	}
	return parsed
}

func TestPagesAreThePartsOfASortedList(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var l layout
		ownShare := rng.IntN(5)
		for _, i := range rng.Perm(24) {
			// The server lists "a-1" before "a", and "a" before "a1".
			namespace := string(rune('a'+i/3)) + []string{"", "-1", "1"}[i%3]
			if rng.IntN(4) < ownShare {
				l.own = append(l.own, namespace)
			}
			for _, name := range rng.Perm([]int{0, 0, 1, 5, 80}[rng.IntN(5)]) {
				l.keys = append(l.keys, types.NamespacedName{Namespace: namespace, Name: fmt.Sprint(name)})
			}
		}
		v := l.view(t)
		for range 10 {
			byLabel := mustParse([]string{"", "n!=0", "n=3", "n>70", "n in (0,79)"}[rng.IntN(5)])
			byField := fields.ParseSelectorOrDie([]string{"", "", "metadata.name!=3", "metadata.name=3", "metadata.namespace!=b"}[rng.IntN(5)])
			sel := Selection{Selector: Selector{Labels: byLabel, Fields: byField}, Limit: 1 + rng.IntN(1<<rng.IntN(8))}
			if rng.IntN(3) == 0 {
				sel.Labels = counting{byLabel, new(int)}
			}
			if rng.IntN(4) == 0 {
				sel.Namespace = l.keys[rng.IntN(len(l.keys))].Namespace
			}
			want := slices.DeleteFunc(slices.Clone(l.keys), func(key types.NamespacedName) bool {
				return sel.Namespace != "" && key.Namespace != sel.Namespace || !byLabel.Matches(labels.Set{"n": key.Name}) ||
					!byField.Matches(fields.Set{"metadata.namespace": key.Namespace, "metadata.name": key.Name})
			})
			slices.SortFunc(want, func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
			if got, _ := listPage(t, v, Selection{Selector: sel.Selector}); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %+v without a limit gave %v, want %v", seed, sel, got, want)
			}
			for {
				got, last := listPage(t, v, sel)
				page := want[:min(sel.Limit, len(want))]
				if want = want[len(page):]; !slices.Equal(got, page) || (last == nil) != (len(want) == 0) {
					t.Fatalf("seed %d: %+v gave %v up to %v, want %v with %d more", seed, sel, got, last, page, len(want))
				}
				if last == nil {
					break
				}
				sel.After = *last
			}
		}
	}
}

func TestAPageLooksAtLittleMoreThanItReturns(t *testing.T) {
	for name, l := range map[string]layout{"one partition": grid(300, 10, 0), "one for each namespace": grid(300, 10, 300), "both": grid(300, 10, 200)} {
		var looked int
		sel := Selection{Selector: Selector{Labels: counting{mustParse("n!=0"), &looked}}, After: l.keys[1000], Limit: 5}
		if got, _ := listPage(t, l.view(t), sel); len(got) != 5 || looked == 0 || looked > 100 {
			t.Errorf("%s: a page of %d looked at %d objects", name, len(got), looked)
		}
	}
}

func TestTheValuesOfAnIndexCostADecodeEach(t *testing.T) {
	v, calls := grid(100, 3, 0).view(t), 0
	err := v.AddIndexers(toolscache.Indexers{"name": func(obj any) ([]string, error) {
		calls++
		return []string{obj.(*corev1.ConfigMap).Name}, nil
	}})
	calls = 0
	if values := v.PeekValues("name"); err != nil || len(values) != 3 || !values.HasAll("0", "1", "2") || calls != 3 {
		t.Errorf("got %v from %d objects, and %v", values, calls, err)
	}
	if namespaces := v.PeekNamespaces(); len(namespaces) != 100 || !namespaces.HasAll("n-00000", "n-00099") {
		t.Errorf("got the namespaces %v", namespaces)
	}
}

func BenchmarkList(b *testing.B) {
	for _, size := range []int{2_000, 20_000} {
		for name, own := range map[string]int{"one-partition": 0, "many-partitions": size / 10} {
			l := grid(size/10, 10, own)
			v, middle := l.view(b), l.keys[size/2]
			for kind, sel := range map[string]Selection{
				"all":             {},
				"first":           {Limit: 1},
				"page":            {Limit: 100, After: middle},
				"page-of-most":    {Limit: 100, After: middle, Selector: Selector{Labels: mustParse("n!=3")}},
				"small-namespace": {Selector: Selector{Namespace: middle.Namespace, Labels: mustParse("n in (1,2)")}},
				"nothing":         {Selector: Selector{Namespace: middle.Namespace, Labels: mustParse("!n")}},
			} {
				b.Run(fmt.Sprint(kind, "/", name, "/", size), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						listPage(b, v, sel)
					}
				})
			}
		}
	}
}
