package codec

import (
	stdjson "encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vane/vane/internal/terse"
)

// wellKnown holds shortcuts for types that nearly every object has.
var wellKnown = map[reflect.Type]plan{
	reflect.TypeFor[map[string]string]():    decodeLabels,
	reflect.TypeFor[metav1.Time]():          decodeTime,
	reflect.TypeFor[intstr.IntOrString]():   decodeIntOrString,
	reflect.TypeFor[metav1.FieldsV1]():      lend,
	reflect.TypeFor[resource.Quantity]():    lend,
	reflect.TypeFor[runtime.RawExtension](): lend,
}

// lend calls an unmarshaler that is known not to keep its input.
func lend(d *decoder, v reflect.Value) bool {
	return v.Addr().Interface().(stdjson.Unmarshaler).UnmarshalJSON(d.JSON()) == nil
}

func decodeLabels(d *decoder, v reflect.Value) bool {
	n, ok := d.Object()
	if !ok {
		return d.Null()
	}
	labels := make(map[string]string, n)
	for range n {
		key, ok := d.readString()
		if ok {
			labels[key], ok = d.readString()
		}
		if !ok {
			return false
		}
	}
	v.Set(reflect.ValueOf(labels))
	return true
}

func decodeTime(d *decoder, v reflect.Value) bool {
	t, ok := d.Time()
	v.Addr().Interface().(*metav1.Time).Time = t
	return ok || lend(d, v)
}

func decodeIntOrString(d *decoder, v reflect.Value) bool {
	target := v.Addr().Interface().(*intstr.IntOrString)
	if n, ok := d.Int(); ok {
		*target = intstr.FromInt32(int32(n))
		return int64(target.IntVal) == n
	}
	if d.Kind() != terse.String {
		return lend(d, v)
	}
	text, ok := d.readString()
	*target = intstr.FromString(text)
	return ok
}
