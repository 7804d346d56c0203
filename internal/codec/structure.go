package codec

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
)

// maxFields is the size of the set that detects a repeated member.
const maxFields = 256

type structPlan struct {
	fields []field // sorted by name, as the server writes a custom resource
	byName map[string]int
}

type field struct {
	name     string
	offset   uintptr
	plan     plan
	isString bool          // and nothing more
	symbol   atomic.Uint64 // the terse.SymbolID that last stood for name
}

func (c compiler) structure(t reflect.Type) plan {
	members, ok := jsonMembers(t, 0)
	if !ok || len(members) == 0 || len(members) > maxFields {
		return delegate(t)
	}
	slices.SortFunc(members, func(a, b reflect.StructField) int { return strings.Compare(a.Name, b.Name) })
	s := &structPlan{fields: make([]field, len(members)), byName: map[string]int{}}
	for i, member := range members {
		if _, shadowed := s.byName[member.Name]; shadowed {
			return delegate(t)
		}
		s.byName[member.Name] = i
		s.fields[i] = field{offset: member.Offset, name: member.Name, plan: c.plan(member.Type), isString: isPlainString(member.Type)}
	}
	return s.decode
}

// find returns the field of the next member. It is usually one of the few from next on.
func (s *structPlan) find(d *decoder, next int) (i int, known, ok bool) {
	id, ok := d.SymbolID()
	if !ok {
		text, ok := d.Text()
		i, known = s.byName[string(text)]
		return i, known, ok
	}
	for i := next; i < len(s.fields); i++ {
		if s.fields[i].symbol.Load() == uint64(id) {
			return i, true, true
		}
	}
	if i, known = s.byName[d.Spell(id)]; known && i >= next {
		s.fields[i].symbol.Store(uint64(id))
	}
	return i, known, true
}

func (s *structPlan) decode(d *decoder, to ref) bool {
	n, ok := d.Object()
	if !ok {
		return d.Null()
	}
	var seen [maxFields / 64]uint64
	for next := 0; n > 0; n-- {
		i, known, ok := s.find(d, next)
		if ok && !known {
			d.JSON()
			continue
		}
		// encoding/json merges a repeated member into the earlier one.
		if !ok || seen[i/64]&(1<<(i%64)) != 0 {
			return false
		}
		seen[i/64] |= 1 << (i % 64)

		f := &s.fields[i]
		next = i + 1
		if f.isString {
			// Most values are these, and a call through the plan costs more than they do.
			if text, ok := d.Symbol(); ok {
				*as[string](to.at(f.offset)) = text
				continue
			}
		}
		if !f.plan(d, to.at(f.offset)) {
			return d.failIn("." + f.name)
		}
	}
	return true
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_$./-]+$`)

// jsonMembers lists a struct's fields under their JSON names, those of embedded
// structs included. It returns false for a struct that needs one of encoding/json's
// rarer rules.
func jsonMembers(t reflect.Type, offset uintptr) ([]reflect.StructField, bool) {
	var members []reflect.StructField
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && !f.Anonymous {
			continue
		}
		options := strings.Split(tag, ",")
		name := options[0]
		f.Offset += offset
		switch {
		case !f.IsExported(), slices.Contains(options[1:], "string"):
			return nil, false
		case f.Anonymous && name == "":
			if f.Type.Kind() != reflect.Struct {
				return nil, false
			}
			promoted, ok := jsonMembers(f.Type, f.Offset)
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
