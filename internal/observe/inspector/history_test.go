package inspector

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestHistoryKeepsWhatAPlainListWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := limits{
			entries: rapid.IntRange(1, 24).Draw(t, "entries"), bytes: rapid.IntRange(1, 16000).Draw(t, "bytes"),
			perSubject: rapid.IntRange(1, 8).Draw(t, "perSubject"),
		}
		h := &history{limits: l}
		var list []*entry // newest first
		weigh := func() (bytes int) {
			for _, e := range list {
				bytes += e.size
			}
			return bytes
		}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 1, 80).Draw(t, "names") {
			e := &entry{subject: subject{key: named("", name)}, size: rapid.IntRange(1, 2000).Draw(t, "size")}
			h.add(e)

			if list = slices.Insert(list, 0, e); len(list) > l.entries || weigh() > l.bytes {
				seen := map[subject]int{}
				list = slices.DeleteFunc(list, func(e *entry) bool {
					seen[e.subject]++
					return seen[e.subject] > l.perSubject
				})
				for len(list) > l.entries-l.entries/8 || weigh() > l.bytes-l.bytes/8 {
					list = list[:len(list)-1]
				}
			}
			if usage := h.usage(); !slices.Equal(h.snapshot(), list) || usage.Bytes != weigh() || usage.Entries != len(list) {
				t.Fatalf("the history is %+v, and not the list's %d entries of %d bytes", usage, len(list), weigh())
			}
			if slices.ContainsFunc(h.items[len(h.items):cap(h.items)], func(s item) bool { return s.entry != nil }) {
				t.Fatal("a dropped entry is still held")
			}
		}
	})
}

func TestTheAccountCoversItsStructures(t *testing.T) {
	for structure, charged := range map[reflect.Type]int{
		reflect.TypeFor[entry](): entrySize - 2*int(reflect.TypeFor[item]().Size()), reflect.TypeFor[cause](): causeSize, reflect.TypeFor[outcome](): outcomeSize,
		reflect.TypeFor[write](): writeSize,
	} {
		if size := int(structure.Size()); size > charged {
			t.Errorf("%s has %d bytes, but is charged %d", structure, size, charged)
		}
	}
}
