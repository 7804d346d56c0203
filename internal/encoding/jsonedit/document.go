// Package jsonedit carries the edit of a Go value over to the JSON that it was read from, and
// makes JSON patches. Time and memory are proportional to the documents, however deep or wide those are.
package jsonedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/maphash"
	"iter"
	"math"
	"slices"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// document is JSON text with a table of its nodes in the order of the text: each
// container is followed by its items, or by its keys and values in turn.
type document struct {
	text  []byte
	nodes []node
}

type node struct {
	start, end int32 // in the text
	next       int32 // the first node that isn't inside this one

	// hash stands for the content, so that a comparison needn't read it again at each
	// level. Space and escapes don't count; the order of keys and a number's spelling do.
	hash uint64
}

var seed = maphash.MakeSeed()

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

// parse returns the root of each text.
func parse(texts ...[]byte) ([]value, error) {
	if slices.ContainsFunc(texts, func(text []byte) bool { return !json.Valid(text) }) {
		return nil, errInvalid
	}
	return parseEncoded(texts...)
}

var errInvalid = errors.New("a document is not valid JSON")

// parseEncoded is parse for what an encoder has written. Other text may give nonsense, but no panic.
func parseEncoded(texts ...[]byte) ([]value, error) {
	roots := make([]value, len(texts))
	for i, text := range texts {
		if len(text) > math.MaxInt32 {
			return nil, errInvalid
		}
		d, c := &document{text: text, nodes: make([]node, 0, maxNodes(text))}, jsonscan.At(text)
		if d.scan(&c); c.Failed() && !json.Valid(text) { // A cursor also fails where a number ends the text.
			return nil, errInvalid
		}
		roots[i] = value{doc: d}
	}
	return roots, nil
}

// maxNodes bounds the number of nodes: each but the root follows one of { [ : and the comma, and takes a byte.
func maxNodes(text []byte) int {
	n := 1
	for _, mark := range [...]string{"{", "[", ":", ","} {
		n += bytes.Count(text, []byte(mark))
	}
	return min(n, len(text)/2+1)
}

// scan adds the node at c and those inside it, and returns its hash.
func (d *document) scan(c *jsonscan.Cursor) uint64 {
	first := c.Peek()
	at, start, hash := len(d.nodes), c.Offset(), uint64(first)
	d.nodes = append(d.nodes, node{})
	switch first {
	case '{':
		for c.Expect(first); c.More('}'); {
			hash = mix(hash, d.scan(c))
			c.Expect(':')
			hash = mix(hash, d.scan(c))
		}
	case '[':
		for c.Expect(first); c.More(']'); {
			hash = mix(hash, d.scan(c))
		}
	case '"':
		hash = mix(hash, maphash.Bytes(seed, c.Text()))
	default:
		c.Value()
		hash = mix(hash, maphash.Bytes(seed, d.text[start:c.Offset()]))
	}
	d.nodes[at] = node{start: int32(start), end: int32(c.Offset()), next: int32(len(d.nodes)), hash: hash}
	return hash
}

// value is a node of a document. The zero value stands for one that is absent.
type value struct {
	doc *document
	at  int32
}

func (v value) exists() bool { return v.doc != nil }

func (v value) raw() []byte { return v.doc.text[v.doc.nodes[v.at].start:v.doc.nodes[v.at].end] }

// is reports whether v begins with first: '{', '[', '"', or 'n' for null.
func (v value) is(first byte) bool { return v.exists() && v.raw()[0] == first }

func (v value) hash() uint64 { return v.doc.nodes[v.at].hash }

func (v value) same(other value) bool {
	return v.exists() && other.exists() && v.hash() == other.hash()
}

// text returns the content of a string.
func (v value) text() []byte { return new(jsonscan.At(v.raw())).Text() }

// following returns the node after v and all that is in it.
func (v value) following() value { return value{v.doc, v.doc.nodes[v.at].next} }

// items returns those of a list, and none for anything else.
func (v value) items() []value {
	if !v.is('[') {
		return nil
	}
	first, n := value{v.doc, v.at + 1}, 0
	for item := first; item != v.following(); item = item.following() {
		n++
	}
	items := make([]value, 0, n)
	for item := first; item != v.following(); item = item.following() {
		items = append(items, item)
	}
	return items
}

// members yields the keys and values of an object as they are written, and none for anything else.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(key, field value) bool) {
		if !v.is('{') {
			return
		}
		for key := (value{v.doc, v.at + 1}); key != v.following(); key = key.following().following() {
			if !yield(key, key.following()) {
				return
			}
		}
	}
}

// object finds the members of a value by key. Of those that share a key, the last counts.
type object struct {
	value
	index map[uint64]value // nil if there are few enough to search
}

func (v value) object() object {
	const few = 8
	o, n := object{value: v}, 0
	for range v.members() {
		n++
	}
	if n > few {
		o.index = make(map[uint64]value, n)
		for key, field := range v.members() {
			o.index[key.hash()] = field
		}
	}
	return o
}

// get takes a key of any document.
func (o object) get(key value) (found value) {
	if o.index != nil {
		return o.index[key.hash()]
	}
	for candidate, field := range o.members() {
		if candidate.same(key) {
			found = field
		}
	}
	return found
}

// fields yields each key once, with its value.
func (o object) fields() iter.Seq2[value, value] {
	return func(yield func(key, field value) bool) {
		for key, field := range o.members() {
			if o.get(key) == field && !yield(key, field) {
				return
			}
		}
	}
}

// output is JSON text under construction.
type output struct{ out []byte }

func (o *output) copy(v value) { o.out = append(o.out, v.raw()...) }

// separate writes a comma, unless a container has only just been opened.
func (o *output) separate() {
	if last := o.out[len(o.out)-1]; last != '{' && last != '[' {
		o.out = append(o.out, ',')
	}
}

func (o *output) key(key value) {
	o.separate()
	o.copy(key)
	o.out = append(o.out, ':')
}
