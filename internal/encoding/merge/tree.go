package merge

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// tree is a JSON object. Each value is a tree, nil or a json.RawMessage, and so a list stays text until
// asList opens it. Most are only passed on.
type tree = map[string]any

// parse returns nil for no document.
func parse(document []byte) (tree, error) {
	if document == nil {
		return nil, nil
	}
	c := jsonscan.At(document)
	if !json.Valid(document) || c.Peek() != '{' && c.Peek() != 'n' {
		return nil, errors.New("not a JSON object")
	}
	return asTree(read(&c, false)), nil
}

// read returns the next value, with its lists as []any if deep is set.
func read(c *jsonscan.Cursor, deep bool) any {
	switch first := c.Peek(); {
	case first == '{':
		t := tree{}
		for c.Expect(first); c.More('}'); {
			key := string(c.Key())
			t[key] = read(c, deep)
		}
		return t
	case first == '[' && deep:
		items := []any{}
		for c.Expect(first); c.More(']'); {
			items = append(items, read(c, deep))
		}
		return items
	case c.Null():
		return nil
	}
	return json.RawMessage(c.Value())
}

// pruneLists removes the null members of the objects in a patch's lists, as merging it would.
func pruneLists(changes tree) {
	for key, change := range changes {
		pruneLists(asTree(change))
		if text, _ := change.(json.RawMessage); isList(change) && bytes.Contains(text, []byte("null")) {
			changes[key] = asList(change)
			pruneNulls(changes[key])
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

func isList(value any) bool {
	text, isText := value.(json.RawMessage)
	_, opened := value.([]any)
	return opened || isText && text[0] == '['
}

func asList(value any) []any {
	if text, ok := value.(json.RawMessage); ok && isList(value) {
		value = read(new(jsonscan.At(text)), true)
	}
	list, _ := value.([]any)
	return list
}

// asString returns "" for any other value.
func asString(value any) string {
	text, _ := value.(json.RawMessage)
	return string(new(jsonscan.At(text)).Text())
}

// equal compares the meaning of two values.
func equal(a, b any) bool {
	x, _ := json.Marshal([]any{a}) // What has been parsed always encodes.
	y, _ := json.Marshal([]any{b})
	return alike(x, y)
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
		return asString(item)
	case asString(reference["uid"]) == "": // as the fake client allows
		return asString(reference["kind"]) + "/" + asString(reference["name"])
	default:
		return asString(reference["uid"])
	}
}
