package decode

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/compactjson"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// decoder is the state of one decoding. It reads JSON in its compact form.
type decoder struct {
	compactjson.Reader
	arena
	quantities quantities
	times      []metav1.Time // not yet handed out
	converted  []byte
	skipped    bool     // a member that its struct lacks
	path       []string // after a failure: where it happened, innermost first
}

// maxKept keeps the buffer of a large list out of the pool, which is too busy ever to be emptied.
const maxKept = 1 << 20

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// newDecoder returns a decoder at the start of object. The caller releases it.
func newDecoder(object raw.Object) *decoder {
	d := decoders.Get().(*decoder)
	if object.Encoding != raw.CompactJSON {
		d.converted = compactjson.Append(d.converted[:0], object.Data)
		object.Data = d.converted
	}
	d.Reset(object.Data, object.Symbols)
	return d
}

func (d *decoder) release() {
	d.path, d.skipped = nil, false
	if cap(d.converted) > maxKept {
		d.converted = nil
		d.Reset(nil, nil)
	}
	d.shareWith(compress.Origin{})
	decoders.Put(d)
}

// decodeJSON fills what target points to, which must be zero. If the plan meets
// anything unexpected, Kubernetes' decoder has the last word. partial says that the target may lack a field.
func decodeJSON(p plan, object raw.Object, origin compress.Origin, target reflect.Value) (partial bool, _ error) {
	d := newDecoder(object)
	d.shareWith(origin)
	defer d.release()
	if p(d, refTo(target)) {
		return d.skipped, nil
	}
	target.Elem().SetZero()
	err := json.Unmarshal(slices.Clone(object.AsJSON().Data), target.Interface())
	if err != nil && len(d.path) > 0 {
		slices.Reverse(d.path)
		return true, fmt.Errorf("field %s: %w", strings.TrimPrefix(strings.Join(d.path, ""), "."), err)
	}
	return true, err
}

// failIn notes a step of the path to a failure, and returns false.
func (d *decoder) failIn(step string) bool {
	d.path = append(d.path, step)
	return false
}

// newTime points r, a pointer, to a new time, and returns that.
func (d *decoder) newTime(r ref) ref {
	if len(d.times) == 0 {
		d.times = make([]metav1.Time, 16)
	}
	t := &d.times[0]
	d.times, *as[*metav1.Time](r) = d.times[1:], t
	return refOf(t)
}

// readString reads a string or name that the caller may keep.
func (d *decoder) readString() (string, bool) {
	if symbol, ok := d.Symbol(); ok {
		return symbol, true
	}
	text, ok := d.Text()
	return d.keep(text), ok
}
