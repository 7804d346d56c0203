package merge

import (
	"bytes"
	"encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/vane/vane/internal/encoding/jsonedit"
)

// Strategic returns the strategic merge patch from Base to Edited that leaves alone what they don't
// show. source may be empty. Such a patch names the items that it changes, so it needs no conditions.
func (p Patch) Strategic(source Source) (_ []byte, err error) {
	if source.Type == nil && !bytes.Contains(p.Body, []byte("null")) {
		return p.Body, nil // Nothing is hidden, and nothing was emptied.
	}
	documents := [...][]byte{p.Base, p.Edited}
	var trees [2]tree
	for i, document := range documents {
		if source.Type != nil {
			if document, err = source.Restore(document, true); err != nil {
				return nil, err
			}
		}
		if trees[i], err = parse(document); err != nil {
			return nil, err
		}
	}
	keepEmptied(p.Type, trees[0], trees[1])
	for i, t := range trees {
		if documents[i], err = json.Marshal(t); err != nil {
			return nil, err
		}
	}
	return strategicpatch.CreateTwoWayMergePatch(documents[0], documents[1], reflect.New(p.Type.Elem()).Interface())
}

// keepEmptied gives edited an empty list or map for each that the encoder has left out. The
// difference then removes the items that base has, and not the list with everyone's.
func keepEmptied(t reflect.Type, base, edited tree) {
	for key, old := range base {
		if edited[key] == nil && len(asTree(old)) > 0 && jsonedit.OnlyEmptied(t, key) {
			edited[key] = tree{}
		}
		switch {
		case asTree(edited[key]) != nil:
			keepEmptied(jsonedit.MemberType(t, key), asTree(old), asTree(edited[key]))
		case edited[key] == nil && len(asList(old)) > 0 && jsonedit.MergesItems(t, key):
			edited[key] = []any{}
		}
	}
}
