package children

import (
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

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/pkg/client"
)

// This file clears the way for an apply that the server would refuse for ever, although what is wanted is valid.

// spot is a value of a stored child, with what is wanted there.
type spot struct {
	place
	want, live any
	// These are three forms of the path to it.
	path    fieldpath.Path
	pointer string // /spec/ports/1
	pattern string // .spec.ports[]
}

func (c *child) rootOf(live snapshot) spot {
	return spot{place: c.placeIn(live), want: c.want.Object, live: live.content}
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")

// parts returns the fields of a map, or the items of a list that is merged by item.
func (s spot) parts() (parts []spot) {
	add := func(step fieldpath.PathElement, pointer, pattern string, want, live any) {
		parts = append(parts, spot{s.descend(step), want, live, append(slices.Clip(s.path), step), s.pointer + "/" + pointer, s.pattern + pattern})
	}
	switch live := s.live.(type) {
	case map[string]any:
		want, _ := s.want.(map[string]any)
		for name, field := range live {
			add(fieldpath.FieldNameElement(name), escapePointer.Replace(name), "."+name, want[name], field)
		}
	case []any:
		owned := itemsOf(append(slices.Clip(s.others), s.ours)...)
		if len(owned.steps) == 0 {
			return nil
		}
		items, _ := s.want.([]any)
		steps, _ := itemsOf(s.ours).match(items)
		want := map[string]any{}
		for i, step := range steps {
			want[textOf(step)] = items[i]
		}
		for i, item := range live {
			step := owned.stepTo(item)
			add(step, strconv.Itoa(i), "[]", want[textOf(step)], item)
		}
	}
	return parts
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// obstacles returns the parts of live that have made an apply invalid, and that must give way:
//
//   - A struct that the server has filled in, such as rollingUpdate, once the strategy is Recreate.
//     It may count as someone else's, if they have changed the strategy that we now set back.
//   - An item that has the name of one of ours, and another key, such as a port whose number was edited.
//   - The last part of a map or list, which [child.emptyFirst] has spared for a field of someone's in it.
//     That the server has made the map null shows that an apply would remove the part all the same.
func (c *child) obstacles(refusal error, live snapshot) *fieldpath.Set {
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
	items, _ := s.want.([]any)
	for _, item := range items {
		names.Insert(nameOf(item))
	}
	parts := s.parts()
	settingBack := slices.ContainsFunc(parts, func(part spot) bool {
		text, isText := part.want.(string)
		return isText && text != part.live && len(part.others) > 0
	})
	for _, part := range parts {
		switch _, isStruct := part.live.(map[string]any); {
		case part.want != nil || blamed.Has(part.pattern+" is null"):
			part.findObstacles(blamed, found)
		case part.ours.member && blamed.Has(s.pattern+" is null"):
			found.Insert(part.path)
		case !isStruct || part.ours != (node{}):
		case blamed.Has(part.pattern) && (len(part.others) == 0 || settingBack), blamed.Has(part.pattern+".name") && names.Has(nameOf(part.live)):
			found.Insert(part.path)
		}
	}
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// emptyFirst empties the maps and lists of a custom resource that an apply would take the last
// part from, and leave in place. The server would make them null, which few schemas allow.
func (c *child) emptyFirst(ctx context.Context, live *snapshot) error {
	if protokinds.HasKind(c.want.GroupVersionKind()) {
		return nil
	}
	last := c.rootOf(*live).lastParts()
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
	if s.ours.below == nil {
		return nil
	}
	stays := s.want != nil || slices.ContainsFunc(s.others, func(n node) bool { return n.member })
	emptied := stays && isEmpty(s.want) && !s.othersHaveParts()
	_, isList := s.live.([]any)
	for _, part := range s.parts() {
		if emptied && part.ours != (node{}) {
			pointers = append(pointers, part.pointer)
		} else if part.want != nil || !isList {
			pointers = append(pointers, part.lastParts()...)
		}
	}
	return pointers
}
