package raw

import (
	"bytes"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// protoMagic starts every protobuf body. An envelope follows: a runtime.Unknown, which
// holds the type and the message.
const protoMagic = "k8s\x00"

// Body is the body of a request or a response.
type Body struct {
	// Type is what the body declares: an object's, a list's or Status. It may be empty.
	Type   metav1.TypeMeta
	Object Object
}

// Open finds the type and the object in a body of either encoding, without copying it.
// It reads to the end, so that a body which was cut short is an error.
func Open(data []byte) (Body, error) {
	object, declared, err := unwrap(data)
	if err != nil || object.Encoding == Protobuf {
		return Body{Object: object, Type: metav1.TypeMeta{
			APIVersion: string(protoField(declared, typeAPIVersion)),
			Kind:       string(protoField(declared, typeKind)),
		}}, err
	}
	body := Body{Object: object}
	c := jsonscan.At(object.Data)
	for c.Expect('{'); c.More('}'); {
		switch key := c.Key(); {
		case c.Null():
		case string(key) == "apiVersion":
			body.Type.APIVersion = string(c.Text())
		case string(key) == "kind":
			body.Type.Kind = string(c.Text())
		default:
			c.Value()
		}
	}
	if c.Failed() {
		return Body{}, fmt.Errorf("reading a JSON body: %w", ErrMalformed)
	}
	return body, nil
}

// IsStatus reports whether the body is a Status, and not the object that was asked for.
func (b Body) IsStatus() bool { return b.Type == metav1.TypeMeta{APIVersion: "v1", Kind: "Status"} }

// Unwrap is Open for a caller that knows the type.
func Unwrap(data []byte) (Object, error) {
	object, _, err := unwrap(data)
	return object, err
}

// unwrap returns the object in a body and, if that is protobuf, its encoded type.
func unwrap(data []byte) (object Object, declared []byte, err error) {
	envelope, ok := bytes.CutPrefix(data, []byte(protoMagic))
	if !ok {
		return Object{Encoding: JSON, Data: bytes.TrimSpace(data)}, nil, nil
	}
	m := message{rest: envelope}
	for m.next() {
		switch m.number {
		case envelopeType:
			declared = m.bytes
		case envelopeRaw:
			object.Data = m.bytes
		}
	}
	if m.malformed {
		return Object{}, nil, fmt.Errorf("reading a protobuf envelope: %w", ErrMalformed)
	}
	object.Encoding = Protobuf
	return object, declared, nil
}

// enterEnvelope is unwrap for a body that is too large to hold. It reads up to the
// message, and returns the message's length.
func (r *reader) enterEnvelope() uint64 {
	if string(r.take(uint64(len(protoMagic)))) != protoMagic {
		r.fail(ErrMalformed)
	}
	for r.err == nil {
		number, length := r.protoHeader()
		if number == envelopeRaw {
			return length
		}
		r.take(length)
	}
	return 0
}

// Wrap returns the body for a protobuf message of the given type.
func Wrap(apiVersion, kind string, message []byte) ([]byte, error) {
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: apiVersion, Kind: kind}, Raw: message}
	data := make([]byte, len(protoMagic)+envelope.Size())
	_, err := envelope.MarshalToSizedBuffer(data[copy(data, protoMagic):])
	return data, err
}
