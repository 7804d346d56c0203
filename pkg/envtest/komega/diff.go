package komega

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	gocmp "github.com/google/go-cmp/cmp"
)

// differ walks two values side by side. It goes on where one side is missing,
// so that a path selects the same leaves whether or not their parents exist.
type differ struct {
	ignore, match []pattern
	found         []string
}

func (d *differ) compare(at location, want, got reflect.Value) {
	if at.within(d.ignore) {
		return
	}
	want, got = present(want), present(got)
	wantParts, gotParts := parts(want), parts(got)
	sameType := !want.IsValid() || !got.IsValid() || want.Type() == got.Type()
	if sameType && len(wantParts)+len(gotParts) > 0 {
		steps := slices.AppendSeq(slices.Collect(maps.Keys(wantParts)), maps.Keys(gotParts))
		slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.goName, b.goName) })
		for _, s := range slices.Compact(steps) {
			d.compare(append(at, s), wantParts[s], gotParts[s])
		}
		return
	}
	if len(d.match) > 0 && !at.within(d.match) {
		return
	}
	everything := gocmp.Exporter(func(reflect.Type) bool { return true })
	if a, b := leaf(want), leaf(got); !gocmp.Equal(a, b, everything) {
		d.found = append(d.found, fmt.Sprintf("%s: want %s, got %s", at, show(a), show(b)))
	}
}

// present follows pointers and interfaces, and returns the zero Value for nil.
func present(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return present(v.Elem())
	case reflect.Map, reflect.Slice:
		if v.IsNil() {
			return reflect.Value{}
		}
	}
	return v
}

// parts returns what is inside v. Times, quantities and other structs with
// hidden fields have no parts, and are compared whole.
func parts(v reflect.Value) map[step]reflect.Value {
	inside := map[step]reflect.Value{}
	switch v.Kind() {
	case reflect.Map:
		for key, value := range v.Seq2() {
			name := fmt.Sprint(key)
			inside[step{name, name}] = value
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		for i := range v.Len() {
			inside[step{strconv.Itoa(i), strconv.Itoa(i)}] = v.Index(i)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() {
				return nil
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "" && !field.Anonymous {
				name = field.Name
			}
			inside[step{field.Name, name}] = value
		}
	}
	return inside
}

func leaf(v reflect.Value) any {
	if !v.IsValid() {
		return nil
	}
	return v.Interface()
}

func show(value any) string {
	if text, err := json.Marshal(value); err == nil {
		return string(text)
	}
	return fmt.Sprint(value)
}
