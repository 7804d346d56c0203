package codec

import (
	"encoding"
	stdjson "encoding/json"
	"reflect"
	"strconv"

	"k8s.io/apimachinery/pkg/util/json"
)

// plan decodes the next JSON value into v, which is zero and addressable. It returns
// false if the value is not as it expects.
type plan func(d *decoder, v reflect.Value) bool

var (
	jsonUnmarshaler = reflect.TypeFor[stdjson.Unmarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

func compile(t reflect.Type) plan { return compiler{}.plan(t) }

// compiler remembers its plans, so that recursive types end.
type compiler map[reflect.Type]*plan

func (c compiler) plan(t reflect.Type) plan {
	p, seen := c[t]
	if !seen {
		p = new(plan)
		c[t] = p
		*p = c.build(t)
	}
	if *p == nil {
		return func(d *decoder, v reflect.Value) bool { return (*p)(d, v) }
	}
	return *p
}

func (c compiler) build(t reflect.Type) plan {
	if p, ok := wellKnown[t]; ok {
		return p
	}
	if hasUnmarshaler(t) {
		if t.Name() == "" {
			// Whether encoding/json calls it depends on how the value is reached.
			return func(*decoder, reflect.Value) bool { return false }
		}
		return delegate
	}
	switch t.Kind() {
	case reflect.String:
		if t == reflect.TypeFor[stdjson.Number]() {
			return delegate
		}
		return decodeString
	case reflect.Bool:
		return decodeBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return decodeInt
	case reflect.Pointer:
		if t.Name() == "" {
			return c.pointer(t)
		}
	case reflect.Slice:
		if t.Elem().Kind() != reflect.Uint8 {
			return c.slice(t)
		}
	case reflect.Map:
		if t.Key().Kind() == reflect.String && !hasUnmarshaler(t.Key()) {
			return c.stringMap(t)
		}
	case reflect.Struct:
		return c.structure(t)
	}
	return delegate
}

func hasUnmarshaler(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(jsonUnmarshaler) || pointer.Implements(textUnmarshaler)
}

// delegate leaves one value to Kubernetes' decoder. The bytes are its own, since
// some unmarshalers keep them.
func delegate(d *decoder, v reflect.Value) bool {
	return json.Unmarshal(d.AppendJSON(nil), v.Addr().Interface()) == nil
}

func decodeString(d *decoder, v reflect.Value) bool {
	if d.Null() {
		return true
	}
	text, ok := d.readString()
	v.SetString(text)
	return ok
}

func decodeBool(d *decoder, v reflect.Value) bool {
	value, ok := d.Bool()
	v.SetBool(value)
	return ok || d.Null()
}

func decodeInt(d *decoder, v reflect.Value) bool {
	n, ok := d.Int()
	v.SetInt(n)
	return ok && v.Int() == n || !ok && d.Null()
}

func (c compiler) pointer(t reflect.Type) plan {
	elemType := t.Elem()
	elem := c.plan(elemType)
	return func(d *decoder, v reflect.Value) bool {
		if d.Null() {
			return true
		}
		pointer := reflect.New(elemType)
		v.Set(pointer)
		return elem(d, pointer.Elem())
	}
}

func (c compiler) slice(t reflect.Type) plan {
	elem := c.plan(t.Elem())
	empty := reflect.MakeSlice(t, 0, 0)
	return func(d *decoder, v reflect.Value) bool {
		n, ok := d.Array()
		if !ok {
			return d.Null()
		}
		if n == 0 {
			v.Set(empty)
			return true
		}
		makeSlice(v, n)
		for i := range n {
			if !elem(d, v.Index(i)) {
				return d.failIn("[" + strconv.Itoa(i) + "]")
			}
		}
		return true
	}
}

// makeSlice is reflect.MakeSlice without its second allocation.
func makeSlice(v reflect.Value, n int) {
	v.Grow(n)
	v.SetLen(n)
	v.SetCap(n)
}

func (c compiler) stringMap(t reflect.Type) plan {
	elem := c.plan(t.Elem())
	return func(d *decoder, v reflect.Value) bool {
		n, ok := d.Object()
		if !ok {
			return d.Null()
		}
		v.Set(reflect.MakeMapWithSize(t, n))
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for range n {
			if !decodeString(d, key) || !elem(d, value) {
				return d.failIn("." + key.String())
			}
			v.SetMapIndex(key, value)
			value.SetZero()
		}
		return true
	}
}
