package decode

import (
	"math/bits"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/vane/vane/internal/encoding/compactjson"
)

// maxFields lets a byte number the fields.
const maxFields = 256

type structPlan struct {
	fields []field
	byName map[string]int
	// bySymbol spares most lookups in byName. Its length is a power of two. A cell is zero,
	// or a compactjson.SymbolID that ends in the cell's number, and then a byte for its field.
	bySymbol []atomic.Uint64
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
	s := &structPlan{byName: map[string]int{}, bySymbol: make([]atomic.Uint64, 8<<bits.Len(uint(len(members))))}
	for i, member := range members {
		if _, shadowed := s.byName[member.Name]; shadowed {
			return delegate(t)
		}
		s.byName[member.Name] = i
		s.fields = append(s.fields, field{member.Name, placeOf(member), c.plan(member.Type), isPlainString(member.Type)})
	}
	return s.decode
}

func (s *structPlan) cell(id compactjson.SymbolID) *atomic.Uint64 {
	return &s.bySymbol[int(id)&(len(s.bySymbol)-1)]
}

// learn returns the field that a symbol names. Of two symbols that want one cell, the first keeps it.
func (s *structPlan) learn(d *decoder, id compactjson.SymbolID) (i int, known bool) {
	i, known = s.byName[d.Spell(id)]
	if cell := s.cell(id); known && !id.SameTable(compactjson.SymbolID(cell.Load()>>8)) {
		cell.Store(uint64(id)<<8 | uint64(i))
	}
	return i, known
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
			cell := s.cell(id).Load()
			if i, known = int(uint8(cell)), cell>>8 == uint64(id); !known {
				i, known = s.learn(d, id)
			}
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
