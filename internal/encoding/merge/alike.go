package merge

import (
	"hash/maphash"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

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
