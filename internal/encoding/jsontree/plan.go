package jsontree

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// plan says how encoding/json writes the values of a Go type.
type plan struct {
	how     method
	element *plan   // of a pointer, slice or map
	fields  []field // of a struct, in the order of their names
}

type method uint8

const (
	byLibrary method = iota // encoding/json writes it, and its text is parsed
	asString
	asBool
	asInt
	asStruct
	asPointer
	asInterface
	asBytes
	asList
	asMap
)

var (
	plans sync.Map // by reflect.Type

	compiling sync.Mutex
	compiled  = compiler{}
)

func planOf(t reflect.Type) *plan {
	if p, known := plans.Load(t); known {
		return p.(*plan)
	}
	compiling.Lock()
	defer compiling.Unlock()
	p := compiled.compile(t)
	plans.Store(t, p)
	return p
}

// compiler also has the plans that it has only begun, since a type may contain itself.
type compiler map[reflect.Type]*plan

func (c compiler) compile(t reflect.Type) *plan {
	if c[t] != nil {
		return c[t]
	}
	p := &plan{how: methodOf(t)}
	c[t] = p
	switch p.how {
	case asPointer, asList, asMap:
		p.element = c.compile(t.Elem())
	case asStruct:
		p.fields = slices.Clone(dominant(c.fieldsOf(t, nil, []reflect.Type{t})))
	default:
	}
	return p
}

func methodOf(t reflect.Type) method {
	if marshalsItself(t) || t == reflect.TypeFor[json.Number]() {
		return byLibrary
	}
	switch t.Kind() {
	case reflect.String:
		return asString
	case reflect.Bool:
		return asBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return asInt
	case reflect.Struct:
		return asStruct
	case reflect.Pointer:
		return asPointer
	case reflect.Interface:
		return asInterface
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 && !marshalsItself(t.Elem()) {
			return asBytes
		}
		return asList
	case reflect.Map:
		if t.Key().Kind() == reflect.String {
			return asMap
		}
	default:
	}
	return byLibrary
}

func marshalsItself(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

// implements reports whether t or a pointer to it has the methods of I.
func implements[I any](t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[I]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// field is one of a struct's JSON, which may lie in an embedded struct.
type field struct {
	name   string
	nested []int // the indexes that follow index, through embedded structs
	plan   *plan
	index  int32

	tagged, omitEmpty, quoted bool
	isZero                    func(reflect.Value) bool // nil without omitzero
}

// fieldsOf takes the path to t and the types on it.
func (c compiler) fieldsOf(t reflect.Type, path []int, outer []reflect.Type) (fields []field) {
	for f := range t.Fields() {
		tag, pointee := f.Tag.Get("json"), f.Type
		if pointee.Kind() == reflect.Pointer {
			pointee = pointee.Elem()
		}
		name, rest, _ := strings.Cut(tag, ",")
		options, index := strings.Split(rest, ","), slices.Concat(path, f.Index)
		switch embedded := f.Anonymous && pointee.Kind() == reflect.Struct; {
		case tag == "-" || !f.IsExported() && !embedded:
		case embedded && name == "":
			if !slices.Contains(outer, pointee) {
				fields = append(fields, c.fieldsOf(pointee, index, append(slices.Clip(outer), pointee))...)
			}
		default:
			own := field{name: cmp.Or(name, f.Name), index: int32(index[0]), nested: index[1:], plan: c.compile(f.Type), tagged: name != "", omitEmpty: slices.Contains(options, "omitempty")}
			scalar := pointee.Kind() <= reflect.Float64 || pointee.Kind() == reflect.String
			own.quoted = slices.Contains(options, "string") && scalar && !marshalsItself(pointee)
			if slices.Contains(options, "omitzero") {
				own.isZero = zeroTestOf(f.Type)
			}
			fields = append(fields, own)
		}
	}
	return fields
}

// dominant sorts fields by name. Of those with one name it keeps the least nested, and of these the tagged one. A tie leaves none.
func dominant(fields []field) (kept []field) {
	rank := func(f field) int {
		if f.tagged {
			return 2 * len(f.nested)
		}
		return 2*len(f.nested) + 1
	}
	order := func(a, b field) int { return cmp.Or(strings.Compare(a.name, b.name), rank(a)-rank(b)) }
	slices.SortFunc(fields, order)
	for i, f := range fields {
		if (i == 0 || fields[i-1].name != f.name) && (i+1 == len(fields) || order(f, fields[i+1]) != 0) {
			kept = append(kept, f)
		}
	}
	return kept
}

type zeroer interface{ IsZero() bool }

func zeroTestOf(t reflect.Type) func(reflect.Value) bool {
	if !implements[zeroer](t) {
		return reflect.Value.IsZero
	}
	return func(v reflect.Value) bool {
		if v.Kind() == reflect.Interface && !v.IsNil() {
			v = v.Elem()
		}
		switch {
		case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
			return v.IsNil() || v.Interface().(zeroer).IsZero()
		case !v.CanAddr():
			addressable := reflect.New(v.Type()).Elem()
			addressable.Set(v)
			v = addressable
		}
		return v.Addr().Interface().(zeroer).IsZero()
	}
}

// in returns the field of a struct, and whether its JSON has it.
func (f *field) in(v reflect.Value) (_ reflect.Value, shown bool) {
	v = v.Field(int(f.index))
	for _, i := range f.nested {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return v, false
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v, (!f.omitEmpty || !isEmpty(v)) && (f.isZero == nil || !f.isZero(v))
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return v.IsNil()
	case reflect.String, reflect.Slice, reflect.Map, reflect.Array:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}
