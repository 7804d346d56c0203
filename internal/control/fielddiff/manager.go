package fielddiff

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/cache/change"
)

// ManagerOf returns the field manager that most likely made a create or an update, or "".
// The server doesn't record who deletes, or removes fields. The objects are decoded only
// if their managedFields leave a doubt.
func ManagerOf(e change.Event) string {
	if e.New == nil || e.Resync || e.InitialList {
		return ""
	}
	before, wasTerminating := managedFields(e.Old)
	after, terminating := managedFields(e.New)
	if len(after) == 0 || terminating && !wasTerminating {
		return ""
	}
	if name, sure := soleWriter(before, after); sure || e.Old == nil {
		return name
	}
	d, err := Of(e)
	if err != nil || d.OnlyRemoves() {
		return ""
	}
	return d.Manager()
}

func managedFields(version change.Object) (entries []metav1.ManagedFieldsEntry, terminating bool) {
	var obj runtime.Object
	switch version := version.(type) {
	case nil:
	case change.Stored:
		return version.ManagedFields()
	default:
		obj, _ = version.Whole()
	}
	if obj, ok := obj.(metav1.Object); ok {
		return obj.GetManagedFields(), obj.GetDeletionTimestamp() != nil
	}
	return nil, false
}

// soleWriter looks for the one manager whose entry is new or has a later time. Times
// count seconds, so a second write within one may leave no trace; then it looks for
// the one manager that has written last.
func soleWriter(before, after []metav1.ManagedFieldsEntry) (name string, sure bool) {
	writers := slices.DeleteFunc(slices.Clone(after), func(entry metav1.ManagedFieldsEntry) bool {
		return slices.ContainsFunc(before, func(old metav1.ManagedFieldsEntry) bool {
			return old.Manager == entry.Manager && old.Operation == entry.Operation && old.Subresource == entry.Subresource && old.Time.Equal(entry.Time)
		})
	})
	if len(writers) == 0 {
		// Entries of the scale subresource have no time.
		untimed := slices.ContainsFunc(after, func(entry metav1.ManagedFieldsEntry) bool { return entry.Time == nil })
		if untimed || !slices.EqualFunc(before, after, sameFields) {
			return "", false
		}
		last := slices.MaxFunc(after, func(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) })
		writers = slices.DeleteFunc(slices.Clone(after), func(entry metav1.ManagedFieldsEntry) bool { return !entry.Time.Equal(last.Time) })
	}
	if slices.ContainsFunc(writers, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != writers[0].Manager }) {
		return "", false
	}
	return writers[0].Manager, true
}

func sameFields(a, b metav1.ManagedFieldsEntry) bool {
	return a.Manager == b.Manager && (a.FieldsV1 == nil) == (b.FieldsV1 == nil) && (a.FieldsV1 == nil || a.FieldsV1.Equal(*b.FieldsV1))
}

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
