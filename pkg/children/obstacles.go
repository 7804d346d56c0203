package children

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/pkg/client"
)

// This file clears the way for an apply that the server would refuse for ever, although what is wanted is valid.

// spot is a value of a stored child, with what is wanted there.
type spot struct {
	place
	child      *child
	want, live *jsontree.Value
	// These are three forms of the path to it.
	steps   []string
	pointer string // /spec/ports/1
	pattern string // .spec.ports[]
}

func (c *child) rootOf(live *snapshot) spot {
	return spot{place: live.owners, child: c, want: &c.want, live: &live.content}
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")

// parts returns the fields of a map, or the items of a list that is merged by item.
func (s spot) parts() (parts []spot) {
	add := func(step, pointer, pattern string, want, live *jsontree.Value) {
		parts = append(parts, spot{s.descend(step), s.child, want, live, append(slices.Clip(s.steps), step), s.pointer + "/" + pointer, s.pattern + pattern})
	}
	for i, field := range s.live.Fields() {
		add("f:"+field.Name, escapePointer.Replace(field.Name), "."+field.Name, s.want.Field(field.Name), &s.live.Parts[i])
	}
	if s.live.Kind != jsontree.List {
		return parts
	}
	owned, ours := s.child.itemsOf(append(slices.Clip(s.others), s.ours)...), s.child.itemsOf(s.ours)
	if len(owned.items) == 0 {
		return nil
	}
	want := map[string]*jsontree.Value{}
	for i, found := range ours.match(s.want.Items()) {
		id := &s.want.Parts[i]
		if found != notOwned {
			id = ours.items[found].id
		}
		want[s.child.stepTo(id, owned)] = &s.want.Parts[i]
	}
	for i := range s.live.Parts {
		step := s.child.stepTo(&s.live.Parts[i], owned)
		add(step, strconv.Itoa(i), "[]", cmp.Or(want[step], jsontree.None), &s.live.Parts[i])
	}
	return parts
}

func (s spot) wanted() bool { return s.want.Kind != jsontree.Null }

// addTo leaves out a path that managedFields can't have.
func (s spot) addTo(set *fieldpath.Set) {
	path := make(fieldpath.Path, len(s.steps))
	for i, step := range s.steps {
		var err error
		if path[i], err = fieldpath.DeserializePathElement(step); err != nil {
			return
		}
	}
	set.Insert(path)
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// obstacles returns the parts of live that have made an apply invalid, and that must give way:
//
//   - A struct that the server has filled in, such as rollingUpdate, once the strategy is Recreate.
//     It may count as someone else's, if they have changed the strategy that we now set back.
//   - An item that has the name of one of ours, and another key, such as a port whose number was edited.
//   - The last part of a map or list, which [child.emptyFirst] has spared for a field of someone's in it.
//     That the server has made the map null shows that an apply would remove the part all the same.
func (c *child) obstacles(refusal error, live *snapshot) *fieldpath.Set {
	blamed, found := sets.New[string](), &fieldpath.Set{}
	for _, cause := range causesOf(refusal) {
		pattern := "." + listIndex.ReplaceAllString(cause.Field, "[]") // Its indexes are those of the merged lists.
		if strings.HasSuffix(cause.Message, `: "null"`) {
			pattern += " is null"
		}
		blamed.Insert(pattern)
	}
	if len(blamed) > 0 {
		c.rootOf(live).findObstacles(blamed, found)
	}
	return found
}

func (s spot) findObstacles(blamed sets.Set[string], found *fieldpath.Set) {
	names := sets.New[string]()
	for _, item := range s.want.Items() {
		names.Insert(item.Field("name").Text)
	}
	parts := s.parts()
	settingBack := slices.ContainsFunc(parts, func(part spot) bool {
		return part.want.Kind == jsontree.String && jsontree.Compare(part.want, part.live) != 0 && len(part.others) > 0
	})
	for _, part := range parts {
		switch {
		case part.wanted() || blamed.Has(part.pattern+" is null"):
			part.findObstacles(blamed, found)
		case part.ours.member() && blamed.Has(s.pattern+" is null"):
			part.addTo(found)
		case part.live.Kind != jsontree.Object || part.ours.owns():
		case blamed.Has(part.pattern) && (len(part.others) == 0 || settingBack), blamed.Has(part.pattern+".name") && names.Has(part.live.Field("name").Text):
			part.addTo(found)
		}
	}
}

// emptyFirst empties the maps and lists of a custom resource that an apply would take the last
// part from, and leave in place. The server would make them null, which few schemas allow.
func (c *child) emptyFirst(ctx context.Context, live *snapshot) error {
	if protokinds.HasKind(c.gvk) {
		return nil
	}
	last := c.rootOf(live).lastParts()
	if len(last) == 0 {
		return nil
	}
	// The server takes this version as a precondition.
	steps := []map[string]string{{"op": "replace", "path": "/metadata/resourceVersion", "value": live.GetResourceVersion()}}
	for _, pointer := range slices.Backward(last) { // so that the indexes hold
		steps = append(steps, map[string]string{"op": "remove", "path": pointer})
	}
	patch, err := json.Marshal(steps)
	if err == nil {
		err = c.patch(ctx, live, client.RawPatch(types.JSONPatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("removing %s: %w", strings.Join(last, ", "), err)
	}
	return nil
}

// lastParts returns the pointers to what we own in the maps and lists that are to stay, with nothing of anyone's in them.
func (s spot) lastParts() (pointers []string) {
	if !s.ours.hasParts() {
		return nil
	}
	stays := s.wanted() || slices.ContainsFunc(s.others, node.member)
	emptied := stays && s.want.IsEmpty() && !s.othersHaveParts()
	for _, part := range s.parts() {
		if emptied && part.ours.owns() {
			pointers = append(pointers, part.pointer)
		} else if part.wanted() || s.live.Kind != jsontree.List {
			pointers = append(pointers, part.lastParts()...)
		}
	}
	return pointers
}
