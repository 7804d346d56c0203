package compare

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// EncodePair returns the JSON of an object before and after an edit. Both may lack what the edit has left alone.
func EncodePair(base, edited any) (before, after []byte, err error) {
	if TryPartial(func() error {
		before, after, err = encodeBoth(trim(base, edited))
		return err
	}) {
		return before, after, nil
	}
	return encodeBoth(base, edited)
}

// TryPartial reports whether encode succeeds, which works on an object that lacks some of its members.
// The program never has such an object, so a field's type may fail or panic at its zero value.
func TryPartial(encode func() error) (ok bool) {
	defer func() { _ = recover() }()
	return encode() == nil
}

func encodeBoth(base, edited any) (before, after []byte, err error) {
	if before, err = json.Marshal(base); err != nil {
		return nil, nil, fmt.Errorf("encode the base of the patch: %w", err)
	}
	if after, err = json.Marshal(edited); err != nil {
		return nil, nil, fmt.Errorf("encode the changed object: %w", err)
	}
	return before, after, nil
}

// trim returns shallow copies of two objects that lack what is identical in both, so that their encodings are
// short and differ just as those of the whole objects do. It removes only members of the object
// and of its metadata, and none of the metadata's strings. Objects that it can't trim come back as they are.
func trim(a, b any) (_, _ any) {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	if x.Kind() != reflect.Pointer || y.Kind() != reflect.Pointer || x.Type() != y.Type() || x.IsNil() || y.IsNil() {
		return a, b
	}
	if u, ok := a.(*unstructured.Unstructured); ok {
		one, other := trimMembers(u.Object, b.(*unstructured.Unstructured).Object)
		return &unstructured.Unstructured{Object: one}, &unstructured.Unstructured{Object: other}
	}
	if _, encodesItself := a.(json.Marshaler); encodesItself || x.Elem().Kind() != reflect.Struct {
		return a, b
	}
	x, y = shallowCopy(x), shallowCopy(y)
	trimFields(x.Elem(), y.Elem())
	return x.Interface(), y.Interface()
}

func shallowCopy(pointer reflect.Value) reflect.Value {
	copied := reflect.New(pointer.Type().Elem())
	copied.Elem().Set(pointer.Elem())
	return copied
}

func trimFields(a, b reflect.Value) {
	for i := range a.NumField() {
		switch x, y := a.Field(i), b.Field(i); {
		case !x.CanSet(), x.Kind() == reflect.String:
		case x.Type() == reflect.TypeFor[metav1.ObjectMeta]():
			// Without a name it could become zero, and be left out by one side.
			if x.Addr().Interface().(*metav1.ObjectMeta).Name != "" && y.Addr().Interface().(*metav1.ObjectMeta).Name != "" {
				trimFields(x, y)
			}
		case new(comparison).sameContent(x, y, 0):
			x.SetZero()
			y.SetZero()
		}
	}
}

func trimMembers(a, b map[string]any) (_, _ map[string]any) {
	a, b = maps.Clone(a), maps.Clone(b)
	for key, x := range a {
		y, inBoth := b[key]
		switch members, isObject := x.(map[string]any); {
		case !inBoth, reflect.ValueOf(x).Kind() == reflect.String:
		case isObject && key == "metadata":
			if others, ok := y.(map[string]any); ok {
				a[key], b[key] = trimMembers(members, others)
			}
		case Identical(x, y):
			delete(a, key)
			delete(b, key)
		}
	}
	return a, b
}
