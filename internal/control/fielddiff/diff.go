// Package fielddiff finds which fields differ between two versions of an object,
// whether a patch accounts for that, and which field manager made the change.
package fielddiff

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/compare"
	"github.com/vane/vane/internal/hooks"
)

// maxDepth bounds the length of a path. Otherwise the paths of a deep object would be far larger than it is.
const maxDepth = 64

// object is a JSON object as Kubernetes decodes it.
type object = map[string]any

// Diff is the difference between two versions of an object. It leaves out what
// the server changes on every write: resourceVersion, generation and managedFields.
type Diff struct {
	// Paths are the fields that were set, changed or removed, in a stable order.
	// A list whose length changed is one field, and so is all that lies below maxDepth.
	Paths []Path
	// NewGeneration says that metadata.generation moved.
	NewGeneration bool

	before, after           object
	oldEntries, nextEntries []metav1.ManagedFieldsEntry
}

// Between compares two versions. It changes neither.
func Between(before, after runtime.Object) (*Diff, error) {
	d := &Diff{}
	if !d.takeDiffering(before, after) {
		if err := d.take(before, after); err != nil {
			return nil, err
		}
	}
	if b, ok := before.(metav1.Object); ok {
		if a, ok := after.(metav1.Object); ok {
			d.NewGeneration = a.GetGeneration() != b.GetGeneration()
			d.oldEntries, d.nextEntries = b.GetManagedFields(), a.GetManagedFields()
		}
	}
	d.compare(make(Path, 0, maxDepth), d.before, d.after)
	return d, nil
}

// Of compares the two sides of an update, or their metadata if one can't be decoded.
func Of(e change.Event) (*Diff, error) {
	before, oldErr := e.Old.Whole()
	after, newErr := e.New.Whole()
	if oldErr != nil || newErr != nil {
		return Between(e.Old.Metadata(), e.New.Metadata())
	}
	return Between(before, after)
}

// Notable returns the paths to tell a person of. It leaves out a child's record, where that has only followed other fields.
func (d *Diff) Notable() []Path {
	i := slices.IndexFunc(d.Paths, func(p Path) bool { return p.Under("metadata", "annotations", hooks.ChildAnnotation) })
	if i < 0 || len(d.Paths) == 1 {
		return d.Paths
	}
	if was, is := d.sidesOf(d.Paths[i]); was == nil || is == nil {
		return d.Paths
	}
	return slices.Concat(d.Paths[:i], d.Paths[i+1:])
}

// sidesOf returns the values of a field before and after, or nil where it is missing.
func (d *Diff) sidesOf(path Path) (was, is any) {
	was, is = d.before, d.after
	for _, step := range path {
		was, is = step.in(was), step.in(is)
	}
	return was, is
}

// OnlyRemoves reports whether the change sets no value: it takes away fields, or elements
// of lists. Ownership shows who set a value, but not who removed one.
func (d *Diff) OnlyRemoves() bool {
	for _, path := range d.Paths {
		was, is := d.sidesOf(path)
		wasList, _ := was.([]any)
		isList, ok := is.([]any)
		if is == nil {
			continue
		}
		if !ok || len(isList) >= len(wasList) {
			return false
		}
		if _, gained := Elements(wasList, isList); len(gained) > 0 {
			return false
		}
	}
	return true
}

func (d *Diff) take(before, after runtime.Object) (err error) {
	if d.before, err = content(before); err == nil {
		d.after, err = content(after)
	}
	return err
}

// takeDiffering is take for two typed objects, less their managedFields and the top-level fields in
// which they are equal. Turning those into maps would be most of a diff's cost. It fails if a type's
// own marshaler refuses the zero value that is left of one.
func (d *Diff) takeDiffering(before, after runtime.Object) bool {
	b, a := reflect.ValueOf(before), reflect.ValueOf(after)
	if _, ownEncoding := before.(json.Marshaler); ownEncoding || b.Kind() != reflect.Pointer || b.Elem().Kind() != reflect.Struct || reflect.TypeOf(after) != b.Type() {
		return false
	}
	was, is := reflect.New(b.Type().Elem()), reflect.New(b.Type().Elem())
	was.Elem().Set(b.Elem())
	is.Elem().Set(a.Elem())
	for i := range was.Elem().NumField() {
		x, y := was.Elem().Field(i), is.Elem().Field(i)
		if !x.CanSet() {
			continue
		}
		if metadata, ok := x.Addr().Interface().(*metav1.ObjectMeta); ok {
			metadata.ManagedFields, y.Addr().Interface().(*metav1.ObjectMeta).ManagedFields = nil, nil
		} else if compare.Identical(x.Addr().Interface(), y.Addr().Interface()) {
			x.SetZero()
			y.SetZero()
		}
	}
	return compare.TryPartial(func() error { return d.take(was.Interface().(runtime.Object), is.Interface().(runtime.Object)) })
}

func content(obj runtime.Object) (object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, fmt.Errorf("reading the fields of %T: %w", obj, err)
	}
	// The converter returns an unstructured object's own maps.
	fields = maps.Clone(fields)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	if metadata, ok := fields["metadata"].(object); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "resourceVersion")
		delete(metadata, "generation")
		delete(metadata, "managedFields")
		fields["metadata"] = metadata
	}
	return fields, nil
}

func (d *Diff) compare(at Path, before, after any) {
	if b, a, ok := bothObjects(before, after); ok && len(at) < maxDepth {
		for _, key := range keysOfEither(b, a) {
			d.compare(append(at, Step{Key: key, Index: noIndex}), b[key], a[key])
		}
		return
	}
	b, _ := before.([]any)
	a, _ := after.([]any)
	if len(a) > 0 && len(a) == len(b) && len(at) < maxDepth {
		for i := range a {
			d.compare(append(at, Step{Index: i}), b[i], a[i])
		}
		return
	}
	if !reflect.DeepEqual(before, after) {
		d.Paths = append(d.Paths, slices.Clone(at))
	}
}

// bothObjects takes a missing object for an empty one, so that a field has the same
// path whether or not its parent came and went with it.
func bothObjects(before, after any) (b, a object, ok bool) {
	b, wasObject := before.(object)
	a, isObject := after.(object)
	return b, a, (wasObject || before == nil) && (isObject || after == nil) && len(a)+len(b) > 0
}

func keysOfEither(a, b object) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
