package raw

import "google.golang.org/protobuf/encoding/protowire"

// Field numbers, from apimachinery's generated.proto files.
const (
	envelopeType, envelopeRaw = 1, 2 // runtime.Unknown
	typeAPIVersion, typeKind  = 1, 2 // runtime.TypeMeta
	extensionRaw              = 1    // runtime.RawExtension
	eventType, eventObject    = 1, 2 // WatchEvent
	objectMetadata            = 1    // every object and list
	listItems                 = 2    // every list
	entryKey, entryValue      = 1, 2 // every map
	ownerUID, ownerController = 4, 6 // OwnerReference

	metaName              = 1
	metaGenerateName      = 2
	metaNamespace         = 3
	metaUID               = 5
	metaResourceVersion   = 6
	metaDeletionTimestamp = 9
	metaDeletionGrace     = 10
	metaLabels            = 11
	metaAnnotations       = 12
	metaOwners            = 13
	metaFinalizers        = 14
	metaManagedFields     = 17
)

// message iterates over the fields of a protobuf message.
type message struct {
	rest      []byte
	malformed bool

	number protowire.Number
	bytes  []byte // the value of a length-delimited field
	varint uint64 // the value of a varint field
}

func (m *message) next() bool {
	if len(m.rest) == 0 {
		return false
	}
	number, kind, n := protowire.ConsumeTag(m.rest)
	if n >= 0 {
		m.rest, m.number, m.bytes, m.varint = m.rest[n:], number, nil, 0
		switch kind {
		case protowire.BytesType:
			m.bytes, n = protowire.ConsumeBytes(m.rest)
		case protowire.VarintType:
			m.varint, n = protowire.ConsumeVarint(m.rest)
		default:
			n = protowire.ConsumeFieldValue(number, kind, m.rest)
		}
	}
	if n < 0 {
		m.malformed = true
		return false
	}
	m.rest = m.rest[n:]
	return true
}

// protoField returns the value of a length-delimited field, or nil.
func protoField(data []byte, number protowire.Number) []byte {
	for m := (message{rest: data}); m.next(); {
		if m.number == number {
			return m.bytes
		}
	}
	return nil
}

func scanProtoMeta(object []byte, meta *Meta) bool {
	m := message{rest: protoField(object, objectMetadata)}
	if m.rest == nil {
		return false
	}
	for m.next() {
		switch m.number {
		case metaName:
			meta.Name = m.bytes
		case metaGenerateName:
			meta.GenerateName = m.bytes
		case metaNamespace:
			meta.Namespace = m.bytes
		case metaUID:
			meta.UID = m.bytes
		case metaResourceVersion:
			meta.ResourceVersion = m.bytes
		case metaDeletionTimestamp:
			meta.Terminating = len(m.bytes) > 0
		case metaDeletionGrace:
			meta.HasGrace = m.varint != 0
		case metaLabels:
			meta.Labels = append(meta.Labels, Label{protoField(m.bytes, entryKey), protoField(m.bytes, entryValue)})
		case metaAnnotations:
			meta.noteAnnotation(protoField(m.bytes, entryKey), protoField(m.bytes, entryValue))
		case metaOwners:
			for owner := (message{rest: m.bytes}); owner.next(); {
				if owner.number == ownerController && owner.varint != 0 {
					meta.Controller = protoField(m.bytes, ownerUID)
				}
			}
		case metaFinalizers:
			meta.HasFinalizers = true
		}
	}
	return !m.malformed
}
