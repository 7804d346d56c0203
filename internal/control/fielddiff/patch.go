package fielddiff

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Within returns those of the changed paths that the patch asks for. A patch that
// it can't read asks for none.
func (d *Diff) Within(patchType types.PatchType, body []byte) []Path {
	var asksFor func(Path) bool
	if patchType == types.JSONPatchType {
		pointers := changedPointers(body)
		asksFor = func(p Path) bool { return slices.ContainsFunc(pointers, p.meets) }
	} else {
		patch := decodeObject(body)
		asksFor = func(p Path) bool { return patch != nil && merges(p, patch, d.before, d.after) }
	}
	return slices.DeleteFunc(slices.Clone(d.Paths), func(p Path) bool { return !asksFor(p) })
}

func decodeObject(body []byte) object {
	var patch object
	if json.Unmarshal(body, &patch) == nil {
		return patch
	}
	// An apply patch may be YAML.
	if body, err := yaml.YAMLToJSON(body); err == nil && json.Unmarshal(body, &patch) == nil {
		return patch
	}
	return nil
}

// merges reports whether a merge, strategic or apply patch asks for what became of
// the field at path. before, after and patch are all at the place where path begins.
func merges(path Path, patch, before, after any) bool {
	if patch == nil {
		return after == nil
	}
	if wanted, ok := patch.([]any); ok {
		return mergesList(path, wanted, before, after)
	}
	if len(path) == 0 {
		return satisfies(after, patch)
	}
	fields, _ := patch.(object)
	next, mentioned := fields[path[0].Key]
	return mentioned && path[0].Index == noIndex && merges(path[1:], next, path[0].in(before), path[0].in(after))
}

// mergesList judges by values, since only the server knows how a list is merged.
// The patch must be needed: something that it asks for was not there before.
func mergesList(path Path, wanted []any, before, after any) bool {
	if satisfies(after, wanted) && !satisfies(before, wanted) {
		return true // the list was replaced, or put in order
	}
	was, _ := before.([]any)
	is, _ := after.([]any)
	has := func(list []any, want any) bool {
		return slices.ContainsFunc(list, func(element any) bool { return satisfies(element, want) })
	}
	for _, want := range wanted {
		if fields, ok := want.(object); ok && fields["$patch"] == "delete" {
			if len(path) == 0 && has(was, want) && !has(is, want) {
				return true
			}
			continue
		}
		if has(was, want) {
			continue
		}
		if len(path) == 0 && has(is, want) || len(path) > 0 && satisfies(path[0].in(after), want) {
			return true
		}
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

// changedPointers returns the places that a JSON patch writes to, split into keys.
func changedPointers(body []byte) [][]string {
	var operations []struct {
		Op   string `json:"op"`
		Path string `json:"path"`
		From string `json:"from"`
	}
	if json.Unmarshal(body, &operations) != nil {
		return nil
	}
	var pointers [][]string
	for _, o := range operations {
		if o.Op != "test" {
			pointers = append(pointers, splitPointer(o.Path))
		}
		if o.Op == "move" {
			pointers = append(pointers, splitPointer(o.From))
		}
	}
	return pointers
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func splitPointer(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = pointerEscapes.Replace(key)
	}
	return keys
}

// meets reports whether p is the place of a JSON pointer, lies within it or contains it.
func (p Path) meets(pointer []string) bool {
	for i := range min(len(p), len(pointer)) {
		key := p[i].Key
		if p[i].Index != noIndex {
			key = strconv.Itoa(p[i].Index)
		}
		if key != pointer[i] {
			return false
		}
	}
	return true
}
