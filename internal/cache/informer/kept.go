package informer

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
)

// Kept is the two sides of an event in a form whose memory is known. Unlike the
// event, it doesn't keep a removed informer alive.
type Kept struct {
	goType   *decode.Type
	old, new *store.Record
}

// Keep returns the sides of an undecoded event, and the most memory that they hold. It
// fails if they exist only decoded: in another library's informer, or after some transforms.
func Keep(e change.Event) (k Kept, bytes int, ok bool) {
	if o, ours := e.Old.(stored); ours {
		k.goType, k.old = o.view.Type, o.record
	}
	if o, ours := e.New.(stored); ours {
		k.goType, k.new = o.view.Type, o.record
	}
	bytes, ok = store.Change{Old: k.old, New: k.new}.Pins()
	if !ok || k.goType == nil {
		return Kept{}, 0, false
	}
	return k, bytes, true
}

// Event returns an event with only the two sides set. The zero Kept has neither.
func (k Kept) Event() (e change.Event) {
	view := &View{Type: k.goType}
	if k.old != nil {
		e.Old = detached{stored{view, k.old}}
	}
	if k.new != nil {
		e.New = detached{stored{view, k.new}}
	}
	return e
}

// detached is a record whose view has no informer to report a failed decode to.
type detached struct{ stored }

func (o detached) Undecoded() change.Stored { return o }

func (o detached) StillUndecodable() bool { return false }

func (o detached) Whole() (runtime.Object, error) {
	buf := compress.NewBuffer()
	defer buf.Release()
	obj := o.view.Type.New()
	return obj, o.view.Type.Decode(o.record.Unpack(buf), obj)
}
