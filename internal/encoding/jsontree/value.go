// Package jsontree holds JSON as a tree that is cheap to make and to search. A tree is made
// from text or straight from a Go value, in memory that the next one uses again.
package jsontree

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Kind is the type of a JSON value.
type Kind uint8

// The kinds. A Literal is a number or a bool.
const (
	Null Kind = iota
	Literal
	String
	List
	Object
)

// Value is a JSON value, which nobody changes once it is made. The zero value is null.
type Value struct {
	// Name is set in a field of an object.
	Name string
	Kind Kind
	// Text is a string's content, or a literal as encoding/json writes it.
	Text string
	// Parts are a list's items, or an object's fields in the order of their names.
	Parts []Value
}

// None stands for a value that is missing. It is null.
var None = &Value{}

// Text returns a field whose value is a string.
func Text(name, text string) Value { return Value{Name: name, Kind: String, Text: text} }

// Named returns v as a field.
func (v Value) Named(name string) Value {
	v.Name = name
	return v
}

// Fields returns nil unless v is an object.
func (v *Value) Fields() []Value { return v.partsOf(Object) }

// Items returns nil unless v is a list.
func (v *Value) Items() []Value { return v.partsOf(List) }

func (v *Value) partsOf(kind Kind) []Value {
	if v.Kind != kind {
		return nil
	}
	return v.Parts
}

// Field returns [None] if v has no such field.
func (v *Value) Field(name string) *Value {
	// slices.BinarySearchFunc would copy each field that it looks at.
	for fields := v.Fields(); len(fields) > 0; {
		middle := len(fields) / 2
		switch order := strings.Compare(fields[middle].Name, name); {
		case order == 0:
			return &fields[middle]
		case order < 0:
			fields = fields[middle+1:]
		default:
			fields = fields[:middle]
		}
	}
	return None
}

// IsEmpty reports whether v is null, false, 0, "", [] or {}.
func (v *Value) IsEmpty() bool {
	return len(v.Parts) == 0 && (v.Text == "" || v.Kind == Literal && (v.Text == "0" || v.Text == "false"))
}

// Compare orders values, and returns 0 for equal ones. Their own names don't count.
func Compare(a, b *Value) int {
	if order := cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Text, b.Text), len(a.Parts)-len(b.Parts)); order != 0 {
		return order
	}
	for i := range a.Parts {
		if order := cmp.Or(strings.Compare(a.Parts[i].Name, b.Parts[i].Name), Compare(&a.Parts[i], &b.Parts[i])); order != 0 {
			return order
		}
	}
	return 0
}

// AppendJSON appends v with no white space. Digests of this text are stored, so it must never change.
func (v *Value) AppendJSON(out []byte) []byte {
	switch v.Kind {
	case Null:
		return append(out, "null"...)
	case Literal:
		return append(out, v.Text...)
	case String:
		return AppendString(out, v.Text)
	default:
	}
	marks := "[]"
	if v.Kind == Object {
		marks = "{}"
	}
	out = append(out, marks[0])
	for i := range v.Parts {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == Object {
			out = append(AppendString(out, v.Parts[i].Name), ':')
		}
		out = v.Parts[i].AppendJSON(out)
	}
	return append(out, marks[1])
}

// AppendString appends text as JSON. It also escapes what YAML forbids or takes for the end of a line, since the server reads an apply as YAML.
func AppendString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(slices.Grow(out, len(text)+2), '"')
	written := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c < 0x7f && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		out = append(out, text[written:i]...)
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', text[i])
		case r == '\n':
			out = append(out, `\n`...)
		case r < 0xa0 || r == 0x2028 || r == 0x2029 || r >= utf8.RuneError && r <= 0xffff:
			out = append(out, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		default:
			out = append(out, text[i:i+size]...)
		}
		i += size
		written = i
	}
	return append(append(out, text[written:]...), '"')
}
