package conversion

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// Decoder decodes the objects of a conversion request, without converting or defaulting them.
type Decoder struct {
	decoder runtime.Decoder
}

// NewDecoder returns a Decoder for the types in scheme.
func NewDecoder(scheme *runtime.Scheme) *Decoder {
	return &Decoder{decoder: serializer.NewCodecFactory(scheme).UniversalDeserializer()}
}

// Decode returns content as the Go type that its apiVersion and kind name.
func (d *Decoder) Decode(content []byte) (runtime.Object, *schema.GroupVersionKind, error) {
	return d.decoder.Decode(content, nil, nil)
}

// DecodeInto decodes content into an object of the same version and kind.
func (d *Decoder) DecodeInto(content []byte, into runtime.Object) error {
	return runtime.DecodeInto(d.decoder, content, into)
}
