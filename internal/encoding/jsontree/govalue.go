package jsontree

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
)

// Content says how much of a Go value goes into its tree.
type Content uint8

const (
	// All is what encoding/json writes.
	All Content = iota
	// Set leaves out the fields of structs that are there only because Go can't omit them: null for nil, and
	// a zero struct with nothing to show despite omitempty, such as `resources: {}` or `targetPort: 0`.
	// What is in an interface or an array, or has a marshaler of its own, stays whole.
	Set
)

// Of returns the tree of a Go value, with which it shares only strings.
func (b *Builder) Of(value any, content Content) (Value, error) {
	return b.result(b.ofInterface(reflect.ValueOf(value), content))
}

// FieldsOf is Of for a value whose JSON is an object. The tree has only the fields that keep accepts, and the others cost nothing.
func (b *Builder) FieldsOf(value any, content Content, keep func(name string) bool) (Value, error) {
	v := reflect.ValueOf(value)
	p := planOf(v.Type())
	if p.how == asPointer && p.element.how == asStruct && !v.IsNil() {
		return b.result(b.ofStruct(p.element, v.Elem(), content, keep))
	}
	if fields, plain := value.(map[string]any); plain {
		return b.result(ofMap(b, fields, keep, b.ofAny))
	}
	whole := b.of(p, v, content)
	whole.Parts = slices.DeleteFunc(whole.Parts, func(field Value) bool { return !keep(field.Name) })
	return b.result(whole)
}

func (b *Builder) of(p *plan, v reflect.Value, content Content) Value {
	switch p.how {
	case asString:
		return Value{Kind: String, Text: v.String()}
	case asBool:
		return Value{Kind: Literal, Text: strconv.FormatBool(v.Bool())}
	case asInt:
		return Value{Kind: Literal, Text: strconv.FormatInt(v.Int(), 10)}
	case asStruct:
		return b.ofStruct(p, v, content, nil)
	case byLibrary:
		return b.marshal(v)
	default:
	}
	if v.IsNil() || !b.descend() {
		return Value{}
	}
	tree := b.ofReference(p, v, content)
	b.depth--
	return tree
}

// ofReference is given a pointer, interface, slice or map that is not nil.
func (b *Builder) ofReference(p *plan, v reflect.Value, content Content) Value {
	from := len(b.open)
	switch p.how {
	case asPointer:
		return b.of(p.element, v.Elem(), content)
	case asInterface:
		return b.ofAny(v.Interface())
	case asBytes:
		return Value{Kind: String, Text: base64.StdEncoding.EncodeToString(v.Bytes())}
	case asList:
		for i := range v.Len() {
			item := b.of(p.element, v.Index(i), content)
			b.open = append(b.open, item)
		}
		return b.close(List, from)
	default:
	}
	switch plain := v.Interface().(type) {
	case map[string]string:
		return ofMap(b, plain, nil, func(text string) Value { return Value{Kind: String, Text: text} })
	case map[string]any:
		return ofMap(b, plain, nil, b.ofAny)
	}
	for entries := v.MapRange(); entries.Next(); {
		field := b.of(p.element, entries.Value(), content).Named(entries.Key().String())
		b.open = append(b.open, field)
	}
	return b.closeMap(from)
}

// ofMap spares the usual maps reflection, which allocates each key and value. keep may be nil.
func ofMap[V any](b *Builder, m map[string]V, keep func(string) bool, treeOf func(V) Value) Value {
	from := len(b.open)
	for name, value := range m {
		if keep == nil || keep(name) {
			field := treeOf(value).Named(name)
			b.open = append(b.open, field)
		}
	}
	return b.closeMap(from)
}

func (b *Builder) closeMap(from int) Value {
	slices.SortFunc(b.open[from:], byName)
	return b.close(Object, from)
}

func (b *Builder) ofAny(value any) Value { return b.ofInterface(reflect.ValueOf(value), All) }

func (b *Builder) ofInterface(v reflect.Value, content Content) Value {
	if !v.IsValid() {
		return Value{}
	}
	return b.of(planOf(v.Type()), v, content)
}

// ofStruct takes nil for keep to keep all.
func (b *Builder) ofStruct(p *plan, v reflect.Value, content Content, keep func(string) bool) Value {
	from := len(b.open)
	for i := range p.fields {
		f := &p.fields[i]
		value, shown := f.in(v)
		if !shown || keep != nil && !keep(f.name) {
			continue
		}
		tree := b.of(f.plan, value, content)
		if f.quoted && tree.Kind != Null {
			tree = Value{Kind: String, Text: string(tree.AppendJSON(nil))}
		}
		// A struct with a field that JSON never omits, such as `replicas: 0`, says something.
		if content == Set && (tree.Kind == Null || f.omitEmpty && value.Kind() == reflect.Struct && len(tree.Fields()) == 0 && value.IsZero()) {
			continue
		}
		b.open = append(b.open, tree.Named(f.name))
	}
	return b.close(Object, from)
}

func (b *Builder) marshal(v reflect.Value) Value {
	if v.CanAddr() {
		v = v.Addr() // whose methods count too
	}
	text, err := json.Marshal(v.Interface())
	if err != nil {
		b.fail(err)
		return Value{}
	}
	return b.parse(text)
}
