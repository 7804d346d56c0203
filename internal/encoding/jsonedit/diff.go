package jsonedit

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

// Every operation repeats its whole path, so many changes below a long one would make
// a patch of quadratic size. An object or list is replaced whole instead, once the paths
// into it add up to more than freePathBytes and to pathFactor times its two versions.
const (
	freePathBytes = 1 << 20
	pathFactor    = 4
)

// Diff returns the JSON patch that turns one document into another. Lists are compared
// by position. Numbers in its values are float64, which tests of handlers compare with,
// except for those that could lose digits, which are json.Number.
func Diff(from, to []byte) ([]jsonpatch.Operation, error) {
	roots, err := parse(from, to)
	if err != nil {
		return nil, err
	}
	var d differ
	d.compare(&path{}, roots[0], roots[1])
	patch := make([]jsonpatch.Operation, len(d.changes))
	for i, c := range d.changes {
		patch[i] = jsonpatch.NewOperation(c.op, c.path.pointer(), c.to.decode())
	}
	return patch, nil
}

// path is a JSON pointer that shares its beginning with its parent.
type path struct {
	parent *path // nil for the root
	token  string
	length int // of the whole pointer
}

var tokenEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (p *path) child(token string) *path {
	return &path{parent: p, token: token, length: p.length + len("/") + len(token)}
}

func (p *path) field(key value) *path { return p.child(tokenEscaper.Replace(string(key.text()))) }
func (p *path) item(i int) *path      { return p.child(strconv.Itoa(i)) }

func (p *path) pointer() string {
	text := make([]byte, p.length)
	for ; p.parent != nil; p = p.parent {
		text[p.parent.length] = '/'
		copy(text[p.parent.length+1:], p.token)
	}
	return string(text)
}

type change struct {
	op   string
	path *path
	to   value // absent in a removal
}

type differ struct {
	changes   []change
	pathBytes int // of all changes
}

func (d *differ) note(op string, at *path, to value) {
	d.changes = append(d.changes, change{op, at, to})
	d.pathBytes += at.length
}

func (d *differ) compare(at *path, from, to value) {
	changes, pathBytes := len(d.changes), d.pathBytes
	switch {
	case from.same(to):
	case from.is('{') && to.is('{'):
		d.compareObjects(at, from.object(), to.object())
	case from.is('[') && to.is('['):
		d.compareLists(at, from.items(), to.items())
	default:
		d.note("replace", at, to)
	}
	if d.pathBytes-pathBytes > at.length+max(freePathBytes, pathFactor*(len(from.raw())+len(to.raw()))) {
		d.changes, d.pathBytes = d.changes[:changes], pathBytes
		d.note("replace", at, to)
	}
}

func (d *differ) compareObjects(at *path, from, to object) {
	for key, field := range to.fields() {
		if old := from.get(key); !old.exists() {
			d.note("add", at.field(key), field)
		} else if !old.same(field) {
			d.compare(at.field(key), old, field)
		}
	}
	for key := range from.fields() {
		if !to.get(key).exists() {
			d.note("remove", at.field(key), value{})
		}
	}
}

func (d *differ) compareLists(at *path, from, to []value) {
	common := min(len(from), len(to))
	for i := range slices.Backward(from[common:]) {
		d.note("remove", at.item(common+i), value{})
	}
	for i, item := range to[common:] {
		d.note("add", at.item(common+i), item)
	}
	for i := range common {
		if !from[i].same(to[i]) {
			d.compare(at.item(i), from[i], to[i])
		}
	}
}

// decode returns v as Diff describes it, and nil if it is absent.
func (v value) decode() any {
	switch {
	case !v.exists() || v.is('n'):
		return nil
	case v.is('t') || v.is('f'):
		return v.is('t')
	case v.is('"'):
		return string(v.text())
	case v.is('{'):
		fields := map[string]any{}
		for key, field := range v.members() {
			fields[string(key.text())] = field.decode()
		}
		return fields
	case v.is('['):
		items := v.items()
		decoded := make([]any, len(items))
		for i, item := range items {
			decoded[i] = item.decode()
		}
		return decoded
	}
	number := json.Number(v.raw())
	if f, err := number.Float64(); err == nil && math.Abs(f) < 1<<53 {
		return f
	}
	return number
}
