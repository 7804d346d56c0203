package decode

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vane/vane/internal/encoding/protokinds"
)

// Generated code allocates every string, and grows every slice element by element.
// A message plan does neither. It covers the usual shapes of a message, and leaves any
// other, and any message that is out of order, to the generated code.

// messagePlan says how to decode the messages of one Go type.
type messagePlan struct {
	op     protoOp      // opMessage, opGenerated, or that of a well-known type
	fields []protoField // by number
	layout layout
	goType reflect.Type
}

// protoField says how to store one field of a message. It is small, since a read's
// allocations push the plan out of the processor's cache.
type protoField struct {
	op       protoOp // for the value, or for what the pointer or slice holds
	shape    shape
	wireType protowire.Type
	place    place
	elem     *messagePlan // for a string or number, it has only a layout
}

type protoOp uint8

const (
	opString protoOp = iota
	opBool
	opInt32
	opInt64
	opMessage
	opGenerated
	opTime
	opQuantity
	opFieldsV1
	opIntOrString
)

type shape uint8

const (
	unknownField shape = iota
	direct
	viaPointer
	timePointer
	inSlice
	stringMap
	bytesMap
	resourceList
)

// maxFieldNumber bounds the table of a message's fields.
const maxFieldNumber = 255

// protoCompiler remembers its plans, so that recursive types end.
type protoCompiler map[reflect.Type]*messagePlan

// All kinds share one compiler, since they share most of their types.
var (
	protoPlans   = protoCompiler{}
	protoPlansMu sync.Mutex
)

func compileProto(t reflect.Type) *messagePlan {
	protoPlansMu.Lock()
	defer protoPlansMu.Unlock()
	return protoPlans.plan(t)
}

func (c protoCompiler) plan(t reflect.Type) *messagePlan {
	if p, seen := c[t]; seen {
		return p
	}
	p := &messagePlan{op: opMessage, layout: layoutOf(t), goType: t}
	c[t] = p
	if t.Kind() != reflect.Struct {
		return p
	}
	switch t {
	case reflect.TypeFor[metav1.Time]():
		p.op = opTime
	case reflect.TypeFor[resource.Quantity]():
		p.op = opQuantity
	case reflect.TypeFor[metav1.FieldsV1]():
		p.op = opFieldsV1
	case reflect.TypeFor[intstr.IntOrString]():
		p.op = opIntOrString
	case reflect.TypeFor[metav1.MicroTime](), reflect.TypeFor[metav1.Duration]():
		p.op = opGenerated // their tags don't tell how they are written
	default:
		if p.fields = c.fields(t); p.fields == nil {
			p.op = opGenerated
		}
	}
	return p
}

// fields reads a struct's tags, or returns nil. It trusts them only in Kubernetes' own
// types, which the tests compare with their generated code.
func (c protoCompiler) fields(t reflect.Type) (fields []protoField) {
	if path := t.PkgPath(); !strings.HasPrefix(path, "k8s.io/api/") && path != reflect.TypeFor[metav1.ObjectMeta]().PkgPath() {
		return nil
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
			return nil
		}
		fields = append(fields, make([]protoField, max(0, number+1-len(fields)))...)
		fields[number] = field
	}
	return fields
}

func (c protoCompiler) field(f reflect.StructField) (protoField, bool) {
	t, elem := f.Type, f.Type
	field := protoField{shape: direct, wireType: protowire.BytesType, place: placeOf(f)}
	switch {
	case t == reflect.TypeFor[map[string]string]():
		field.shape = stringMap
		return field, true
	case t == reflect.TypeFor[map[string][]byte]():
		field.shape = bytesMap
		return field, true
	case t == reflect.TypeFor[corev1.ResourceList]():
		field.shape = resourceList
		return field, true
	case t == reflect.TypeFor[*metav1.Time]():
		field.shape, elem = timePointer, t.Elem()
	case t.Kind() == reflect.Pointer:
		field.shape, elem = viaPointer, t.Elem()
	case t.Kind() == reflect.Slice && !reflect.PointerTo(t).Implements(reflect.TypeFor[protokinds.Message]()):
		field.shape, elem = inSlice, t.Elem()
	}
	field.elem = c.plan(elem)
	switch elem.Kind() {
	case reflect.String:
		field.op = opString
		return field, true
	case reflect.Struct:
		field.op = opMessage
		return field, true
	case reflect.Bool:
		field.op = opBool
	case reflect.Int32:
		field.op = opInt32
	case reflect.Int64:
		field.op = opInt64
	default:
		return field, false
	}
	field.wireType = protowire.VarintType
	return field, field.shape != inSlice
}
