package fielddiff

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/change"
)

// Of compares the two sides of an update, or their metadata if one can't be decoded.
func Of(e change.Event) (*Diff, error) {
	before, oldErr := e.Old.Whole()
	after, newErr := e.New.Whole()
	if oldErr != nil || newErr != nil {
		return Between(e.Old.Metadata(), e.New.Metadata())
	}
	return Between(before, after)
}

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
