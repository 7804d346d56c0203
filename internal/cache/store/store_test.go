package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

type object = corev1.ConfigMap

func keyOfObject(o *object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

func versionOf(o *object) Version { return ParseVersion(o.ResourceVersion) }

func itemOf(o *object) *raw.Item {
	data, err := o.Marshal()
	item := &raw.Item{Object: raw.Object{Encoding: raw.Protobuf, Data: data}}
	if err := errors.Join(err, item.Object.Scan(&item.Meta)); err != nil {
		panic(err)
	}
	return item
}

func objectOf(r *Record) *object {
	if r == nil {
		return nil
	}
	buf := compress.NewBuffer()
	defer buf.Release()
	o := &object{}
	if err := o.Unmarshal(r.Decompress(buf).Data); err != nil {
		panic(err)
	}
	return o
}

func sameState(a, b *object) bool { return a.String() == b.String() }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// mirror is what a handler knows, rebuilt from the changes alone.
type mirror map[types.NamespacedName]*object

func (m mirror) apply(t *testing.T, changes []Change) {
	t.Helper()
	for _, c := range changes {
		old, current := objectOf(c.Old), objectOf(c.New)
		switch {
		case current == nil:
			// An object that only readers had seen is announced too.
			if known := m[keyOfObject(old)]; known != nil && known.UID == old.UID {
				delete(m, keyOfObject(old))
			} else if !c.StateUnknown {
				t.Fatalf("a delete of %v, which the handler didn't know", old)
			}
		case !sameState(m[keyOfObject(current)], old):
			t.Fatalf("a change from %v, but the handler knew %v", old, m[keyOfObject(current)])
		case old != nil && (old.UID != current.UID || sameState(old, current)):
			t.Fatalf("an update from %v to %v", old, current)
		default:
			m[keyOfObject(current)] = current
		}
	}
}

type testDecoder struct{}

func (testDecoder) Decode(r *Record) (runtime.Object, error) { return objectOf(r), nil }

// tagIndex indexes by a list of tags, and fails on the tag "?".
func tagIndex() *Index {
	return &Index{Decoder: testDecoder{}, Values: func(obj runtime.Object) ([]string, error) {
		tags := strings.Fields(obj.(*object).Data["tags"])
		if slices.Contains(tags, "?") {
			return nil, errors.New("unreadable")
		}
		return tags, nil
	}}
}

var labelSelectors = []string{
	"", "a=1", "a!=1", "a", "!a", "a in (1,2),b", "a notin (1,3),b=2", "a>1", "b<3,!c", "c=", "d=1", "!d", "a=1,b=1,c=1",
}

func TestStoreEqualsAPlainMap(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { compareWithMap(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func compareWithMap(t *testing.T, rng *rand.Rand) {
	s, want, handler := New(Options{Compressor: &compress.Compressor{}}), mirror{}, mirror{}
	var index *Index
	version := 0
	// mutate changes want, and returns the event.
	mutate := func() (o *object, deleted bool) {
		version++
		o = &object{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pick(rng, "x", "y", "z"), Name: fmt.Sprint("o-", rng.IntN(6)),
				UID: types.UID(fmt.Sprint(version)), ResourceVersion: strconv.Itoa(version), Labels: map[string]string{},
			},
			Data: map[string]string{"tags": pick(rng, "", "p", "q", "p q", "q q", "?")},
		}
		for range rng.IntN(4) {
			o.Labels[pick(rng, "a", "b", "c")] = pick(rng, "", "1", "2", "3")
		}
		if old := want[keyOfObject(o)]; old != nil && rng.IntN(8) > 0 {
			o.UID, deleted = old.UID, rng.IntN(3) == 0
		}
		if want[keyOfObject(o)] = o; deleted {
			delete(want, keyOfObject(o))
		}
		return o, deleted
	}

	for range 100 {
		switch n := rng.IntN(20); {
		case n == 0 && index == nil:
			index = tagIndex()
			s.AddIndex(index)
		case n == 1:
			for range rng.IntN(10) {
				mutate()
			}
			listing := s.BeginListing(false)
			for _, key := range slices.SortedFunc(maps.Keys(want), compareKeys) {
				listing.Add(itemOf(want[key]))
			}
			version++
			handler.apply(t, listing.Replace(Version(version)))
		case n == 2:
			lost := pick(rng, "x", "y", "z")
			s.Retain(slots.All.Without(slotsOf(lost)))
			for _, m := range []mirror{want, handler} {
				maps.DeleteFunc(m, func(key types.NamespacedName, _ *object) bool { return key.Namespace == lost })
			}
			if len(s.table.records) != len(want) {
				t.Fatalf("%d rows are left for %d objects", len(s.table.records), len(want))
			}
		default:
			o, deleted := mutate()
			handler.apply(t, s.Apply(nil, itemOf(o), deleted))
		}
		checkQuery(t, rng, s, index, want)
	}
	if !maps.EqualFunc(want, handler, sameState) {
		t.Errorf("the changes add up to %v, want %v", handler, want)
	}

	s.BeginListing(false).Replace(Version(version + 1))
	if s.table.metadata.postings.count > 0 || index != nil && s.table.fields[0].postings.count > 0 {
		t.Errorf("an empty store keeps index entries: %+v", s.table)
	}
}

func compareKeys(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }

func checkQuery(t *testing.T, rng *rand.Rand, s *Store, index *Index, all mirror) {
	selector, err := labels.Parse(pick(rng, labelSelectors...))
	if err != nil {
		t.Fatal(err)
	}
	q := Query{Namespace: pick(rng, "", "", "x", "none")}
	q.Labels, _ = selector.Requirements()
	for index != nil && rng.IntN(2) == 0 {
		q.Fields = append(q.Fields, FieldMatch{index, pick(rng, "p", "q", "r")})
	}

	want, wantUnsure := mirror{}, mirror{}
	for key, o := range all {
		if !sameState(objectOf(s.Get(key)), o) {
			t.Fatalf("Get(%s) = %v, want %v", key, objectOf(s.Get(key)), o)
		}
		tags := strings.Fields(o.Data["tags"])
		switch {
		case q.Namespace != "" && q.Namespace != o.Namespace, !selector.Matches(labels.Set(o.Labels)):
		case len(q.Fields) > 0 && slices.Contains(tags, "?"):
			wantUnsure[key] = o
		case !slices.ContainsFunc(q.Fields, func(f FieldMatch) bool { return !slices.Contains(tags, f.Value) }):
			want[key] = o
		}
	}
	equal := func(got []*Record, want mirror) bool {
		return len(got) == len(want) && !slices.ContainsFunc(got, func(r *Record) bool { return !sameState(objectOf(r), want[r.Key()]) })
	}
	if got, unsure := s.Select(q); !equal(got, want) || !equal(unsure, wantUnsure) || s.Len() != len(all) {
		t.Fatalf("Select(%+v) gave %d and %d unsure, want %v and %v", q, len(got), len(unsure), want, wantUnsure)
	}
}

func TestVersionsThatAreNotNumbersGiveReadsOfTheWatchedState(t *testing.T) {
	s := New(Options{Compressor: &compress.Compressor{}})
	o := &object{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", ResourceVersion: "abc"}}
	listing := s.BeginListing(false)
	listing.Add(itemOf(o))
	listing.Replace(ParseVersion("xyz"))

	key := keyOfObject(o)
	s.Removed(s.Begin(Scope(key)), key, o.UID)
	s.Invalidate(s.Begin(Scope(key)), Scope(key), 0)
	if s.Get(key) == nil || len(s.Invalidated(Scope(key))) > 0 {
		t.Error("a write left an entry that no version can end")
	}
	o.ResourceVersion = "aaa"
	if changes := s.Apply(nil, itemOf(o), false); len(changes) != 1 || !sameState(objectOf(s.Get(key)), o) {
		t.Errorf("the update gave %d changes and %v", len(changes), objectOf(s.Get(key)))
	}
}

func TestAfterARestoreContentDecidesWhatChanged(t *testing.T) {
	s := New(Options{Compressor: &compress.Compressor{}})
	o := &object{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", ResourceVersion: "5"}}
	lost := &object{ObjectMeta: metav1.ObjectMeta{Name: "b", UID: "2", ResourceVersion: "20"}}
	s.Apply(nil, itemOf(o), false)
	late := s.Begin(Scope(keyOfObject(lost)))

	o.Data = map[string]string{"other": "history"}
	listing := s.BeginListing(true)
	listing.Add(itemOf(o))
	if changes := listing.Replace(6); len(changes) != 1 || !sameState(objectOf(s.Get(keyOfObject(o))), o) {
		t.Errorf("the same version with other content gave %d changes", len(changes))
	}
	if s.Wrote(late, itemOf(lost), true); s.Get(keyOfObject(lost)) != nil || len(s.Invalidated(Scope(keyOfObject(lost)))) != 1 {
		t.Error("a response from before the restore was believed")
	}
}

func TestATombstoneDoesNotDateAnAbsenceAtItsSuccessorsVersion(t *testing.T) {
	s := New(Options{Compressor: &compress.Compressor{}})
	successor := &object{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "2", ResourceVersion: "7"}}
	key := keyOfObject(successor)
	s.Removed(s.Begin(Scope(key)), key, "1")
	s.Apply(nil, itemOf(successor), false)
	if record, version := s.GetWithVersion(key); record != nil || version != NoVersion {
		t.Errorf("got %v at the version %v", record, version)
	}
}
