package raw

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// OnlyMetadata returns the object as a PartialObjectMetadata would be encoded.
func (o Object) OnlyMetadata() Object {
	if o.Encoding == Protobuf {
		return Object{Encoding: Protobuf, Data: appendMetadata(nil, o.Metadata())}
	}
	return Object{Encoding: JSON, Data: slices.Concat([]byte(`{"metadata":`), o.Metadata(), []byte(`}`))}
}

// WithMetadata returns the object with another encoded ObjectMeta, in the same encoding.
func (o Object) WithMetadata(metadata []byte) Object {
	if o.Encoding == Protobuf {
		return Object{Encoding: Protobuf, Data: appendExcept(appendMetadata(make([]byte, 0, len(o.Data)), metadata), o.Data, objectMetadata)}
	}
	c, found := jsonMember(o.Data, "metadata")
	if !found {
		return o
	}
	c.Peek()
	start := c.Offset()
	c.Value()
	return Object{Encoding: JSON, Data: slices.Concat(o.Data[:start], metadata, o.Data[c.Offset():])}
}

// WithoutManagedFields returns the object with metadata.managedFields cut out.
func (o Object) WithoutManagedFields() Object {
	metadata := o.Metadata()
	if o.Encoding == Protobuf {
		return o.WithMetadata(appendExcept(nil, metadata, metaManagedFields))
	}
	kept, c := append(make([]byte, 0, 512), '{'), jsonscan.At(metadata)
	for c.Expect('{'); c.More('}'); {
		start := c.Offset()
		if key, _ := c.Key(), c.Value(); string(key) != "managedFields" {
			if kept[len(kept)-1] != '{' {
				kept = append(kept, ',')
			}
			kept = append(kept, metadata[start:c.Offset()]...)
		}
	}
	if c.Failed() {
		return o
	}
	return o.WithMetadata(append(kept, '}'))
}

func appendMetadata(dst, metadata []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, objectMetadata, protowire.BytesType), metadata)
}

// appendExcept appends the fields of a message that have another number.
func appendExcept(dst, data []byte, number protowire.Number) []byte {
	for m := (message{rest: data}); m.next(); data = m.rest {
		if m.number != number {
			dst = append(dst, data[:len(data)-len(m.rest)]...)
		}
	}
	return dst
}

// ProtoManagedFields decodes the managedFields of an object in protobuf, and says whether
// it has a deletion timestamp. That is quicker than decoding all its metadata.
func (o Object) ProtoManagedFields() (entries []metav1.ManagedFieldsEntry, terminating bool) {
	for m := (message{rest: o.Metadata()}); m.next(); {
		switch m.number {
		case metaDeletionTimestamp:
			terminating = len(m.bytes) > 0
		case metaManagedFields:
			var entry metav1.ManagedFieldsEntry
			if entry.Unmarshal(m.bytes) != nil {
				return nil, false
			}
			entries = append(entries, entry)
		}
	}
	return entries, terminating
}
