package fielddiff

import (
	"reflect"
	"slices"
	"strings"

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
	writers := Renewed(before, after)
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

// Renewed returns the entries of after that are new, or have another time.
func Renewed(before, after []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	earlier := byWriter(before)
	return slices.DeleteFunc(slices.Clone(after), func(entry metav1.ManagedFieldsEntry) bool {
		old := earlier[writerOf(&entry)]
		return old != nil && old.Time.Equal(entry.Time)
	})
}

// writer is what tells an object's entries apart.
type writer struct {
	manager, apiVersion, subresource string
	operation                        metav1.ManagedFieldsOperationType
}

func writerOf(entry *metav1.ManagedFieldsEntry) writer {
	return writer{entry.Manager, entry.APIVersion, entry.Subresource, entry.Operation}
}

func byWriter(entries []metav1.ManagedFieldsEntry) map[writer]*metav1.ManagedFieldsEntry {
	found := make(map[writer]*metav1.ManagedFieldsEntry, len(entries))
	for i := range entries {
		found[writerOf(&entries[i])] = &entries[i]
	}
	return found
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
	return d.ManagersBy(func(Path) string { return "" })[""]
}

// ManagersBy is [Diff.Manager] for each group of the paths.
func (d *Diff) ManagersBy(groupOf func(Path) string) map[string]string {
	type score struct {
		name              string
		owned, edited, at int64
	}
	better := func(a, b score) bool {
		return a.owned+a.edited > 0 && slices.Compare([]int64{a.owned, a.edited, a.at}, []int64{b.owned, b.edited, b.at}) > 0
	}
	var otherwise score // for a group of which nobody owns anything
	best, earlier := map[string]score{}, byWriter(d.oldEntries)
	for _, entry := range d.nextEntries {
		s := score{name: entry.Manager}
		if !reflect.DeepEqual(earlier[writerOf(&entry)], &entry) {
			s.edited = 1
		}
		if entry.Time != nil {
			s.at = entry.Time.Unix()
		}
		if better(s, otherwise) {
			otherwise = s
		}
		owned := map[string]int64{}
		var set object
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set) == nil {
			ownedSteps(set, d.after, d.Paths, 0, func(path Path, steps int) { owned[groupOf(path)] += int64(steps) })
		}
		for group, steps := range owned {
			if s.owned = steps; better(s, best[group]) {
				best[group] = s
			}
		}
	}
	names := map[string]string{"": otherwise.name}
	for _, path := range d.Paths {
		names[groupOf(path)] = otherwise.name
	}
	for group, s := range best {
		names[group] = s.name
	}
	return names
}

// ownedSteps tells how far along each path a field set reaches. The paths have their
// first depth steps in common, and set and value are where those lead.
func ownedSteps(set object, value any, paths []Path, depth int, reaches func(path Path, steps int)) {
	if len(set) == 0 || len(paths) == 0 || len(paths[0]) == depth {
		for _, path := range paths {
			reaches(path, depth)
		}
		return
	}
	elements := ownedElements(set, value)
	for step, below := range branches(paths, depth) {
		child := elements[step.Index]
		if step.Index == noIndex {
			child, _ = set["f:"+step.Key].(object)
		}
		if child != nil {
			ownedSteps(child, step.in(value), below, depth+1, reaches)
		} else {
			ownedSteps(nil, nil, below, depth, reaches)
		}
	}
}

// ownedElements returns the parts of a list's field set, by the indexes of their elements.
func ownedElements(set object, list any) map[int]object {
	if _, isList := list.([]any); !isList {
		return nil
	}
	owned, elements := map[int]object{}, newFinder(list)
	for name, child := range set {
		var key object
		if text, keyed := strings.CutPrefix(name, "k:"); keyed && json.Unmarshal([]byte(text), &key) == nil {
			for i := range elements.satisfying(key) {
				owned[i], _ = child.(object)
			}
		}
	}
	return owned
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
