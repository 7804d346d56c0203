package inspect

import (
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/vane/vane/internal/inspect/api"
)

func TestHistoryKeepsWhatAPlainListWould(t *testing.T) {
	type item struct {
		name  string
		entry *entry
	}
	rapid.Check(t, func(t *rapid.T) {
		l := limits{
			entries: rapid.IntRange(1, 12).Draw(t, "entries"), bytes: rapid.IntRange(1, 8000).Draw(t, "bytes"),
			perSubject: rapid.IntRange(1, 4).Draw(t, "perSubject"),
		}
		h, from := &history{limits: l}, &origin{}
		var list []item
		weigh := func() (bytes int, perName map[string]int) {
			perName = map[string]int{}
			for _, it := range list {
				if perName[it.name]++; perName[it.name] == 1 {
					bytes += subjectSize + len(it.name)
				}
				bytes += it.entry.size
			}
			return bytes, perName
		}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "bb", "ccc", "d"}), 1, 60).Draw(t, "names") {
			e := &entry{size: rapid.IntRange(1, 2000).Draw(t, "size")}
			h.add(subjectID{origin: from, key: types.NamespacedName{Name: name}}, e)

			list = append(list, item{name, e})
			if _, perName := weigh(); perName[name] > l.perSubject {
				first := slices.IndexFunc(list, func(it item) bool { return it.name == name })
				list = slices.Delete(list, first, first+1)
			}
			bytes, perName := weigh()
			for len(list) > l.entries || bytes > l.bytes {
				list = list[1:]
				bytes, perName = weigh()
			}

			got := h.snapshot()
			slices.Reverse(got)
			if !slices.EqualFunc(got, list, func(e *entry, it item) bool { return e == it.entry && e.subject.key.Name == it.name }) {
				t.Fatalf("the history has %d entries, which are not the list's %d", len(got), len(list))
			}
			if usage := h.usage(); usage.Bytes != bytes || usage.Entries != len(list) || h.subjects.Len() != len(perName) {
				t.Fatalf("the account is %+v with %d subjects, want %d bytes and %v", usage, h.subjects.Len(), bytes, perName)
			}
		}
	})
}

func TestTheAccountCoversItsStructures(t *testing.T) {
	for structure, charged := range map[reflect.Type]int{
		reflect.TypeFor[entry](): entrySize, reflect.TypeFor[cause](): causeSize, reflect.TypeFor[outcome](): outcomeSize,
		reflect.TypeFor[api.Write](): writeSize, reflect.TypeFor[subject](): subjectSize / 2,
	} {
		if size := int(structure.Size()); size > charged {
			t.Errorf("%s has %d bytes, but is charged %d", structure, size, charged)
		}
	}
}
