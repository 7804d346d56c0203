package codec

import (
	"encoding"
	stdjson "encoding/json"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/json"
)

// plan decodes the next JSON value into v, which is zero and addressable.
type plan func(d *decoder, v reflect.Value)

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
		return func(d *decoder, v reflect.Value) { (*p)(d, v) }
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
			return func(d *decoder, _ reflect.Value) { d.Fail() }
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

// delegate leaves one value to Kubernetes' decoder. The bytes are copied, since
// some unmarshalers keep them.
func delegate(d *decoder, v reflect.Value) {
	if json.Unmarshal(slices.Clone(d.Value()), v.Addr().Interface()) != nil {
		d.Fail()
	}
}

func decodeString(d *decoder, v reflect.Value) {
	if !d.Null() {
		v.SetString(d.readString())
	}
}

func decodeBool(d *decoder, v reflect.Value) {
	if !d.Null() {
		v.SetBool(d.readBool())
	}
}

func decodeInt(d *decoder, v reflect.Value) {
	if d.Null() {
		return
	}
	n := d.readInt()
	if v.OverflowInt(n) {
		d.Fail()
	}
	v.SetInt(n)
}

func (c compiler) pointer(t reflect.Type) plan {
	elemType := t.Elem()
	elem := c.plan(elemType)
	return func(d *decoder, v reflect.Value) {
		if !d.Null() {
			pointer := reflect.New(elemType)
			v.Set(pointer)
			elem(d, pointer.Elem())
		}
	}
}

func (c compiler) slice(t reflect.Type) plan {
	elem := c.plan(t.Elem())
	empty := reflect.MakeSlice(t, 0, 0)
	// Room for a few small elements is cheaper than growing to it.
	first := max(1, min(4, 256/max(1, int(t.Elem().Size()))))
	return func(d *decoder, v reflect.Value) {
		if d.Null() {
			return
		}
		n := 0
		for d.Expect('['); d.More(']'); n++ {
			if n == v.Cap() {
				v.Grow(max(first, n))
			}
			v.SetLen(n + 1)
			if elem(d, v.Index(n)); d.Failed() {
				d.path = append(d.path, "["+strconv.Itoa(n)+"]")
				return
			}
		}
		if n == 0 {
			v.Set(empty)
		} else {
			// As after a deep copy, appending to the slice never writes into it.
			v.SetCap(n)
		}
	}
}

func (c compiler) stringMap(t reflect.Type) plan {
	elem := c.plan(t.Elem())
	return func(d *decoder, v reflect.Value) {
		if d.Null() {
			return
		}
		v.Set(reflect.MakeMap(t))
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for d.Expect('{'); d.More('}'); value.SetZero() {
			key.SetString(d.keep(d.Key()))
			if elem(d, value); d.Failed() {
				d.path = append(d.path, "."+key.String())
				return
			}
			v.SetMapIndex(key, value)
		}
	}
}
