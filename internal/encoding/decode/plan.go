package decode

import (
	"bytes"
	"encoding"
	stdjson "encoding/json"
	"reflect"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/util/json"
)

// plan decodes the next JSON value into a zero value. It returns
// false if the value is not as it expects.
type plan func(d *decoder, to ref) bool

var (
	jsonUnmarshaler = reflect.TypeFor[stdjson.Unmarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// plans has the plan of each Go type that has been read. They never change, so all caches share them.
var plans sync.Map

func compile(t reflect.Type) plan {
	p, ok := plans.Load(t)
	if !ok {
		p, _ = plans.LoadOrStore(t, compiler{}.plan(t))
	}
	return p.(plan)
}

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
		return func(d *decoder, to ref) bool { return (*p)(d, to) }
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
			return func(*decoder, ref) bool { return false }
		}
		if reflect.PointerTo(t).Implements(jsonUnmarshaler) {
			return unmarshaler(t)
		}
		return delegate(t)
	}
	switch t.Kind() {
	case reflect.String:
		if isPlainString(t) {
			return decodeString
		}
	case reflect.Bool:
		return decodeBool
	case reflect.Int:
		return decodeInt[int]
	case reflect.Int32:
		return decodeInt[int32]
	case reflect.Int64:
		return decodeInt[int64]
	case reflect.Uint32:
		return decodeInt[uint32]
	case reflect.Float64:
		return decodeFloat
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
	return delegate(t)
}

func isPlainString(t reflect.Type) bool {
	return t.Kind() == reflect.String && !hasUnmarshaler(t) && t != reflect.TypeFor[stdjson.Number]()
}

func hasUnmarshaler(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(jsonUnmarshaler) || pointer.Implements(textUnmarshaler)
}

// delegate leaves one value to Kubernetes' decoder. The bytes are its own, since
// some unmarshalers keep them.
func delegate(t reflect.Type) plan {
	return func(d *decoder, to ref) bool {
		return json.Unmarshal(bytes.Clone(d.JSON()), to.pointer(t).Interface()) == nil
	}
}

// unmarshaler is delegate for a type that reads JSON itself, less the search for that method.
func unmarshaler(t reflect.Type) plan {
	return func(d *decoder, to ref) bool {
		return to.pointer(t).Interface().(stdjson.Unmarshaler).UnmarshalJSON(bytes.Clone(d.JSON())) == nil
	}
}

func decodeFloat(d *decoder, to ref) bool {
	if d.Null() {
		return true
	}
	n, err := strconv.ParseFloat(string(d.JSON()), 64)
	*as[float64](to) = n
	return err == nil
}

func decodeString(d *decoder, to ref) (ok bool) {
	*as[string](to), ok = d.readString()
	return ok || d.Null()
}

func decodeBool(d *decoder, to ref) (ok bool) {
	*as[bool](to), ok = d.Bool()
	return ok || d.Null()
}

func decodeInt[T int | int32 | int64 | uint32](d *decoder, to ref) bool {
	n, ok := d.Int()
	*as[T](to) = T(n)
	return ok && int64(T(n)) == n || !ok && d.Null()
}

func (c compiler) pointer(t reflect.Type) plan {
	elemLayout, elem := layoutOf(t.Elem()), c.plan(t.Elem())
	if kind := t.Elem().Kind(); kind == reflect.Bool || kind == reflect.Int32 || kind == reflect.Int64 {
		return func(d *decoder, to ref) bool { return d.Null() || elem(d, d.scalar(to)) }
	}
	return func(d *decoder, to ref) bool { return d.Null() || elem(d, to.allocate(elemLayout)) }
}

func (c compiler) slice(t reflect.Type) plan {
	elemLayout, elem := layoutOf(t.Elem()), c.plan(t.Elem())
	return func(d *decoder, to ref) bool {
		n, ok := d.Array()
		if !ok {
			return d.Null()
		}
		elements := to.makeSlice(elemLayout, n)
		for i := range n {
			if !elem(d, elements.index(elemLayout, i)) {
				return d.failIn("[" + strconv.Itoa(i) + "]")
			}
		}
		return true
	}
}

func (c compiler) stringMap(t reflect.Type) plan {
	elem := c.plan(t.Elem())
	return func(d *decoder, to ref) bool {
		n, ok := d.Object()
		if !ok {
			return d.Null()
		}
		entries, key, value := reflect.MakeMapWithSize(t, n), reflect.New(t.Key()), reflect.New(t.Elem())
		to.pointer(t).Elem().Set(entries)
		for range n {
			if !decodeString(d, refTo(key)) || !elem(d, refTo(value)) {
				return d.failIn("." + key.Elem().String())
			}
			entries.SetMapIndex(key.Elem(), value.Elem())
			value.Elem().SetZero()
		}
		return true
	}
}
