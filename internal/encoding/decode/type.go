// Package decode turns cached bytes into Go objects, and back.
//
// What it decodes equals what Kubernetes' own decoder gives. It follows a plan compiled
// for the Go type, which leaves to that decoder whatever it can't reproduce exactly.
package decode

import (
	"fmt"
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
)

// Type is a Go type for the objects of one kind. It is safe for concurrent use.
type Type struct {
	kind   schema.GroupVersionKind
	goType reflect.Type // a pointer to a struct
	form   raw.Form

	plan      func() plan  // compiled when JSON is first read
	protoPlan *messagePlan // nil if form is AsJSON

	declared metav1.TypeMeta // kind, as objects spell it
}

// For returns the Type of example, which is typed, unstructured or metadata-only.
func For(kind schema.GroupVersionKind, example runtime.Object) *Type {
	t := &Type{kind: kind, goType: reflect.TypeOf(example)}
	t.declared.SetGroupVersionKind(kind)
	switch example.(type) {
	case *unstructured.Unstructured:
		return t
	case *metav1.PartialObjectMetadata:
		t.form = raw.AsMetadata
	default:
		if protokinds.Has(kind, example) {
			t.form = raw.AsProtobuf
		}
	}
	t.plan = sync.OnceValue(func() plan { return compile(t.goType.Elem()) })
	if t.form != raw.AsJSON {
		t.protoPlan = compileProto(t.goType.Elem())
	}
	return t
}

// Kind returns the kind of the objects.
func (t *Type) Kind() schema.GroupVersionKind { return t.kind }

// GoType returns the pointer type of the objects.
func (t *Type) GoType() reflect.Type { return t.goType }

// Form returns the form in which the server should send objects for this type.
// The type can also decode any whole object in JSON.
func (t *Type) Form() raw.Form { return t.form }

// New returns an empty object.
func (t *Type) New() runtime.Object {
	return reflect.New(t.goType.Elem()).Interface().(runtime.Object)
}

// Decode replaces into, which must be of this type, with the object, and sets its
// kind. into shares no memory with the data. After an error, it is empty.
func (t *Type) Decode(object raw.Object, into runtime.Object) error {
	_, err := t.DecodeSharing(object, compress.Origin{}, into)
	return err
}

// DecodeSharing is Decode for a decompressed object, whose strings may share the memory of its origin.
// partial says that its JSON was seen to have a field that the type lacks.
func (t *Type) DecodeSharing(object raw.Object, origin compress.Origin, into runtime.Object) (partial bool, err error) {
	target := reflect.ValueOf(into)
	if target.Type() != t.goType {
		return false, fmt.Errorf("got a %T where a %s was expected", into, t.goType)
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the type's unmarshaler panicked: %v", r)
		}
		if err != nil {
			target.Elem().SetZero()
		}
	}()
	target.Elem().SetZero()

	switch u, isUnstructured := into.(*unstructured.Unstructured); {
	case object.Encoding == raw.Protobuf && t.form == raw.AsJSON:
		err = fmt.Errorf("%s can't be read from protobuf", t.goType)
	case object.Encoding == raw.Protobuf:
		err = decodeProto(t.protoPlan, object.Data, origin, target)
	case isUnstructured:
		u.Object, err = decodeUnstructured(object)
	default:
		partial, err = decodeJSON(t.plan(), object, origin, target)
	}
	if err == nil {
		t.SetKind(into)
	}
	return partial, err
}

// SetKind sets the object's apiVersion and kind.
func (t *Type) SetKind(obj runtime.Object) {
	if typeMeta, ok := obj.GetObjectKind().(*metav1.TypeMeta); ok {
		*typeMeta = t.declared
	} else {
		obj.GetObjectKind().SetGroupVersionKind(t.kind)
	}
}

// Metadata returns a new object with only its kind and metadata set, less
// managedFields. The server validates metadata, so this works for objects that
// Decode refuses.
func (t *Type) Metadata(object raw.Object) (runtime.Object, error) {
	into := t.New()
	defer t.SetKind(into)

	if u, ok := into.(*unstructured.Unstructured); ok {
		metadata, err := decodeUnstructured(raw.Object{Data: object.AsJSON().Metadata()})
		delete(metadata, "managedFields")
		u.Object = map[string]any{"metadata": metadata}
		return u, err
	}
	accessor, ok := into.(metav1.ObjectMetaAccessor)
	if !ok {
		// The type keeps its metadata in a way of its own.
		if object.Encoding == raw.Protobuf {
			return into, fmt.Errorf("%s has no ObjectMeta", t.goType)
		}
		return into, t.Decode(object.AsJSON().OnlyMetadata(), into)
	}
	metadata, ok := accessor.GetObjectMeta().(*metav1.ObjectMeta)
	if !ok || metadata == nil {
		return into, fmt.Errorf("%s has no ObjectMeta", t.goType)
	}
	err := briefMetadata.decode(object, metadata)
	metadata.ManagedFields = nil // if Kubernetes' decoder had to step in
	return into, err
}

// Encode returns the bytes of obj, whose kind must be set. They may lose something of it: see [Type.Gives].
func (t *Type) Encode(obj runtime.Object) (object raw.Object, err error) {
	switch {
	case reflect.TypeOf(obj) != t.goType:
		err = fmt.Errorf("got a %T where a %s was expected", obj, t.goType)
	case t.form == raw.AsJSON:
		object.Data, err = json.Marshal(obj)
	default:
		object.Encoding = raw.Protobuf
		object.Data, err = obj.(protokinds.Message).Marshal()
	}
	return object, err
}

// Gives reports whether object decodes to exactly obj. Its own encoding doesn't if it has a field tagged `json:"-"`.
func (t *Type) Gives(object raw.Object, obj runtime.Object) bool {
	again := t.New()
	return t.Decode(object, again) == nil && reflect.DeepEqual(obj, again)
}
