package merge

import (
	"bytes"
	"hash/maphash"
	"iter"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// This file handles JSON as text, which is several times quicker than to parse it.

// members yields the keys and values of an object.
func members(document []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		c := jsonscan.At(document)
		for c.Expect('{'); c.More('}'); {
			if key, value := c.Key(), c.Value(); !yield(string(key), value) {
				return
			}
		}
	}
}

// keeping returns an object with some of its members, and nil for no document.
func keeping(document []byte, keep func(key string) bool) []byte {
	if document == nil {
		return nil
	}
	kept, c := []byte{'{'}, jsonscan.At(document)
	for c.Expect('{'); c.More('}'); {
		start := c.Offset()
		wanted := keep(string(c.Key()))
		if c.Value(); wanted {
			kept = append(append(kept, document[start:c.Offset()]...), ',')
		}
	}
	return append(bytes.TrimSuffix(kept, []byte{','}), '}')
}

// join adds the members of b to a, which it may overwrite. Neither has space around it.
func join(a, b []byte) []byte {
	if a = a[:len(a)-1]; len(a) > len("{") && len(b) > len("{}") {
		a = append(a, ',')
	}
	return append(a, b[1:]...)
}

// sameValue reports whether two values differ at most in the order of their members.
func sameValue(a, b []byte) bool {
	x, y := jsonscan.At(a), jsonscan.At(b)
	return bytes.Equal(a, b) || len(a) == len(b) && a[0] == b[0] && (a[0] == '{' || a[0] == '[') && digest(&x, false) == digest(&y, false)
}

// alike reports whether two documents differ at most in the order of their members, and in the kind and
// the metadata, which survive every Go type.
func alike(a, b []byte) bool {
	const root = true
	return digest(new(jsonscan.At(a)), root) == digest(new(jsonscan.At(b)), root)
}

var seed = maphash.MakeSeed()

func digest(c *jsonscan.Cursor, root bool) (sum uint64) {
	mix := func(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }
	switch first := c.Peek(); first {
	case '{':
		for c.Expect(first); c.More('}'); {
			key := c.Key()
			if root && (string(key) == "apiVersion" || string(key) == "kind" || string(key) == "metadata") {
				c.Value()
				continue
			}
			sum += mix(maphash.Bytes(seed, key), digest(c, false))
		}
		return mix(sum, '{')
	case '[':
		for c.Expect(first); c.More(']'); {
			sum = mix(sum, digest(c, false))
		}
		return mix(sum, '[')
	case '"':
		return ^maphash.Bytes(seed, c.Text())
	}
	return maphash.Bytes(seed, c.Value())
}
