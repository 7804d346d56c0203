package decode

import (
	"encoding/base64"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vane/vane/internal/encoding/compactjson"
)

// wellKnown holds shortcuts for types that nearly every object has. Their unmarshalers
// don't keep their input.
var wellKnown = map[reflect.Type]plan{
	reflect.TypeFor[map[string]string]():   decodeLabels,
	reflect.TypeFor[*metav1.Time]():        decodeTimePointer,
	reflect.TypeFor[corev1.ResourceList](): decodeResources,
	reflect.TypeFor[resource.Quantity]():   func(d *decoder, to ref) bool { return d.readQuantity(as[resource.Quantity](to)) },
	reflect.TypeFor[metav1.Time]():         decodeTime,
	reflect.TypeFor[metav1.Duration]():     decodeDuration,
	reflect.TypeFor[[]byte]():              decodeBytes,
	reflect.TypeFor[intstr.IntOrString]():  decodeIntOrString,
	reflect.TypeFor[metav1.FieldsV1]():     func(d *decoder, to ref) bool { return as[metav1.FieldsV1](to).UnmarshalJSON(d.JSON()) == nil },
}

func decodeLabels(d *decoder, to ref) bool {
	n, ok := d.Object()
	if !ok {
		return d.Null()
	}
	labels := make(map[string]string, n)
	*as[map[string]string](to) = labels
	for range n {
		key, ok := d.readString()
		if ok {
			labels[key], ok = d.readString()
		}
		if !ok {
			return d.failIn("." + key)
		}
	}
	return true
}

func decodeResources(d *decoder, to ref) bool {
	n, ok := d.Object()
	if !ok {
		return d.Null()
	}
	resources := make(corev1.ResourceList, n)
	*as[corev1.ResourceList](to) = resources
	for range n {
		var quantity resource.Quantity
		key, ok := d.readString()
		if !ok || !d.readQuantity(&quantity) {
			return d.failIn("." + key)
		}
		resources[corev1.ResourceName(key)] = quantity
	}
	return true
}

func (d *decoder) readQuantity(into *resource.Quantity) bool {
	text := d.JSON()
	return len(text) > 2 && text[0] == '"' && d.parseQuantity(text[1:len(text)-1], into) || into.UnmarshalJSON(text) == nil
}

func decodeTime(d *decoder, to ref) (ok bool) {
	t := as[metav1.Time](to)
	t.Time, ok = d.Time()
	return ok || t.UnmarshalJSON(d.JSON()) == nil
}

// decodeTimePointer serves managedFields, each of whose entries has one.
func decodeTimePointer(d *decoder, to ref) bool { return d.Null() || decodeTime(d, d.newTime(to)) }

func decodeDuration(d *decoder, to ref) bool {
	text, ok := d.readString()
	duration, err := time.ParseDuration(text)
	as[metav1.Duration](to).Duration = duration
	return ok && err == nil
}

func decodeBytes(d *decoder, to ref) bool {
	text, ok := d.Text()
	if !ok {
		return d.Null()
	}
	data, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	*as[[]byte](to) = data
	return err == nil
}

func decodeIntOrString(d *decoder, to ref) bool {
	target := as[intstr.IntOrString](to)
	if n, ok := d.Int(); ok {
		*target = intstr.FromInt32(int32(n))
		return int64(target.IntVal) == n
	}
	if d.Kind() != compactjson.String {
		return target.UnmarshalJSON(d.JSON()) == nil
	}
	text, ok := d.readString()
	*target = intstr.FromString(text)
	return ok
}

// quantities remembers parsed quantities, by their text as a number. A cluster uses few, and parsing is slow.
type quantities [256]struct {
	text   uint64
	parsed resource.Quantity
}

func (d *decoder) parseQuantity(text []byte, into *resource.Quantity) bool {
	key := uint64(1)
	for _, c := range text {
		key = key<<8 | uint64(c)
	}
	entry := &d.quantities[key*0x9e3779b97f4a7c15>>56]
	if entry.text != key || len(text) >= 8 {
		parsed, err := resource.ParseQuantity(string(text))
		if *into = parsed; err != nil || len(text) >= 8 {
			return err == nil
		}
		entry.text, entry.parsed = key, parsed
	}
	*into = entry.parsed.DeepCopy()
	return true
}
