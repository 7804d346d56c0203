package merge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// tree is a JSON object. Its numbers keep their spelling.
type tree = map[string]any

// parse returns nil for no document.
func parse(document []byte) (t tree, err error) {
	if document == nil {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	err = decoder.Decode(&t)
	return t, err
}

// only cuts a document down to the members that changes has. Most patches have one, and parsing is what costs.
func only(changes tree, document []byte) []byte {
	if document == nil {
		return nil
	}
	kept, c := []byte{'{'}, jsonscan.At(document)
	for c.Expect('{'); c.More('}'); {
		start := c.Offset()
		_, changed := changes[string(c.Key())]
		if c.Value(); changed {
			kept = append(append(kept, document[start:c.Offset()]...), ',')
		}
	}
	return append(bytes.TrimSuffix(kept, []byte{','}), '}')
}

// pruneLists removes the null members of the objects in a patch's lists, as merging it would.
func pruneLists(changes tree) {
	for _, change := range changes {
		pruneLists(asTree(change))
		for _, item := range asList(change) {
			pruneNulls(item)
		}
	}
}

func pruneNulls(value any) {
	maps.DeleteFunc(asTree(value), func(_ string, member any) bool {
		pruneNulls(member)
		return member == nil
	})
	for _, item := range asList(value) {
		pruneNulls(item)
	}
}

func asTree(value any) tree {
	t, _ := value.(tree)
	return t
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

// pointer is a JSON pointer. The root's is empty.
type pointer string

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (p pointer) child(key string) pointer { return p + "/" + pointer(pointerEscaper.Replace(key)) }

// shared reports whether p is one of the lists that every controller may add to.
func (p pointer) shared() bool {
	return p == "/metadata/finalizers" || p == "/metadata/ownerReferences"
}

// mergeShared makes in stored the changes that turned base into edited. These are finalizers,
// or owner references, which their UIDs identify.
func mergeShared(stored, base, edited []any) (merged []any) {
	if equal(stored, base) {
		return edited
	}
	old, wanted, present := byIdentity(base), byIdentity(edited), byIdentity(stored)
	for _, item := range stored {
		switch id := identity(item); {
		case equal(old[id], wanted[id]):
			merged = append(merged, item)
		case wanted[id] != nil:
			merged = append(merged, wanted[id])
		}
	}
	added := slices.DeleteFunc(slices.Clone(edited), func(item any) bool {
		id := identity(item)
		return present[id] != nil || equal(old[id], item)
	})
	return append(merged, added...)
}

func byIdentity(items []any) map[string]any {
	found := make(map[string]any, len(items))
	for _, item := range items {
		found[identity(item)] = item
	}
	return found
}

func identity(item any) string {
	switch reference := asTree(item); {
	case reference == nil:
		return fmt.Sprint(item)
	case reference["uid"] == "": // as the fake client allows
		return fmt.Sprint(reference["kind"], "/", reference["name"])
	default:
		return fmt.Sprint(reference["uid"])
	}
}
