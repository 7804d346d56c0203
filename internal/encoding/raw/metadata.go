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

// WithoutManagedFields returns the object with metadata.managedFields cut out.
func (o Object) WithoutManagedFields() Object {
	metadata := o.Metadata()
	if o.Encoding == Protobuf {
		kept := appendMetadata(make([]byte, 0, len(o.Data)), appendExcept(nil, metadata, metaManagedFields))
		return Object{Encoding: Protobuf, Data: appendExcept(kept, o.Data, objectMetadata)}
	}
	outer, found := jsonMember(o.Data, "metadata")
	if !found {
		return o
	}
	outer.Peek()
	kept := append(make([]byte, 0, len(o.Data)), o.Data[:outer.Offset()]...)
	outer.Value()

	kept = append(kept, '{')
	c := jsonscan.At(metadata)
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
	return Object{Encoding: JSON, Data: append(append(kept, '}'), o.Data[outer.Offset():]...)}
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
