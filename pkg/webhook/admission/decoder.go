package admission

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/json"
)

// Decoder decodes the objects in a Request into typed or unstructured objects.
type Decoder interface {
	// Decode decodes req.Object. That is an error for a DELETE, which has none.
	Decode(req Request, into runtime.Object) error

	// DecodeRaw decodes any one object, such as req.OldObject.
	DecodeRaw(rawObj runtime.RawExtension, into runtime.Object) error
}

// NewDecoder returns a Decoder that refuses to decode one kind of scheme into another.
func NewDecoder(scheme *runtime.Scheme) Decoder {
	if scheme == nil {
		panic("admission.NewDecoder needs a scheme")
	}
	return decoder{typed: serializer.NewCodecFactory(scheme).UniversalDeserializer()}
}

type decoder struct {
	typed runtime.Decoder
}

func (d decoder) Decode(req Request, into runtime.Object) error {
	return d.DecodeRaw(req.Object, into)
}

func (d decoder) DecodeRaw(rawObj runtime.RawExtension, into runtime.Object) error {
	if len(rawObj.Raw) == 0 {
		return errors.New("there is no content to decode")
	}
	target, ok := into.(runtime.Unstructured)
	if !ok {
		return runtime.DecodeInto(d.typed, rawObj.Raw, into)
	}
	// Unstructured's own decoding would insist on a kind, which tests often leave out.
	var content map[string]any
	if err := json.Unmarshal(rawObj.Raw, &content); err != nil {
		return err
	}
	target.SetUnstructuredContent(content)
	return nil
}

// decoderFor serves a T that is a pointer to a struct. For an interface, which names
// no type, it takes the one that each object's kind has in scheme.
func decoderFor[T runtime.Object](scheme *runtime.Scheme) func(runtime.RawExtension) (T, error) {
	goType := reflect.TypeFor[T]()
	if goType.Kind() == reflect.Pointer {
		return decoderLike(scheme, reflect.New(goType.Elem()).Interface().(T))
	}
	byKind := serializer.NewCodecFactory(scheme).UniversalDeserializer()
	return func(raw runtime.RawExtension) (T, error) {
		decoded, err := runtime.Decode(byKind, raw.Raw)
		obj, ok := decoded.(T)
		if err == nil && !ok {
			err = fmt.Errorf("%T is not a %v", decoded, goType)
		}
		return obj, err
	}
}

// decoderLike decodes into empty objects of example's type.
func decoderLike[T runtime.Object](scheme *runtime.Scheme, example T) func(runtime.RawExtension) (T, error) {
	d := NewDecoder(scheme)
	goType := reflect.TypeOf(example).Elem()
	return func(raw runtime.RawExtension) (T, error) {
		obj := reflect.New(goType).Interface().(T)
		return obj, d.DecodeRaw(raw, obj)
	}
}
