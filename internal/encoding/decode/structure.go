package decode

import (
	"math/bits"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/vane/vane/internal/encoding/compactjson"
)

// maxFields lets a byte number the fields.
const maxFields = 256

type structPlan struct {
	fields []field
	byName map[string]int
	// bySymbol is byName for the names that are symbols. It is a hash table with open addressing,
	// whose length is a power of two.
	bySymbol []cell
}

// cell is empty if its id is zero.
type cell struct {
	id    compactjson.SymbolID
	field int
}

type field struct {
	name     string
	place    place
	plan     plan
	isString bool // and nothing more
}

func (c compiler) structure(t reflect.Type) plan {
	members, ok := jsonMembers(t, reflect.StructField{})
	if !ok || len(members) == 0 || len(members) > maxFields {
		return delegate(t)
	}
	s := &structPlan{byName: map[string]int{}, bySymbol: make([]cell, 4<<bits.Len(uint(len(members))))}
	for i, member := range members {
		if _, shadowed := s.byName[member.Name]; shadowed {
			return delegate(t)
		}
		id := compactjson.IDOf(member.Name)
		s.byName[member.Name], *s.cell(id) = i, cell{id, i}
		s.fields = append(s.fields, field{member.Name, placeOf(member), c.plan(member.Type), isPlainString(member.Type)})
	}
	return s.decode
}

// cell returns the one that has id, or else the empty one that would.
func (s *structPlan) cell(id compactjson.SymbolID) *cell {
	for i := int(id); ; i++ {
		if c := &s.bySymbol[i&(len(s.bySymbol)-1)]; c.id == id || c.id == 0 {
			return c
		}
	}
}

func (s *structPlan) decode(d *decoder, to ref) bool {
	n, ok := d.Object()
	if !ok {
		return d.Null()
	}
	var seen [maxFields / 64]uint64
	for range n {
		var i int
		var known bool
		if id, ok := d.SymbolID(); ok {
			c := s.cell(id)
			i, known = c.field, c.id == id
		} else if text, ok := d.Text(); ok {
			i, known = s.byName[string(text)]
		} else {
			return false
		}
		if !known {
			d.Skip()
			d.skipped = true
			continue
		}
		// encoding/json merges a repeated member into the earlier one.
		word, bit := uint8(i)/64, uint64(1)<<(uint8(i)%64)
		if seen[word]&bit != 0 {
			return false
		}
		seen[word] |= bit

		f := &s.fields[i]
		if f.isString {
			// Most values are these, and a call through the plan costs more than they do.
			if text, ok := d.Symbol(); ok {
				*as[string](to.field(f.place)) = text
				continue
			}
			if text, ok := d.Text(); ok {
				*as[string](to.field(f.place)) = d.keep(text)
				continue
			}
		}
		if !f.plan(d, to.field(f.place)) {
			return d.failIn("." + f.name)
		}
	}
	return true
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_$./-]+$`)

// jsonMembers lists a struct's fields under their JSON names, those of embedded
// structs included. within is the field that embeds the struct, if any. It returns false
// for a struct that needs one of encoding/json's rarer rules.
func jsonMembers(t reflect.Type, within reflect.StructField) ([]reflect.StructField, bool) {
	var members []reflect.StructField
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && !f.Anonymous {
			continue
		}
		options := strings.Split(tag, ",")
		name := options[0]
		f.Offset, f.Index = within.Offset+f.Offset, slices.Concat(within.Index, f.Index)
		switch {
		case !f.IsExported(), slices.Contains(options[1:], "string"):
			return nil, false
		case f.Anonymous && name == "":
			if f.Type.Kind() != reflect.Struct {
				return nil, false
			}
			promoted, ok := jsonMembers(f.Type, f)
			if !ok {
				return nil, false
			}
			members = append(members, promoted...)
			continue
		case name != "":
			f.Name = name
		}
		if !plainName.MatchString(f.Name) {
			return nil, false
		}
		members = append(members, f)
	}
	return members, true
}
