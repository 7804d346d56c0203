package fielddiff

import (
	"hash/maphash"
	"iter"
	"reflect"
	"slices"
	"strings"
)

var seed = maphash.MakeSeed()

// Elements returns what a list has lost and gained, each in its list's order. One that has only moved is in neither.
func Elements(before, after []any) (lost, gained []any) {
	unmatched := map[uint64][]int{} // indexes of after, by their elements' hashes
	for i, element := range after {
		hash := hashOf(element)
		unmatched[hash] = append(unmatched[hash], i)
	}
	kept := make([]bool, len(after))
	for _, element := range before {
		hash := hashOf(element)
		alike := unmatched[hash]
		at := slices.IndexFunc(alike, func(i int) bool { return reflect.DeepEqual(element, after[i]) })
		if at < 0 {
			lost = append(lost, element)
			continue
		}
		kept[alike[at]], alike[at] = true, alike[0]
		unmatched[hash] = alike[1:]
	}
	for i, element := range after {
		if !kept[i] {
			gained = append(gained, element)
		}
	}
	return lost, gained
}

// hashOf is the same for equal values.
func hashOf(value any) (sum uint64) {
	switch value := value.(type) {
	case object:
		for key, part := range value {
			sum += mix(hashOf(part), key)
		}
		return mix(sum, "object")
	case []any:
		for _, part := range value {
			sum = mix(sum, hashOf(part))
		}
		return mix(sum, "list")
	}
	return hashOfScalar(0, value)
}

// hashOfScalar passes over a value that is not JSON's, which an unstructured object from a transform may have.
func hashOfScalar(path uint64, value any) uint64 {
	switch value.(type) {
	case string, bool, int64, float64:
		return mix(path, value)
	}
	return path
}

func mix[T comparable](hash uint64, with T) uint64 {
	type pair struct {
		hash uint64
		with T
	}
	return maphash.Comparable(seed, pair{hash, with})
}

// finder finds the elements of a list that satisfy a value, by the scalars that they must then have.
type finder struct {
	list     []any
	byScalar map[uint64][]int
}

func newFinder(list any) finder {
	f := finder{byScalar: map[uint64][]int{}}
	f.list, _ = list.([]any)
	for i, element := range f.list {
		eachScalar(element, 0, func(hash uint64) { f.byScalar[hash] = append(f.byScalar[hash], i) })
	}
	return f
}

// eachScalar gives visit a hash of each scalar in value, with its path. It leaves out directives, and zeros, which a missing field satisfies.
func eachScalar(value any, path uint64, visit func(uint64)) {
	switch value := value.(type) {
	case object:
		for key, part := range value {
			if !strings.HasPrefix(key, "$") {
				eachScalar(part, mix(path, key), visit)
			}
		}
	case []any:
		for i, part := range value {
			eachScalar(part, mix(path, i), visit)
		}
	case nil:
	default:
		if !reflect.ValueOf(value).IsZero() {
			visit(hashOfScalar(path, value))
		}
	}
}

// satisfying yields the indexes of the elements that satisfy want.
func (f finder) satisfying(want any) iter.Seq[int] {
	var fewest []int
	narrowed := false
	eachScalar(want, 0, func(hash uint64) {
		if found := f.byScalar[hash]; !narrowed || len(found) < len(fewest) {
			fewest, narrowed = found, true
		}
	})
	candidates := slices.Values(fewest)
	if !narrowed {
		candidates = f.indexes
	}
	return func(yield func(int) bool) {
		for i := range candidates {
			if satisfies(f.list[i], want) && !yield(i) {
				return
			}
		}
	}
}

func (f finder) indexes(yield func(int) bool) {
	for i := range f.list {
		if !yield(i) {
			return
		}
	}
}

func (f finder) has(want any) bool {
	for range f.satisfying(want) {
		return true
	}
	return false
}

// satisfies reports whether value has all that want names. It may have more.
func satisfies(value, want any) bool {
	switch want := want.(type) {
	case object:
		fields, _ := value.(object)
		for key, part := range want {
			if !strings.HasPrefix(key, "$") && !satisfies(fields[key], part) { // $ marks a directive
				return false
			}
		}
		return true
	case []any:
		list, _ := value.([]any)
		return slices.EqualFunc(list, want, satisfies)
	case nil:
		return value == nil
	default:
		// A Go type leaves out the zero values that a patch spells out.
		return reflect.DeepEqual(value, want) || value == nil && reflect.ValueOf(want).IsZero()
	}
}
