package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// Here a store grows to many blocks and shrinks again, so that they split, empty and are built anew.
func TestManyBlocksEqualAPlainMap(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { growAndShrink(t, rand.New(rand.NewPCG(seed, 1))) })
	}
}

func growAndShrink(t *testing.T, rng *rand.Rand) {
	s, index, want, version := New(Options{Compressor: &compress.Compressor{}}), tagIndex(), mirror{}, 0
	namespaces := pick(rng, []string{""}, []string{"x", "x-1", "x1", "y"}, []string{"x", "x", "x", "x", "x", "w", "y", "z"})
	draw := func() *object {
		version++
		o := &object{ObjectMeta: metav1.ObjectMeta{Namespace: pick(rng, namespaces...), ResourceVersion: strconv.Itoa(version)}}
		o.Name = pick(rng, fmt.Sprint("o-", rng.IntN(500)), fmt.Sprintf("later-%05d", version), fmt.Sprint("earlier-", 99999-version))
		o.Labels, o.Data = map[string]string{"own": o.Name}, map[string]string{"tags": pick(rng, "", "p", "q", "p q", "q q", o.Name)}
		for range rng.IntN(4) {
			o.Labels[pick(rng, "a", "b", "c")] = pick(rng, "", "1", "2", "3", "02", "-1", "1x", "9223372036854775807", "9223372036854775808")
		}
		if rng.IntN(200) == 0 {
			o.Labels["d"], o.Data["tags"] = "1", pick(rng, "r", "?")
		}
		return o
	}
	s.AddIndex(index)
	for _, size := range []int{rng.IntN(900), 900, 30, 500, 400, 0, 100} {
		listed := rng.IntN(3) == 0
		keys := slices.SortedFunc(maps.Keys(want), compareKeys)
		if rng.IntN(2) == 0 {
			rng.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		}
		for len(want) != size {
			o, deleted := draw(), len(want) > size
			if deleted {
				o.Namespace, o.Name, keys = keys[0].Namespace, keys[0].Name, keys[1:]
			}
			if want[keyOfObject(o)] = o; deleted {
				delete(want, keyOfObject(o))
			}
			if !listed {
				s.Apply(nil, itemOf(o), deleted)
			}
		}
		if listed {
			listing := s.BeginListing(false)
			for _, key := range slices.SortedFunc(maps.Keys(want), compareKeys) {
				listing.Add(itemOf(want[key]))
			}
			listing.Replace(Version(version))
		}
		if rng.IntN(4) == 0 {
			s.RemoveIndex(index)
			s.AddIndex(index)
		}
		if rng.IntN(6) == 0 {
			s.Retain(slots.All.Without(slotsOf("y")))
			maps.DeleteFunc(want, func(key types.NamespacedName, _ *object) bool { return key.Namespace == "y" })
		}
		checkTable(t, &s.table, want)
		for range 40 {
			checkPages(t, rng, s, index, want)
		}
	}
}

// checkTable checks that the table has the objects, and nothing more than they need.
func checkTable(t *testing.T, tab *table, want mirror) {
	for key, o := range want {
		if r := tab.get(key); r == nil || r.Key() != key || r.Version() != versionOf(o) {
			t.Fatalf("the table has %v for %v", objectOf(r), o)
		}
	}
	if tab.len() != len(want) || len(tab.records) > 4*(len(want)+blockSize) {
		t.Fatalf("%d objects are counted as %d, in %d rows", len(want), tab.len(), len(tab.records))
	}
	for _, x := range []*termIndex{&tab.metadata, &tab.fields[0].termIndex} {
		entries, postings := slices.Concat(x.entries...), slices.Concat(x.postings.buckets...)
		if len(entries) != len(postings) || slices.ContainsFunc(entries, func(e entry) bool { return e.rows == 0 }) {
			t.Fatalf("an index has %d postings for the entries %v", len(postings), entries)
		}
	}
}

func checkPages(t *testing.T, rng *rand.Rand, s *Store, index *Index, all mirror) {
	name := fmt.Sprint("o-", rng.IntN(500))
	selector := pick(rng, slices.Concat(labelSelectors, []string{
		"", "", "own=" + name, "own notin (" + name + ")", "own in (o-1,o-10,o-2,o-200,o-3,o-33,o-4,o-499,o-5,o-6)",
		"a=02", "a<2,b>0", "a<0", "a>9223372036854775806", "a>9223372036854775807",
	})...)
	q := Query{Namespace: pick(rng, "", "", "x", "y"), Name: pick(rng, "", "", "", name), Labels: requirements(selector), Limit: pick(rng, 0, 1, 7, 100)}
	for rng.IntN(3) == 0 {
		q.Fields = append(q.Fields, FieldMatch{index, pick(rng, "p", "q", "r", name)})
	}
	if rng.IntN(2) == 0 {
		q.After = types.NamespacedName{Namespace: pick(rng, "", "x", "x1"), Name: pick(rng, name, "f")}
	}

	var want, wantUnsure []string
	for key, o := range all {
		tags := strings.Fields(o.Data["tags"])
		switch {
		case q.Namespace != "" && q.Namespace != o.Namespace, q.Name != "" && q.Name != o.Name:
		case q.After.Name != "" && compareKeys(key, q.After) <= 0:
		case slices.ContainsFunc(q.Labels, func(r labels.Requirement) bool { return !r.Matches(labels.Set(o.Labels)) }):
		case len(q.Fields) > 0 && slices.Contains(tags, "?"):
			wantUnsure = append(wantUnsure, key.String())
		case !slices.ContainsFunc(q.Fields, func(f FieldMatch) bool { return !slices.Contains(tags, f.Value) }):
			want = append(want, key.String())
		}
	}
	var got, gotUnsure []string
	for more := true; more; {
		matches, unsure := s.Select(q)
		if q.Limit > 0 && len(matches) > q.Limit || len(got) > len(all) {
			t.Fatalf("Select(%+v) gave %d after %d", q, len(matches), len(got))
		}
		for _, r := range matches {
			got, q.After = append(got, r.Key().String()), r.Key()
		}
		for _, r := range unsure {
			gotUnsure = append(gotUnsure, r.Key().String())
		}
		more = q.Limit > 0 && len(matches) == q.Limit
	}
	slices.Sort(want)
	slices.Sort(wantUnsure)
	if slices.Sort(gotUnsure); !slices.Equal(got, want) || !slices.Equal(slices.Compact(gotUnsure), wantUnsure) {
		t.Fatalf("the pages of %+v gave %v and unsure %v, want %v and %v", q, got, gotUnsure, want, wantUnsure)
	}
}

func TestASearchLooksOnlyAtTheBlocksOfItsNarrowestCondition(t *testing.T) {
	t.Parallel()
	s, index := storeOfMembers(5_000)
	s.Select(Query{Name: "o-1"})
	inNamespace := func(selector string, fields ...FieldMatch) Query {
		return Query{Namespace: member(2500, 1).Namespace, Labels: requirements(selector), Fields: fields}
	}
	for _, q := range []Query{
		inNamespace("own"), inNamespace("!none"), inNamespace("digit in (1,2)"), inNamespace("digit notin (1,2),state!=x"),
		inNamespace("digit>3,digit<8"), inNamespace("all", FieldMatch{index, "p"}),
		{Labels: requirements("all=yes,own in (o-7,o-4000),digit")}, {Name: "o-2500"},
	} {
		blocks, found := 0, 0
		for _, rows := range s.table.search(q) {
			blocks, found = blocks+1, found+rows.len()
		}
		// One more block may come from two terms with the same short hash.
		if found == 0 || blocks > 3 {
			t.Errorf("%+v found %d objects in %d blocks", q, found, blocks)
		}
	}
}

func TestASearchByNameDoesNotWaitForAnIndexFunction(t *testing.T) {
	s, _ := storeOfMembers(2 * blockSize)
	var found []*Record
	s.AddIndex(&Index{Decoder: testDecoder{}, Values: func(runtime.Object) ([]string, error) {
		found, _ = s.Select(Query{Name: "o-100"})
		return nil, nil
	}})
	if len(found) != 1 {
		t.Errorf("found %d objects", len(found))
	}
}

// An update moves no more than the entries of one block, and a bucket for each term that comes or goes there.
func TestALabelThatAllObjectsHaveTakesOneEntryForEachBlock(t *testing.T) {
	t.Parallel()
	const blocks = 100
	s, _ := storeOfMembers(blocks * blockSize)
	if got := len(s.table.sequence); got != blocks {
		t.Errorf("a list of %d blocks has taken %d", blocks, got)
	}
	if got := s.table.fields[0].postings.count; got != 2*blocks {
		t.Errorf("two values in %d blocks have %d postings", blocks, got)
	}
	longest := slices.MaxFunc(s.table.metadata.postings.buckets, func(a, b []posting) int { return len(a) - len(b) })
	if s.table.metadata.postings.count > 2*s.Len() || len(longest) > 2*bucketSize+6*blocks {
		t.Errorf("the labels have %d postings, and %d in one bucket", s.table.metadata.postings.count, len(longest))
	}
}

func TestLabelsAreThoseThatATransformLeaves(t *testing.T) {
	o := member(1, 1)
	relabel := func(raw.Object) (raw.Object, *Outcome, Altered) {
		relabelled := o.DeepCopy()
		relabelled.Labels = map[string]string{"new": ""}
		return itemOf(relabelled).Object, nil, Metadata
	}
	s := New(Options{Compressor: &compress.Compressor{}, Transform: relabel})
	s.Apply(nil, itemOf(o), false)
	if found, _ := s.Select(Query{Namespace: o.Namespace, Labels: requirements("new,!all")}); len(found) != 1 {
		t.Errorf("found %d objects", len(found))
	}
}
