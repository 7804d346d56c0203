package fielddiff

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// Manager returns the field manager that most likely made the change, or "" if
// the objects have no managedFields or nothing in those points to one.
//
// A writer takes over the fields that it changes, so the best sign is who owns them
// now. The entries' times only count seconds, and so only break ties.
func (d *Diff) Manager() string {
	var name string
	best := []int64{0, 0, 0}
	for _, entry := range d.nextEntries {
		var owned, edited, at int64
		if entry.FieldsV1 != nil {
			owned = d.ownedSteps(entry.FieldsV1)
		}
		if !slices.ContainsFunc(d.oldEntries, func(old metav1.ManagedFieldsEntry) bool { return reflect.DeepEqual(old, entry) }) {
			edited = 1
		}
		if entry.Time != nil {
			at = entry.Time.Unix()
		}
		if score := []int64{owned, edited, at}; owned+edited > 0 && slices.Compare(score, best) > 0 {
			name, best = entry.Manager, score
		}
	}
	return name
}

// ownedSteps sums how far along each changed path the field set reaches.
func (d *Diff) ownedSteps(fields *metav1.FieldsV1) int64 {
	var set object
	raw, err := fields.MarshalJSON()
	if err != nil || json.Unmarshal(raw, &set) != nil {
		return 0
	}
	var steps int64
	for _, path := range d.Paths {
		node, value := set, any(d.after)
		for _, step := range path {
			value = step.in(value)
			if node = ownedChild(node, step, value); node == nil {
				break
			}
			steps++
		}
	}
	return steps
}

// ownedChild returns the part of a field set for step, at which the object has value.
func ownedChild(set object, step Step, value any) object {
	if step.Index == noIndex {
		child, _ := set["f:"+step.Key].(object)
		return child
	}
	for name, child := range set {
		var key object
		if len(name) > 2 && name[:2] == "k:" && json.Unmarshal([]byte(name[2:]), &key) == nil && satisfies(value, key) {
			owned, _ := child.(object)
			return owned
		}
	}
	return nil
}

// in returns the part of value that s selects, or nil.
func (s Step) in(value any) any {
	if fields, ok := value.(object); ok && s.Index == noIndex {
		return fields[s.Key]
	}
	if list, ok := value.([]any); ok && s.Index >= 0 && s.Index < len(list) {
		return list[s.Index]
	}
	return nil
}
