package informer

import (
	"reflect"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// stored is a record as one view reads it.
type stored struct {
	view   *View
	record *store.Record
}

// object is what the handlers of one view get. It is decoded once for all of them.
type object struct {
	stored

	once    sync.Once
	decoded runtime.Object
	err     error
}

// objects are the two sides of a change.
type objects struct{ old, new object }

func newObjects(v *View, c store.Change) *objects {
	return &objects{object{stored: stored{v, c.Old}}, object{stored: stored{v, c.New}}}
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

// readAlike reports whether both sides have one version, and decode to equal objects. A relist
// reports such a change when the list has encoded an object otherwise than the watch did.
func (o *objects) readAlike() bool {
	before, after := o.old.record, o.new.record
	if before == nil || after == nil || before == after || before.Version() != after.Version() {
		return false
	}
	old, _ := o.old.Whole()
	current, _ := o.new.Whole()
	return reflect.DeepEqual(old, current)
}

func (o stored) Key() types.NamespacedName { return o.record.Key() }

func (o stored) UID() (uid types.UID) {
	o.record.Scan(func(meta *raw.Meta) { uid = types.UID(meta.UID) })
	return uid
}

func (o stored) ResourceVersion() string { return resourceVersion(o.record) }

func resourceVersion(r *store.Record) (text string) {
	if version := r.Version(); version.Ordered() {
		return strconv.FormatUint(uint64(version), 10)
	}
	r.Scan(func(meta *raw.Meta) { text = string(meta.ResourceVersion) })
	return text
}

func (o stored) Metadata() runtime.Object {
	buf := compress.NewBuffer()
	defer buf.Release()
	obj, err := o.view.Type.Metadata(o.record.Decompress(buf))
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

func (o stored) Labels() (set map[string]string) {
	o.record.Scan(func(meta *raw.Meta) { set = labelSet(meta) })
	return set
}

func (o stored) ManagedFields() ([]metav1.ManagedFieldsEntry, bool) {
	buf := compress.NewBuffer()
	defer buf.Release()
	object := o.record.Decompress(buf)
	if object.Encoding == raw.Protobuf {
		return object.ProtoManagedFields()
	}
	var meta metav1.ObjectMeta
	if decode.ObjectMeta(object, &meta) != nil {
		return nil, false
	}
	return meta.ManagedFields, meta.DeletionTimestamp != nil
}

// MetadataOnly reports whether an undecoded event is from an informer that has only its objects' metadata.
func MetadataOnly(e change.Event) bool {
	o, ok := e.Latest().(stored)
	return ok && o.view.Type.Form() == raw.AsMetadata
}

func (o stored) Cluster() string { return o.view.Cluster() }

func (o stored) Undecoded() change.Stored { return o }

func (o stored) StillUndecodable() bool {
	current := o.view.lookup(o.Key()).Record
	if current == nil {
		return false
	}
	_, err := o.view.Decode(current)
	return err != nil
}

func (o stored) Whole() (runtime.Object, error) { return o.view.Decode(o.record) }

func (o *object) Whole() (runtime.Object, error) {
	o.once.Do(func() { o.decoded, o.err = o.stored.Whole() })
	return o.decoded, o.err
}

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
	bytes, ok = store.Change{Old: k.old, New: k.new}.Retains()
	if !ok || k.goType == nil {
		return Kept{}, 0, false
	}
	return k, bytes, true
}

// Event returns an event with only the two sides set. The zero Kept has neither.
func (k Kept) Event() (e change.Event) {
	// An informer without partitions has none of the objects, and so reports no failed decode.
	inf := &Informer{opts: Options{Type: k.goType}}
	inf.partitions.Store(undecided)
	view := &View{Informer: inf, Type: k.goType}
	if k.old != nil {
		e.Old = stored{view, k.old}
	}
	if k.new != nil {
		e.New = stored{view, k.new}
	}
	return e
}
