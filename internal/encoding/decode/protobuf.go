package decode

import (
	"bytes"
	"reflect"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/protokinds"
)

// The tags of the fields of small messages.
const (
	firstVarint = 1 << 3
	firstBytes  = 1<<3 | 2
	secondBytes = 2<<3 | 2
)

// decodeProto fills what target points to, which must be zero.
func decodeProto(p *messagePlan, data []byte, origin compress.Origin, target reflect.Value) error {
	d := decoders.Get().(*decoder)
	d.shareWith(origin)
	defer d.release()
	if d.message(p, data, refTo(target)) {
		return nil
	}
	target.Elem().SetZero()
	return target.Interface().(protokinds.Message).Unmarshal(data)
}

// span finds the varint or length-delimited field that starts at data[i], and its value
// data[from:end]. A varint's value is n. It fails with tag 0.
func span(data []byte, i int) (tag, n uint64, from, end int) {
	switch {
	case i+1 < len(data) && data[i]|data[i+1] < 0x80:
		tag, n, from = uint64(data[i]), uint64(data[i+1]), i+2
	case i+2 < len(data) && data[i] >= 0x80 && data[i+1]|data[i+2] < 0x80:
		tag, n, from = uint64(data[i]&0x7f)|uint64(data[i+1])<<7, uint64(data[i+2]), i+3
	case i+2 < len(data) && data[i+1] >= 0x80 && data[i]|data[i+2] < 0x80:
		tag, n, from = uint64(data[i]), uint64(data[i+1]&0x7f)|uint64(data[i+2])<<7, i+3
	default:
		var tagSize, size int
		if tag, tagSize = protowire.ConsumeVarint(data[i:]); tagSize < 0 {
			return 0, 0, 0, 0
		}
		if n, size = protowire.ConsumeVarint(data[i+tagSize:]); size < 0 {
			return 0, 0, 0, 0
		}
		from = i + tagSize + size
	}
	switch protowire.Type(tag & 7) {
	case protowire.VarintType:
		return tag, n, from, from
	case protowire.BytesType:
		if n <= uint64(len(data)-from) {
			return tag, n, from, from + int(n)
		}
	}
	return 0, 0, 0, 0
}

// repeats counts the fields from data[i] on that have the tag.
func repeats(data []byte, i int, tag uint64) (n int) {
	for ; i < len(data) && (tag >= 0x80 || uint64(data[i]) == tag); n++ {
		var next uint64
		if next, _, _, i = span(data, i); next != tag {
			break
		}
	}
	return n
}

// message decodes into a zero value. It returns false if the data is not as it expects.
func (d *decoder) message(p *messagePlan, data []byte, to ref) bool {
	if p.op != opMessage {
		return d.special(p, data, to)
	}
	for i, last := 0, uint64(0); i < len(data); {
		var tag, n uint64
		var from, end int
		if i+1 < len(data) && data[i]&0x85|data[i+1]&0x80 == 0 {
			// Most fields have a one-byte tag and length, and span is too large to inline.
			tag, n, from, end = uint64(data[i]), uint64(data[i+1]), i+2, i+2
			if end += int(n) * int(tag>>1&1); end > len(data) {
				return false
			}
		} else {
			tag, n, from, end = span(data, i)
		}
		number := tag >> 3
		if i = end; number >= uint64(len(p.fields)) && number <= maxFieldNumber {
			continue
		}
		if number <= last || number > maxFieldNumber {
			return false
		}
		last = number
		f := &p.fields[number]
		if protowire.Type(tag&7) != f.wireType && f.shape != unknownField {
			return false
		}
		if n == 0 && f.shape == direct {
			continue // Kubernetes writes empty values too
		}
		ok, target := true, to.field(f.place)
		switch f.shape {
		case unknownField:
		case direct:
			switch f.op {
			case opString:
				*as[string](target) = d.keep(data[from:end])
			case opMessage:
				ok = d.message(f.elem, data[from:end], target)
			default:
				storeNumber(f.op, n, target)
			}
		case viaPointer:
			if f.wireType == protowire.VarintType {
				storeNumber(f.op, n, d.scalar(target))
			} else {
				ok = d.value(f, data[from:end], target.allocate(f.elem.layout))
			}
		case timePointer:
			ok = d.special(f.elem, data[from:end], d.newTime(target))
		default:
			i, ok = d.repeated(f, tag, data, from, end, target)
		}
		if !ok {
			return false
		}
	}
	return true
}

func storeNumber(op protoOp, n uint64, to ref) {
	switch op {
	case opBool:
		*as[bool](to) = n != 0
	case opInt32:
		*as[int32](to) = int32(n)
	default:
		*as[int64](to) = int64(n)
	}
}

// value decodes a string or a message.
func (d *decoder) value(f *protoField, data []byte, to ref) bool {
	if f.op == opString {
		*as[string](to) = d.keep(data)
		return true
	}
	return d.message(f.elem, data, to)
}

// repeated decodes data[from:end] and the fields with its tag that follow, and returns their end.
func (d *decoder) repeated(f *protoField, tag uint64, data []byte, from, end int, to ref) (_ int, ok bool) {
	count := 1 + repeats(data, end, tag)
	switch f.shape {
	case inSlice:
		to = to.makeSlice(f.elem.layout, count)
	case stringMap:
		*as[map[string]string](to) = make(map[string]string, count)
	case bytesMap:
		*as[map[string][]byte](to) = make(map[string][]byte, count)
	default:
		*as[corev1.ResourceList](to) = make(corev1.ResourceList, count)
	}
	for n := range count {
		if n > 0 {
			_, _, from, end = span(data, end)
		}
		if f.shape == inSlice {
			ok = d.value(f, data[from:end], to.index(f.elem.layout, n))
		} else {
			ok = d.entry(f.shape, data[from:end], to)
		}
		if !ok {
			return 0, false
		}
	}
	return end, true
}

func (d *decoder) entry(s shape, data []byte, to ref) bool {
	keyTag, _, keyFrom, keyEnd := span(data, 0)
	valueTag, _, from, end := span(data, keyEnd)
	if keyTag != firstBytes || valueTag != secondBytes || end != len(data) {
		return false
	}
	key := d.keep(data[keyFrom:keyEnd])
	switch s {
	case stringMap:
		(*as[map[string]string](to))[key] = d.keep(data[from:])
		return true
	case bytesMap:
		(*as[map[string][]byte](to))[key] = bytes.Clone(data[from:])
		return true
	}
	var quantity resource.Quantity
	ok := d.quantity(data[from:], &quantity)
	(*as[corev1.ResourceList](to))[corev1.ResourceName(key)] = quantity
	return ok
}

func (d *decoder) quantity(data []byte, into *resource.Quantity) bool {
	tag, _, from, end := span(data, 0)
	return tag == firstBytes && end == len(data) && d.parseQuantity(data[from:], into)
}

// special decodes a message that has no plan of its fields.
func (d *decoder) special(p *messagePlan, data []byte, to ref) bool {
	switch p.op {
	case opQuantity:
		return d.quantity(data, as[resource.Quantity](to))
	case opFieldsV1:
		if tag, _, from, end := span(data, 0); tag == firstBytes && end == len(data) {
			as[metav1.FieldsV1](to).SetRawBytes(data[from:])
			return true
		}
	case opIntOrString:
		return as[intstr.IntOrString](to).Unmarshal(data) == nil
	case opTime:
		const noNanoseconds = "\x10\x00"
		if tag, seconds, _, end := span(data, 0); tag == firstVarint && string(data[end:]) == noNanoseconds {
			as[metav1.Time](to).Time = time.Unix(int64(seconds), 0)
			return true
		}
	}
	message, ok := to.pointer(p.goType).Interface().(protokinds.Message)
	return ok && message.Unmarshal(data) == nil
}
