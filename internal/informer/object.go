package informer

import (
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/change"
	"github.com/vane/vane/internal/pack"
	"github.com/vane/vane/internal/store"
	"github.com/vane/vane/internal/wire"
)

// object is a record as the handlers of one view get it.
type object struct {
	view   *View
	record *store.Record

	once    sync.Once
	decoded runtime.Object
	err     error
}

// objects are the two sides of a change.
type objects struct{ old, new object }

func newObjects(v *View, c store.Change) *objects {
	return &objects{object{view: v, record: c.Old}, object{view: v, record: c.New}}
}

func (o *objects) sides() (old, current change.Object) {
	if o.old.record != nil {
		old = &o.old
	}
	if o.new.record == o.old.record {
		return old, old
	}
	if o.new.record != nil {
		current = &o.new
	}
	return old, current
}

func (o *object) Key() types.NamespacedName { return o.record.Key() }

func (o *object) UID() (uid types.UID) {
	o.record.Scan(func(meta *wire.Meta) { uid = types.UID(meta.UID) })
	return uid
}

func (o *object) ResourceVersion() string { return resourceVersion(o.record) }

func resourceVersion(r *store.Record) (text string) {
	if version := r.Version(); version.Ordered() {
		return strconv.FormatUint(uint64(version), 10)
	}
	r.Scan(func(meta *wire.Meta) { text = string(meta.ResourceVersion) })
	return text
}

func (o *object) Metadata() runtime.Object {
	buf := pack.NewBuffer()
	defer buf.Release()
	obj, err := o.view.Type.Metadata(o.record.Unpack(buf))
	if named, ok := obj.(interface {
		SetNamespace(string)
		SetName(string)
	}); err != nil && ok {
		// The key is enough for the event to reach a reconciler, whose Get reports the rest.
		named.SetNamespace(o.Key().Namespace)
		named.SetName(o.Key().Name)
	}
	return obj
}

func (o *object) Whole() (runtime.Object, error) {
	o.once.Do(func() { o.decoded, o.err = o.view.Decode(o.record) })
	return o.decoded, o.err
}
