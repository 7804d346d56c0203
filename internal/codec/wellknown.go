package codec

import (
	stdjson "encoding/json"
	"math"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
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
func lend(d *decoder, v reflect.Value) {
	if value := d.Value(); d.Failed() || v.Addr().Interface().(stdjson.Unmarshaler).UnmarshalJSON(value) != nil {
		d.Fail()
	}
}

func decodeLabels(d *decoder, v reflect.Value) {
	if d.Null() {
		return
	}
	labels := map[string]string{}
	for d.Expect('{'); d.More('}'); {
		key := d.keep(d.Key())
		labels[key] = d.readString()
	}
	v.Set(reflect.ValueOf(labels))
}

func decodeTime(d *decoder, v reflect.Value) {
	if d.Null() {
		return
	}
	parsed, err := time.Parse(time.RFC3339, string(d.Text()))
	if err != nil {
		d.Fail()
	}
	v.Addr().Interface().(*metav1.Time).Time = parsed.Local()
}

func decodeIntOrString(d *decoder, v reflect.Value) {
	target := v.Addr().Interface().(*intstr.IntOrString)
	switch {
	case d.Null():
	case d.Peek() == '"':
		*target = intstr.FromString(d.readString())
	default:
		n := d.readInt()
		if n < math.MinInt32 || n > math.MaxInt32 {
			d.Fail()
		}
		*target = intstr.FromInt32(int32(n))
	}
}
