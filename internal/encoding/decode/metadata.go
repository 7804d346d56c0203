package decode

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// metadataPlans decode the metadata of an object of any kind.
type metadataPlans struct {
	json     plan // of a PartialObjectMetadata
	protobuf *messagePlan
}

var (
	wholeMetadata = metadataPlans{compile(reflect.TypeFor[metav1.PartialObjectMetadata]()), compileProto(reflect.TypeFor[metav1.ObjectMeta]())}
	briefMetadata = withoutManagedFields(*wholeMetadata.protobuf)
)

// withoutManagedFields returns plans that pass over them, as they are most of the metadata.
func withoutManagedFields(message messagePlan) metadataPlans {
	const number = 17 // the highest
	message.fields = message.fields[:number]
	skip := plan(func(d *decoder, _ ref) bool { d.Skip(); return true })
	c := compiler{reflect.TypeFor[[]metav1.ManagedFieldsEntry](): &skip}
	return metadataPlans{c.plan(reflect.TypeFor[metav1.PartialObjectMetadata]()), &message}
}

func (p metadataPlans) decode(object raw.Object, into *metav1.ObjectMeta) error {
	if object.Encoding == raw.Protobuf {
		return decodeProto(p.protobuf, object.Metadata(), compress.Origin{}, reflect.ValueOf(into))
	}
	var partial metav1.PartialObjectMetadata
	_, err := decodeJSON(p.json, object, compress.Origin{}, reflect.ValueOf(&partial))
	*into = partial.ObjectMeta
	return err
}

// ObjectMeta decodes the metadata of an object of any kind. into must be empty.
func ObjectMeta(object raw.Object, into *metav1.ObjectMeta) error {
	return wholeMetadata.decode(object, into)
}
