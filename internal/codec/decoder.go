package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/jsonscan"
)

// textChunk is the size of the allocations that short strings share. A caller who
// keeps one string of an object keeps at most this much of the rest.
const textChunk = 256

// decoder is the state of one JSON decoding. A plan that meets anything unexpected
// fails the cursor, and Kubernetes' decoder has the last word.
type decoder struct {
	jsonscan.Cursor
	text strings.Builder
	path []string // after a failure: where it happened, innermost first
}

// decodeJSON fills target, which must be zero and addressable.
func decodeJSON(p plan, data []byte, target reflect.Value) error {
	d := &decoder{Cursor: jsonscan.At(data)}
	if p(d, target); !d.Failed() {
		return nil
	}
	target.SetZero()
	err := json.Unmarshal(slices.Clone(data), target.Addr().Interface())
	if err != nil && len(d.path) > 0 {
		slices.Reverse(d.path)
		return fmt.Errorf("field %s: %w", strings.TrimPrefix(strings.Join(d.path, ""), "."), err)
	}
	return err
}

// readString reads a string into memory of its own.
func (d *decoder) readString() string { return d.keep(d.Text()) }

func (d *decoder) keep(text []byte) string {
	if len(text) == 0 || len(text) > textChunk/4 {
		return string(text)
	}
	if d.text.Cap()-d.text.Len() < len(text) {
		d.text = strings.Builder{}
		d.text.Grow(textChunk)
	}
	start := d.text.Len()
	d.text.Write(text)
	return d.text.String()[start:]
}

func (d *decoder) readInt() int64 {
	n, ok := parseInt(d.Value())
	if !ok {
		d.Fail()
	}
	return n
}

func parseInt(text []byte) (int64, bool) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}

func (d *decoder) readBool() bool {
	d.Peek()
	if d.Take("true") {
		return true
	}
	if !d.Take("false") {
		d.Fail()
	}
	return false
}
