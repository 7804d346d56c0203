package fielddiff

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// edit is a change of an object's spec, with the field set and the JSON patch that it could come with.
type edit struct {
	before, after any
	owned         object
	operations    []object
}

// edits make one of a given size.
func edits() map[string]func(n int) edit {
	all := map[string]func(int) edit{
		"a map changes": func(n int) edit {
			before, after, e := object{}, object{}, edit{owned: object{}}
			for i := range n {
				key := fmt.Sprint("key", i)
				before[key], after[key], e.owned["f:"+key] = "a", "b", object{}
				e.operations = append(e.operations, object{"op": "replace", "path": "/spec/" + key})
			}
			e.before, e.after = before, after
			return e
		},
		"a string changes": func(n int) edit {
			return edit{before: strings.Repeat("long ", 20*n) + "a", after: strings.Repeat("long ", 20*n) + "b"}
		},
		"each level changes": func(n int) (e edit) {
			for range n {
				e.before, e.after = object{"in": e.before, "v": "a"}, object{"in": e.after, "v": "b"}
				e.owned = object{"f:in": e.owned, "f:v": object{}}
			}
			return e
		},
	}
	for kind, element := range map[string]func(name, value string) any{
		"named":   func(name, value string) any { return object{"name": name, "value": value, "protocol": "TCP"} },
		"unnamed": func(name, value string) any { return object{"in": []any{object{"text": name + value}}} },
		"plain":   func(name, value string) any { return name + value },
		"alike":   func(_, value string) any { return object{"value": value} },
	} {
		for name, change := range map[string]func(old, others []any) []any{
			"loses one":        func(old, _ []any) []any { return old[1:] },
			"loses half":       func(old, _ []any) []any { return old[len(old)/2:] },
			"gains one":        func(old, others []any) []any { return append(others[:1], old...) },
			"moves one":        func(old, _ []any) []any { return append(old[1:], old[0]) },
			"changes one":      func(old, others []any) []any { return append(others[:1], old[1:]...) },
			"changes all":      func(_, others []any) []any { return others },
			"changes and ends": func(_, others []any) []any { return others[1:] },
			"turns and ends":   func(old, _ []any) []any { slices.Reverse(old); return old[1:] },
		} {
			all["a "+kind+" list "+name] = func(n int) edit {
				var old, others []any
				e := edit{owned: object{}}
				for i := range n {
					name := fmt.Sprint("n", i)
					old, others = append(old, element(name, "a")), append(others, element(name, "b"))
					e.owned[`k:{"name":"`+name+`","protocol":"TCP"}`] = object{"f:value": object{}}
					e.operations = append(e.operations, object{"op": "replace", "path": fmt.Sprint("/spec/", i)})
				}
				e.before, e.after = old, change(slices.Clone(old), others)
				return e
			}
		}
	}
	return all
}

// asker returns a function that asks all that a Diff of e can tell.
func (e edit) asker(t testing.TB) func() {
	encode := func(v any) []byte {
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	version := func(spec any) *unstructured.Unstructured {
		entry := object{"manager": "m", "fieldsType": "FieldsV1", "fieldsV1": object{"f:spec": e.owned}}
		return &unstructured.Unstructured{Object: object{"spec": spec, "metadata": object{"managedFields": []any{entry}}}}
	}
	before, after, part := version(e.before), version(e.after), e.after
	if list, ok := part.([]any); ok {
		part = list[1:]
	}
	whole, strategic, operations := encode(object{"spec": e.after}), encode(object{"spec": part}), encode(e.operations)
	return func() {
		d, err := Between(before, after)
		if err != nil {
			t.Fatal(err)
		}
		d.OnlyRemoves()
		d.Manager()
		d.ManagersBy(Path.Pattern)
		d.Within(types.StrategicMergePatchType, strategic)
		d.Within(types.JSONPatchType, operations)
		if asked := d.Within(types.ApplyPatchType, whole); len(asked) != len(d.Paths) {
			t.Errorf("an apply of all has asked for %d of %d changes", len(asked), len(d.Paths))
		}
	}
}

func bytesAllocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Comparing two objects allocates, so the bytes count the comparisons too.
func TestTenTimesTheSizeIsTenTimesTheWork(t *testing.T) {
	for name, edit := range edits() {
		small, large := bytesAllocatedBy(edit(100).asker(t)), bytesAllocatedBy(edit(1000).asker(t))
		if large > 20*small {
			t.Errorf("%s: %d bytes, and %d at ten times the size", name, small, large)
		}
	}
}

func BenchmarkDiff(b *testing.B) {
	for name, edit := range edits() {
		for _, n := range []int{400, 4000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for ask := edit(n).asker(b); b.Loop(); {
					ask()
				}
			})
		}
	}
}

func randomValue(r *rand.Rand, depth int) any {
	switch n := r.IntN(4); {
	case depth == 0 || n == 0:
		return []any{nil, "", "a", int64(0), int64(1), true}[r.IntN(6)]
	case n == 1:
		return randomList(r, depth-1, 3)
	}
	fields := object{}
	for range r.IntN(3) {
		fields[[]string{"a", "b", "$c"}[r.IntN(3)]] = randomValue(r, depth-1)
	}
	return fields
}

func randomList(r *rand.Rand, depth, limit int) []any {
	list := []any{}
	for range r.IntN(limit) {
		list = append(list, randomValue(r, depth))
	}
	return list
}

func TestHashesFindWhatAScanFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		before, after := randomList(r, 2, 12), randomList(r, 2, 12)
		lost, gained := []any{}, slices.Clone(after)
		for _, element := range before {
			if i := slices.IndexFunc(gained, func(other any) bool { return reflect.DeepEqual(element, other) }); i >= 0 {
				gained = slices.Delete(gained, i, i+1)
			} else {
				lost = append(lost, element)
			}
			var want []int
			for i := range after {
				if satisfies(after[i], element) {
					want = append(want, i)
				}
			}
			if got := slices.Collect(newFinder(after).satisfying(element)); !slices.Equal(got, want) {
				t.Fatalf("%#v in %#v: got %v, want %v", element, after, got, want)
			}
		}
		if gotLost, gotGained := Elements(before, after); !slices.EqualFunc(gotLost, lost, reflect.DeepEqual) || !slices.EqualFunc(gotGained, gained, reflect.DeepEqual) {
			t.Fatalf("%#v → %#v: got %v and %v, want %v and %v", before, after, gotLost, gotGained, lost, gained)
		}
	}
}
