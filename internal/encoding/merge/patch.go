package merge

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/jsonedit"
)

// Patch is a JSON merge patch, with the values that it was computed from.
//
// Such a patch can only replace a list whole, and says null for a map that has lost its last key.
// Either erases what the program has never seen. So the patch is fitted to the stored object:
//
//	Base    {"finalizers":["a"]}
//	Body    {"finalizers":["a","ours"]}
//	stored  {"finalizers":["a","theirs"]}
//	fitted  {"finalizers":["a","theirs","ours"]}, provided that they still are ["a","theirs"]
type Patch struct {
	Body []byte
	// Edited is the encoding of the changed value. If it is nil, the program has written
	// Body itself, and means it as it stands.
	Edited []byte
	// Base is the encoding from before the change, or nil if Body is all of the value.
	Base []byte
	// Type is that of the values.
	Type reflect.Type
}

// OnlySets reports, at a glance, that a patch has no list and removes nothing, and so fits any object.
func OnlySets(body []byte) bool {
	return !bytes.ContainsRune(body, '[') && !bytes.Contains(body, []byte("null"))
}

// Replaces reports whether a patch replaces or removes anything whole, apart from the metadata's
// lists and maps. Only then can it erase a field that its Go value doesn't show.
func Replaces(body []byte) bool {
	changes, _ := parse(body) // the server will refuse what isn't JSON
	return replacesOutsideMetadata(changes)
}

func replacesOutsideMetadata(changes tree) bool {
	changes = maps.Clone(changes)
	delete(changes, "metadata")
	return replaces(changes)
}

func replaces(changes tree) bool {
	for _, change := range changes {
		if isList(change) || change == nil || replaces(asTree(change)) {
			return true
		}
	}
	return false
}

// Fitted is a merge patch for an object as it was stored at one time.
type Fitted struct {
	changes, stored tree
	// conditions test the values that the patch was fitted to.
	conditions []operation
}

// operation is a step of a JSON patch.
type operation struct {
	Op    string  `json:"op"`
	Path  pointer `json:"path"`
	Value any     `json:"value"`
}

// Fit returns the patch that makes the program's changes in source's object.
func (p Patch) Fit(source Source) (*Fitted, error) {
	changes, err := parse(p.Body)
	if err != nil {
		return nil, err
	}
	pruneLists(changes)
	// Most patches have one member, and parsing the others is what would cost.
	changed := func(key string) bool {
		_, has := changes[key]
		return has
	}
	stored, base := keeping(source.Stored, changed), keeping(p.Base, changed)
	var restored []byte
	// Where Base is what is stored, there is nothing to put back.
	if p.Edited != nil && source.Type != nil && replacesOutsideMetadata(changes) && (source.Shown != nil || !alike(base, stored)) {
		if restored, err = source.restoreOnly(changed, p.Edited, true); err != nil {
			return nil, err
		}
	}
	var trees [3]tree
	for i, document := range [...][]byte{stored, base, restored} {
		if trees[i], err = parse(document); err != nil {
			return nil, err
		}
	}
	f := &Fitted{changes: changes, stored: trees[0]}
	if p.Edited != nil {
		f.fit("", schemaOf(p.Type), changes, f.stored, trees[1], trees[2])
	}
	return f, nil
}

// fit adjusts the changes to one JSON object. restored is the edited value with all that it doesn't show.
func (f *Fitted) fit(at pointer, t reflect.Type, changes, stored, base, restored tree) {
	for key, change := range changes {
		path, memberType := at.child(key), jsonedit.MemberType(t, key)
		switch whole := asList(restored[key]); {
		case asTree(change) != nil:
			f.fit(path, memberType, asTree(change), asTree(stored[key]), asTree(base[key]), asTree(restored[key]))
			continue
		case path.shared() && base != nil:
			changes[key] = nil
			if merged := mergeShared(asList(stored[key]), asList(base[key]), asList(change)); merged != nil {
				changes[key] = merged
			}
		case change == nil && asTree(base[key]) != nil && jsonedit.OnlyEmptied(t, key):
			removal := removalOf(asTree(base[key]))
			f.fit(path, memberType, removal, asTree(stored[key]), asTree(base[key]), asTree(restored[key]))
			if leavesAny(removal, asTree(stored[key])) {
				changes[key] = removal
				continue
			}
		case len(whole) > 0 && at != "/metadata" && !equal(whole, change):
			changes[key] = whole
		default:
			continue
		}
		if stored != nil { // or else JSONPatch tests that the parent is still absent
			f.conditions = append(f.conditions, operation{"test", path, stored[key]})
		}
	}
}

// leavesAny reports whether stored has a member that the changes don't remove.
func leavesAny(changes, stored tree) bool {
	for key := range stored {
		if change, named := changes[key]; !named || change != nil {
			return true
		}
	}
	return false
}

// removalOf returns the merge patch that removes t's keys, one by one.
func removalOf(t tree) tree {
	removal := make(tree, len(t))
	for key := range t {
		removal[key] = nil
	}
	return removal
}

// Conditional reports whether the patch is right only while the object is as it was.
func (f *Fitted) Conditional() bool { return len(f.conditions) > 0 }

// MergePatch returns the patch without its conditions.
func (f *Fitted) MergePatch() ([]byte, error) { return json.Marshal(f.changes) }

// JSONPatch returns a JSON patch with the same effect. It fails on an object with another UID, unless
// uid is empty, and on one to which it no longer fits. Changes to other fields don't disturb it.
func (f *Fitted) JSONPatch(uid types.UID) (patch []byte, steps int, err error) {
	all := appendSteps(append(testUID(uid), f.conditions...), "", f.changes, f.stored)
	patch, err = json.Marshal(all)
	return patch, len(all), err
}

func testUID(uid types.UID) []operation {
	if uid == "" {
		return []operation{}
	}
	return []operation{{"test", "/metadata/uid", uid}}
}

// appendSteps translates the changes to a JSON object that exists. A step fails if it has gone.
func appendSteps(steps []operation, at pointer, changes, stored tree) []operation {
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		path, change := at.child(key), changes[key]
		switch members := asTree(change); {
		case change == nil:
			// To remove what is absent is an error.
			steps = append(steps, operation{"add", path, nil}, operation{"remove", path, nil})
		case members == nil:
			steps = append(steps, operation{"add", path, change})
		case asTree(stored[key]) != nil:
			steps = appendSteps(steps, path, members, asTree(stored[key]))
		default:
			// A test for null also passes for what is absent.
			steps = append(steps, operation{"test", path, stored[key]}, operation{"add", path, tree{}})
			steps = appendSteps(steps, path, members, nil)
		}
	}
	return steps
}
