package fielddiff

import (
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
	if patchType == types.JSONPatchType {
		return slices.DeleteFunc(slices.Clone(d.Paths), changedPointers(body).misses)
	}
	if patch := decodeObject(body); patch != nil && len(d.Paths) > 0 {
		return appendMerged(nil, d.Paths, 0, patch, d.before, d.after)
	}
	return nil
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

// appendMerged appends those of the paths for whose change a merge, strategic or apply patch asks.
// The paths have their first depth steps in common, and patch, before and after are where those lead.
func appendMerged(asked, paths []Path, depth int, patch, before, after any) []Path {
	wanted, isList := patch.([]any)
	fields, _ := patch.(object)
	switch {
	case isList:
		return appendMergedList(asked, paths, depth, wanted, before, after)
	case patch == nil || len(paths[0]) == depth:
		if satisfies(after, patch) {
			return append(asked, paths...)
		}
		return asked
	}
	for step, below := range branches(paths, depth) {
		if next, mentioned := fields[step.Key]; mentioned && step.Index == noIndex {
			asked = appendMerged(asked, below, depth+1, next, step.in(before), step.in(after))
		}
	}
	return asked
}

// appendMergedList judges by values, since only the server knows how a list is merged.
// The patch must be needed: something that it asks for was not there before.
func appendMergedList(asked, paths []Path, depth int, wanted []any, before, after any) []Path {
	if satisfies(after, wanted) && !satisfies(before, wanted) {
		return append(asked, paths...) // the list was replaced, or put in order
	}
	was, is := newFinder(before), newFinder(after)
	deleted, made, judged := false, map[int]bool{}, map[uint64]bool{}
	for _, want := range wanted {
		hash := hashOf(want)
		if judged[hash] {
			continue
		}
		judged[hash] = true
		if fields, ok := want.(object); ok && fields["$patch"] == "delete" {
			deleted = deleted || was.has(want) && !is.has(want)
		} else if !was.has(want) {
			for i := range is.satisfying(want) {
				made[i] = true
			}
		}
	}
	for _, path := range paths {
		if len(path) == depth && (deleted || len(made) > 0) || len(path) > depth && made[path[depth].Index] {
			asked = append(asked, path)
		}
	}
	return asked
}

// pointers are JSON pointers, as a tree of their keys.
type pointers struct {
	ends  bool
	below map[string]*pointers
}

// changedPointers returns the places that a JSON patch writes to.
func changedPointers(body []byte) *pointers {
	var operations []struct {
		Op   string `json:"op"`
		Path string `json:"path"`
		From string `json:"from"`
	}
	changed := &pointers{}
	if json.Unmarshal(body, &operations) != nil {
		return changed
	}
	for _, o := range operations {
		if o.Op != "test" {
			changed.add(o.Path)
		}
		if o.Op == "move" {
			changed.add(o.From)
		}
	}
	return changed
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (p *pointers) add(pointer string) {
	for _, key := range strings.Split(pointer, "/")[1:] {
		if p.below == nil {
			p.below = map[string]*pointers{}
		}
		if key = pointerEscapes.Replace(key); p.below[key] == nil {
			p.below[key] = &pointers{}
		}
		p = p.below[key]
	}
	p.ends = true
}

// misses reports whether path is not the place of any pointer, nor lies within one or contains one.
func (p *pointers) misses(path Path) bool {
	for _, step := range path {
		if p.ends {
			return false
		}
		key := step.Key
		if step.Index != noIndex {
			key = strconv.Itoa(step.Index)
		}
		if p = p.below[key]; p == nil {
			return true
		}
	}
	return false
}
