package informer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// parse reads "namespace;labels;fields".
func parse(text string) Selector {
	parts := strings.Split(text, ";")
	byLabels, err := labels.Parse(parts[1])
	if err != nil {
		panic(err)
	}
	return Selector{Namespace: parts[0], Labels: byLabels, Fields: fields.ParseSelectorOrDie(parts[2])}
}

func configs(selectors ...string) (all []PartitionConfig) {
	for _, text := range selectors {
		all = append(all, PartitionConfig{Selector: parse(text), Endpoint: listwatch.Endpoint{Namespaced: true}, Reflector: reflector.Options{Bookmarks: true}})
	}
	return all
}

func TestPartitionsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	v, whole := unconnected()
	if _, err := v.Repartition(configs("x;team=a;", "y;;metadata.name=a"), []*Partition{whole}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		add  []PartitionConfig
		want string
	}{
		{configs("x;;"), "could also be in"},
		{configs("x;tier=web;"), "could also be in"},
		{configs("x;;metadata.name=a"), "could also be in"},
		{configs("y;;metadata.name=a"), "could also be in"},
		{configs(";team=b;"), "could also be in"},
		{configs("z;;", "z;;"), "could also be in"},
		{configs("z;size>3;"), "list the values"},
		{configs("z;team=a,team=b;"), "matches nothing"},
		{[]PartitionConfig{{Selector: Selector{Labels: labels.Nothing()}}}, "matches nothing"},
		{[]PartitionConfig{{Selector: parse("z;;")}}, "cluster-scoped"},
		{[]PartitionConfig{{Selector: parse(";team=b;metadata.name=b")}}, "needs watch bookmarks"},
	} {
		if _, err := v.Repartition(c.add, nil); err == nil || !strings.Contains(err.Error(), c.want) || len(v.Partitions()) != 2 {
			t.Errorf("%+v gave %v and %d partitions, want %q", c.add[0].Selector, err, len(v.Partitions()), c.want)
		}
	}
	if _, err := v.Repartition(nil, []*Partition{whole}); err == nil {
		t.Error("a partition was removed twice")
	}

	byLabel := v.Partitions()[0]
	byLabel.BeginList(false).Commit("not a number")
	byLabel.Connected()
	if err := v.Get(t.Context(), types.NamespacedName{Namespace: "x", Name: "a"}, &corev1.ConfigMap{}, ReadOptions{}); !errors.Is(err, errUnordered) {
		t.Errorf("with versions that can't be ordered, a read gave %v", err)
	}
}

// sample is an object, as selectors see it.
type sample struct {
	key    types.NamespacedName
	labels labels.Set
}

func (o sample) in(s Selector) bool {
	return (s.Namespace == "" || s.Namespace == o.key.Namespace) && s.Labels.Matches(o.labels) &&
		s.Fields.Matches(fields.Set{"metadata.name": o.key.Name, "metadata.namespace": o.key.Namespace})
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func TestCoverageAgreesWithMatchingEveryObject(t *testing.T) {
	t.Parallel()
	// Each attribute has a value that no selector names.
	var samples []sample
	for _, namespace := range []string{"x", "y", "z"} {
		for _, name := range []string{"a", "b", "c"} {
			for _, set := range []labels.Set{nil, {"l": "1"}, {"l": "2"}, {"l": "3"}} {
				samples = append(samples, sample{types.NamespacedName{Namespace: namespace, Name: name}, set})
			}
		}
	}
	rng := rand.New(rand.NewPCG(1, 1))
	random := func() string {
		return pick(rng, "", "x", "y") + ";" + pick(rng, "", "", "", "l=1", "l=2", "l!=1", "l", "!l", "l in (1,2)", "l notin (1,2)", "l,l!=2") + ";" +
			pick(rng, "", "", "", "metadata.name=a", "metadata.name=b", "metadata.name!=a", "metadata.namespace!=x", "metadata.namespace!=x,metadata.namespace!=y")
	}
	covered := 0
	for range 500 {
		v, whole := unconnected()
		if _, err := v.Repartition(nil, []*Partition{whole}); err != nil {
			t.Fatal(err)
		}
		holder := map[int]*Partition{}
		for range 8 {
			text, matches, taken := random(), 0, false
			config := configs(text)
			added, err := v.Repartition(config, nil)
			for i, o := range samples {
				if o.in(config[0].Selector) {
					matches, taken = matches+1, taken || holder[i] != nil
					if err == nil {
						holder[i] = added[0]
					}
				}
			}
			if (err != nil) != (taken || matches == 0) {
				t.Fatalf("%q matches %d objects, of which one is taken: %v; adding it gave %v", text, matches, taken, err)
			}
		}
		set, list := v.partitions.Load(), parse(random())
		found, ok := set.forList(list, false)
		if ok {
			covered++
		}
		for i, o := range samples {
			if holder[i] != nil && count(set.mayHold(store.Scope(o.key)), holder[i]) != 1 {
				t.Fatalf("a Get of %v misses %+v", o, holder[i].Selector)
			}
			if ok && o.in(list) && count(found, holder[i]) != 1 {
				t.Fatalf("a list of %+v counts as covered, but doesn't have %v once", list, o)
			}
		}
	}
	if covered < 50 {
		t.Errorf("only %d lists were covered", covered)
	}
}

func count(partitions []*Partition, p *Partition) (n int) {
	for _, other := range partitions {
		if other == p {
			n++
		}
	}
	return n
}

// BenchmarkGet shows that a read costs the same with any number of partitions.
func BenchmarkGet(b *testing.B) {
	for by, format := range map[string]string{"namespace": "n%d;;", "name": "n0;;metadata.name=n%d"} {
		for _, n := range []int{1, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", by, n), func(b *testing.B) {
				var selectors []string
				for i := range n {
					selectors = append(selectors, fmt.Sprintf(format, i))
				}
				v, whole := unconnected()
				added, err := v.Repartition(configs(selectors...), []*Partition{whole})
				item := &raw.Item{Object: raw.Object{Data: []byte(`{"metadata":{"namespace":"n0","name":"n0","resourceVersion":"1"}}`)}}
				if err := errors.Join(err, item.Object.Scan(&item.Meta)); err != nil {
					b.Fatal(err)
				}
				listing := added[0].BeginList(false)
				listing.Add(item)
				listing.Commit("1")
				var obj corev1.ConfigMap
				for b.ReportAllocs(); b.Loop(); {
					if err := v.Get(context.Background(), types.NamespacedName{Namespace: "n0", Name: "n0"}, &obj, ReadOptions{}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
