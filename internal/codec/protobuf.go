package codec

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/protokinds"
)

// Generated code allocates every string, and grows every slice element by element.
// A protobuf plan does neither, which halves the cost. It handles the usual shapes of
// a message, and hands any other, or any message out of order, to the generated code.

// messagePlan decodes a message into v, which is zero and addressable. It returns false
// if the data is not as it expects.
type messagePlan func(text *textArena, data []byte, v reflect.Value) bool

// protoField says how to store one field of a message.
type protoField struct {
	index    int
	wireType protowire.Type
	shape    shape
	kind     reflect.Kind // of the value, or of what the pointer, slice or map holds
	typ      reflect.Type
	message  *messagePlan // if kind is Struct
}

type shape uint8

const (
	unknownField shape = iota
	direct
	viaPointer
	inSlice
	inMap
)

// maxFieldNumber bounds the table of a message's fields.
const maxFieldNumber = 255

// protoCompiler remembers its plans, so that recursive types end.
type protoCompiler map[reflect.Type]*messagePlan

func compileProto(t reflect.Type) messagePlan { return *protoCompiler{}.plan(t) }

func (c protoCompiler) plan(t reflect.Type) *messagePlan {
	p, seen := c[t]
	if seen {
		return p
	}
	p = new(messagePlan)
	c[t] = p
	if known, ok := wellKnownMessages[t]; ok {
		*p = known
	} else if fields, ok := c.fields(t); ok {
		*p = fields.decode
	} else {
		*p = generated
	}
	return p
}

// decodeProto fills target, which must be zero and addressable.
func decodeProto(p messagePlan, data []byte, target reflect.Value) error {
	if p(&textArena{}, data, target) {
		return nil
	}
	target.SetZero()
	return target.Addr().Interface().(protokinds.Message).Unmarshal(data)
}

func generated(_ *textArena, data []byte, v reflect.Value) bool {
	message, ok := v.Addr().Interface().(protokinds.Message)
	return ok && message.Unmarshal(data) == nil
}

// protoFields are the fields of a message, by number.
type protoFields []protoField

// fields reads a struct's tags. It trusts them only in Kubernetes' own types, which
// the tests compare with their generated code.
func (c protoCompiler) fields(t reflect.Type) (fields protoFields, ok bool) {
	path := t.PkgPath()
	if !strings.HasPrefix(path, "k8s.io/api/") && path != reflect.TypeFor[metav1.ObjectMeta]().PkgPath() || ownEncoding[t] {
		return nil, false
	}
	for f := range t.Fields() {
		if f.Type == reflect.TypeFor[metav1.TypeMeta]() {
			continue
		}
		_, rest, _ := strings.Cut(f.Tag.Get("protobuf"), ",")
		text, _, _ := strings.Cut(rest, ",")
		number, err := strconv.Atoi(text)
		field, ok := c.field(f)
		if err != nil || number < 1 || number > maxFieldNumber || !ok {
			return nil, false
		}
		fields = append(fields, make(protoFields, max(0, number+1-len(fields)))...)
		fields[number] = field
	}
	return fields, true
}

func (c protoCompiler) field(f reflect.StructField) (protoField, bool) {
	field := protoField{index: f.Index[0], shape: direct, typ: f.Type, wireType: protowire.BytesType}
	switch t := f.Type; {
	case t.Kind() == reflect.Pointer:
		field.shape, field.typ = viaPointer, t.Elem()
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8 && !isMessage(t):
		field.shape, field.typ = inSlice, t.Elem()
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		field.shape, field.typ = inMap, t.Elem()
	}
	switch field.kind = field.typ.Kind(); field.kind {
	case reflect.String:
		return field, true
	case reflect.Bool, reflect.Int32, reflect.Int64:
		field.wireType = protowire.VarintType
		return field, field.shape == direct || field.shape == viaPointer
	case reflect.Struct:
		field.message = c.plan(field.typ)
		return field, true
	default:
		return field, false
	}
}

func isMessage(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[protokinds.Message]())
}

// nextField splits a varint or length-delimited field from data. It fails with tag 0.
func nextField(data []byte) (tag, varint uint64, value, rest []byte) {
	n := 2
	if len(data) >= 2 && data[0]|data[1] < 0x80 {
		tag, varint = uint64(data[0]), uint64(data[1])
	} else {
		var k int
		if tag, n = protowire.ConsumeVarint(data); n < 0 {
			return 0, 0, nil, nil
		}
		if varint, k = protowire.ConsumeVarint(data[n:]); k < 0 {
			return 0, 0, nil, nil
		}
		n += k
	}
	switch data = data[n:]; {
	case protowire.Type(tag&7) == protowire.VarintType:
		return tag, varint, nil, data
	case protowire.Type(tag&7) == protowire.BytesType && varint <= uint64(len(data)):
		return tag, varint, data[:varint], data[varint:]
	}
	return 0, 0, nil, nil
}

// run counts the fields at the start of data that have the tag.
func run(data []byte, tag uint64) (n int) {
	for ; len(data) > 0; n++ {
		var next uint64
		if next, _, _, data = nextField(data); next != tag {
			break
		}
	}
	return n
}

func (fields protoFields) decode(text *textArena, data []byte, v reflect.Value) bool {
	for last := uint64(0); len(data) > 0; {
		tag, varint, value, rest := nextField(data)
		number := tag >> 3
		if number <= last || number > maxFieldNumber {
			return false
		}
		if last = number; number >= uint64(len(fields)) || fields[number].shape == unknownField {
			data = rest
			continue
		}
		f := &fields[number]
		ok := protowire.Type(tag&7) == f.wireType
		switch {
		case !ok:
		case f.shape == direct:
			// Kubernetes writes empty values too, and they are most of a message.
			ok = varint == 0 || f.store(text, varint, value, v.Field(f.index))
		case f.shape == viaPointer:
			pointer := reflect.New(f.typ)
			v.Field(f.index).Set(pointer)
			ok = f.store(text, varint, value, pointer.Elem())
		case f.shape == inSlice:
			rest, ok = f.storeSlice(text, data, 1+run(rest, tag), v.Field(f.index))
		default:
			rest, ok = f.storeMap(text, data, 1+run(rest, tag), v.Field(f.index))
		}
		if !ok {
			return false
		}
		data = rest
	}
	return true
}

func (f *protoField) store(text *textArena, varint uint64, value []byte, v reflect.Value) bool {
	switch f.kind {
	case reflect.String:
		v.SetString(text.keep(value))
	case reflect.Struct:
		return (*f.message)(text, value, v)
	case reflect.Bool:
		v.SetBool(varint != 0)
	default:
		v.SetInt(int64(varint))
	}
	return true
}

func (f *protoField) storeSlice(text *textArena, data []byte, n int, v reflect.Value) (rest []byte, ok bool) {
	makeSlice(v, n)
	for i := range n {
		var value []byte
		if _, _, value, data = nextField(data); !f.store(text, 0, value, v.Index(i)) {
			return nil, false
		}
	}
	return data, true
}

// nextEntry splits a map's entry from data.
func nextEntry(data []byte) (key, value, rest []byte, ok bool) {
	const keyTag, valueTag = 1<<3 | 2, 2<<3 | 2
	_, _, entry, rest := nextField(data)
	first, _, key, entry := nextField(entry)
	second, _, value, entry := nextField(entry)
	return key, value, rest, first == keyTag && second == valueTag && len(entry) == 0
}

func (f *protoField) storeMap(text *textArena, data []byte, n int, v reflect.Value) (rest []byte, ok bool) {
	var key, value []byte
	if v.Type() == reflect.TypeFor[map[string]string]() {
		entries := make(map[string]string, n)
		for range n {
			if key, value, data, ok = nextEntry(data); !ok {
				return nil, false
			}
			entries[text.keep(key)] = text.keep(value)
		}
		v.Set(reflect.ValueOf(entries))
		return data, true
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), n))
	k, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(f.typ).Elem()
	for range n {
		if key, value, data, ok = nextEntry(data); !ok || !f.store(text, 0, value, elem) {
			return nil, false
		}
		k.SetString(text.keep(key))
		v.SetMapIndex(k, elem)
		elem.SetZero()
	}
	return data, true
}

// ownEncoding holds the types with tags that don't tell how they are written.
var ownEncoding = map[reflect.Type]bool{
	reflect.TypeFor[metav1.MicroTime](): true,
	reflect.TypeFor[metav1.Duration]():  true,
}

var wellKnownMessages = map[reflect.Type]messagePlan{
	reflect.TypeFor[metav1.Time](): func(text *textArena, data []byte, v reflect.Value) bool {
		const secondsTag, noNanos = 1 << 3, "\x10\x00"
		tag, seconds, _, rest := nextField(data)
		if tag != secondsTag || string(rest) != noNanos {
			return generated(text, data, v)
		}
		v.Addr().Interface().(*metav1.Time).Time = time.Unix(int64(seconds), 0)
		return true
	},
	reflect.TypeFor[resource.Quantity](): func(text *textArena, data []byte, v reflect.Value) bool {
		const stringTag = 1<<3 | 2
		tag, _, value, rest := nextField(data)
		if tag != stringTag || len(rest) > 0 {
			return generated(text, data, v)
		}
		var err error
		*v.Addr().Interface().(*resource.Quantity), err = resource.ParseQuantity(text.keep(value))
		return err == nil
	},
}
