package schedule

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/control/fielddiff"
)

const (
	// usualAfter is how often something must have happened to be expected.
	usualAfter = 3
	// maxFields bounds each map of a fieldCounts.
	maxFields = 1024
)

type object struct {
	kind schema.GroupVersionKind
	key  Name
}

// field has an empty pattern for a create or a delete.
type field struct {
	object
	pattern string
}

// rewrites says how often the key has changed a field, and how often others have.
type rewrites struct {
	ours, theirs int
	rival        string // the field manager of the last of theirs
}

// fieldCounts is what the events of a likely loop have changed. It holds no values.
type fieldCounts struct {
	rewritten map[field]*rewrites
	others    map[field]int // with no key, since children may come and go
}

func newFieldCounts() *fieldCounts {
	return &fieldCounts{rewritten: map[field]*rewrites{}, others: map[field]int{}}
}

// patterns returns the fields that u changes, each once.
func patterns(u *update) []string {
	if !isEdit(u.Event) || len(u.diff().Paths) == 0 {
		return []string{""}
	}
	var all []string
	for _, path := range u.diff().Notable() {
		all = append(all, path.Pattern())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// addOwn counts an event that the key's write has made.
func (c *fieldCounts) addOwn(u *update) {
	for _, pattern := range patterns(u) {
		f := field{object{u.Kind, NameIn(u.Event)}, pattern}
		if c.rewritten[f] == nil && len(c.rewritten) < maxFields {
			c.rewritten[f] = &rewrites{}
		}
		if r := c.rewritten[f]; r != nil {
			r.ours++
		}
	}
}

// addOther counts someone else's event, and reports whether all that it changes is usual.
func (c *fieldCounts) addOther(u *update) (usual bool) {
	usual = true
	var rivals map[string]string // by pattern
	for _, pattern := range patterns(u) {
		f := field{object{kind: u.Kind}, pattern}
		usual = usual && c.others[f] >= usualAfter
		if c.others[f] > 0 || len(c.others) < maxFields {
			c.others[f]++
		}
		if pattern == "" {
			continue
		}
		f.key = NameIn(u.Event)
		if r := c.rewritten[f]; r != nil {
			if rivals == nil {
				rivals = u.diff().ManagersBy(fielddiff.Path.Pattern)
			}
			r.theirs, r.rival = r.theirs+1, rivals[pattern]
		}
	}
	return usual
}

// describe names the object that has been rewritten most, and its fields that keep changing.
// If no event has shown a rewrite, that is the object of the key's last write.
func (c *fieldCounts) describe(last object) Loop {
	most := 1
	for f, r := range c.rewritten {
		if r.ours > most || r.ours == most && most > 1 && f.key.Compare(last.key) < 0 {
			last, most = f.object, r.ours
		}
	}
	loop := Loop{Kind: last.kind, Object: last.key}
	changing := map[string]*rewrites{}
	for f, r := range c.rewritten {
		if f.object == last && f.pattern != "" && 2*r.ours > most {
			changing[f.pattern] = r
		}
	}
	loop.Paths = slices.Sorted(maps.Keys(changing))
	for _, pattern := range loop.Paths {
		if r := changing[pattern]; r.theirs >= usualAfter && 4*r.theirs >= r.ours {
			loop.Contested, loop.Rival = true, r.rival
		}
	}
	return loop
}
