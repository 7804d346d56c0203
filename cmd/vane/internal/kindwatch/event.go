package kindwatch

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/fielddiff"
)

type eventType string

const (
	created eventType = "created"
	updated eventType = "updated"
	deleted eventType = "deleted"
)

// event is one change, and a line of the JSON output. It holds no value of a Secret.
type event struct {
	Time            time.Time `json:"time"`
	Type            eventType `json:"type"`
	APIVersion      string    `json:"apiVersion"`
	Kind            string    `json:"kind"`
	Namespace       string    `json:"namespace,omitempty"`
	Name            string    `json:"name"`
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion"`
	Manager         string    `json:"manager,omitempty"`
	Merged          bool      `json:"merged,omitempty"`
	Missed          bool      `json:"missed,omitempty"`
	Fields          []field   `json:"fields,omitempty"`

	// selected says that a selector applies, so that an object can come and go without
	// being created or deleted.
	selected bool
}

type operation string

const (
	added   operation = "added"
	changed operation = "changed"
	removed operation = "removed"
)

// field is one difference. Old and New are JSON values.
type field struct {
	Path   string    `json:"path"`
	Op     operation `json:"op"`
	Old    any       `json:"old,omitempty"`
	New    any       `json:"new,omitempty"`
	Hidden bool      `json:"hidden,omitempty"`
}

func newEvent(c change.Event, now time.Time) (*event, error) {
	before, err := content(c.Old)
	if err != nil {
		return nil, err
	}
	after, err := content(c.New)
	if err != nil {
		return nil, err
	}
	e, subject := &event{Time: now, Type: updated, Merged: c.Merged, Missed: c.StateUnknown}, after
	if c.Old == nil {
		e.Type = created
	} else if c.New == nil {
		e.Type, subject = deleted, before
	}
	e.APIVersion, e.Kind = c.Kind.ToAPIVersionAndKind()
	e.Namespace, e.Name, e.UID, e.ResourceVersion = subject.GetNamespace(), subject.GetName(), subject.GetUID(), subject.GetResourceVersion()
	if e.Type == deleted {
		return e, nil
	}
	return e, e.compare(c.Kind.GroupKind(), before, after)
}

// content returns an empty object for none.
func content(side change.Object) (*unstructured.Unstructured, error) {
	if side == nil {
		return &unstructured.Unstructured{Object: map[string]any{}}, nil
	}
	obj, err := side.Whole()
	if err != nil {
		return nil, err
	}
	return obj.(*unstructured.Unstructured), nil
}

func (e *event) compare(kind schema.GroupKind, before, after *unstructured.Unstructured) error {
	diff, err := fielddiff.Between(before, after)
	if err != nil {
		return err
	}
	for _, path := range diff.Paths {
		if isIdentity(path) {
			continue
		}
		f := field{Path: path.String(), Op: changed, Old: valueAt(before.Object, path), New: valueAt(after.Object, path)}
		if f.Old == nil {
			f.Op = added
		} else if f.New == nil {
			f.Op = removed
		}
		if isSecret(kind, path) {
			f.Old, f.New, f.Hidden = nil, nil, true
		}
		e.Fields = append(e.Fields, f)
	}
	// Ownership shows who set a value, but neither who removed one nor who asked for a delete.
	if !diff.OnlyRemoves() && (before.GetDeletionTimestamp() == nil) == (after.GetDeletionTimestamp() == nil) {
		e.Manager = diff.Manager()
	} else if renewed := fielddiff.Renewed(before.GetManagedFields(), after.GetManagedFields()); len(renewed) > 0 {
		e.Manager = renewed[0].Manager
	}
	return nil
}

func isIdentity(path fielddiff.Path) bool {
	return slices.ContainsFunc([]string{"name", "namespace", "uid", "creationTimestamp"}, func(key string) bool {
		return path.Under("metadata", key)
	})
}

// isSecret hides all of a Secret that isn't known to be harmless. Annotations aren't:
// kubectl and other tools keep copies of the object there.
func isSecret(kind schema.GroupKind, path fielddiff.Path) bool {
	harmless := path.Under("type") || path.Under("immutable") ||
		len(path) > 1 && path.Under("metadata") && !path.Under("metadata", "annotations")
	return kind == corev1.SchemeGroupVersion.WithKind("Secret").GroupKind() && !harmless
}

func valueAt(value any, path fielddiff.Path) any {
	for _, step := range path {
		if list, ok := value.([]any); ok && step.Index >= 0 {
			value = list[step.Index] // a path enters only lists of equal length
		} else {
			fields, _ := value.(map[string]any)
			value = fields[step.Key]
		}
	}
	return value
}

// elements returns what a list has lost and gained. Both are empty for other values.
func (f field) elements() (lost, gained []any) {
	old, wasList := f.Old.([]any)
	current, isList := f.New.([]any)
	if !wasList && f.Old != nil || !isList && f.New != nil {
		return nil, nil
	}
	return fielddiff.Elements(old, current)
}
