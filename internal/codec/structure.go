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
	fields []field
	byName map[string]int
	// first is the field that came first last time. See field.next.
	first atomic.Int32
}

type field struct {
	name   string
	quoted string // `"name":`
	index  []int
	plan   plan
	// next is the field that followed this one last time. The server writes members
	// in a fixed order, so trying it first saves most look-ups.
	next atomic.Int32
}

func (c compiler) structure(t reflect.Type) plan {
	members, ok := jsonMembers(t, nil)
	if !ok || len(members) == 0 || len(members) > maxFields {
		return delegate
	}
	s := &structPlan{fields: make([]field, len(members)), byName: map[string]int{}}
	for i, member := range members {
		if _, shadowed := s.byName[member.Name]; shadowed {
			return delegate
		}
		s.byName[member.Name] = i
		f := &s.fields[i]
		f.name, f.quoted, f.index, f.plan = member.Name, `"`+member.Name+`":`, member.Index, c.plan(member.Type)
	}
	return s.decode
}

func (s *structPlan) decode(d *decoder, v reflect.Value) {
	if d.Null() {
		return
	}
	var seen [maxFields / 64]uint64
	guess := &s.first
	for d.Expect('{'); d.More('}'); {
		i := int(guess.Load())
		if !d.Take(s.fields[i].quoted) {
			var known bool
			if i, known = s.byName[string(d.Key())]; !known {
				d.Value()
				continue
			}
			guess.Store(int32(i))
		}
		// encoding/json merges a repeated member into the earlier one.
		if seen[i/64]&(1<<(i%64)) != 0 {
			d.Fail()
			return
		}
		seen[i/64] |= 1 << (i % 64)

		f := &s.fields[i]
		target := v
		for _, step := range f.index {
			target = target.Field(step)
		}
		if f.plan(d, target); d.Failed() {
			d.path = append(d.path, "."+f.name)
			return
		}
		guess = &f.next
	}
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_$./-]+$`)

// jsonMembers lists a struct's fields under their JSON names, those of embedded
// structs included. It returns false for a struct that needs one of encoding/json's
// rarer rules.
func jsonMembers(t reflect.Type, prefix []int) ([]reflect.StructField, bool) {
	var members []reflect.StructField
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && !f.Anonymous {
			continue
		}
		options := strings.Split(tag, ",")
		name := options[0]
		f.Index = slices.Concat(prefix, f.Index)
		switch {
		case !f.IsExported(), slices.Contains(options[1:], "string"):
			return nil, false
		case f.Anonymous && name == "":
			if f.Type.Kind() != reflect.Struct {
				return nil, false
			}
			promoted, ok := jsonMembers(f.Type, f.Index)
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
