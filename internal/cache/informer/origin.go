package informer

import (
	"cmp"
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/encoding/tag"
)

// Origin is a record from which the program has read an object, as a write of that object needs it.
// It doesn't keep its informer alive.
type Origin struct {
	Type     *decode.Type
	record   *store.Record
	endpoint *listwatch.Endpoint
}

// transformed has the origin of each object that a transform has altered. The same version may also
// have been read whole, and only the object itself can tell a field that was dropped from one
// that the program has cleared.
var transformed tag.Table[*Origin]

// tagTransformed tags the UID, which stays when a program takes over a newer version to retry a
// write. A transform may have dropped it, though.
func (v *View) tagTransformed(decoded runtime.Object, r *store.Record) {
	obj, ok := decoded.(metav1.Object)
	partitions := v.partitions.Load().mayHold(store.Scope(r.Key()))
	if !ok || len(partitions) == 0 || v.Type.Form() == raw.AsMetadata {
		return
	}
	switch origin := (&Origin{v.Type, r, partitions[0].endpoint}); {
	case obj.GetUID() != "":
		obj.SetUID(types.UID(transformed.Attach(string(obj.GetUID()), origin)))
	case obj.GetResourceVersion() != "":
		obj.SetResourceVersion(transformed.Attach(obj.GetResourceVersion(), origin))
	default:
		obj.SetName(transformed.Attach(obj.GetName(), origin))
	}
}

// TransformedFrom returns the origin of an object that a transform has altered, or of a copy
// of one. It returns nil for any other.
func TransformedFrom(obj metav1.Object) *Origin {
	return transformed.Lookup(cmp.Or(string(obj.GetUID()), obj.GetResourceVersion(), obj.GetName()))
}

// OriginOf returns what is cached now under a key, or nil.
func (inf *Informer) OriginOf(key types.NamespacedName) *Origin {
	if h := inf.lookup(key); h.Record != nil {
		return &Origin{inf.opts.Type, h.Record, h.partition.endpoint}
	}
	return nil
}

// KeyOf returns the key of the cached object with that UID. It searches them all.
func (inf *Informer) KeyOf(uid types.UID) (key types.NamespacedName, found bool) {
	for _, p := range inf.Partitions() {
		if key, found = p.store.KeyOf(uid); found {
			break
		}
	}
	return key, found
}

// Key returns the object's namespace and name.
func (o *Origin) Key() types.NamespacedName { return o.record.Key() }

// Version returns the object's resourceVersion.
func (o *Origin) Version() store.Version { return o.record.Version() }

// Shown returns the object as reads give it, in JSON.
func (o *Origin) Shown() ([]byte, error) {
	if outcome := o.record.Outcome(); outcome != nil {
		return json.Marshal(outcome.Object)
	}
	buf := compress.NewBuffer()
	defer buf.Release()
	obj := o.Type.New()
	if err := o.Type.Decode(o.record.Decompress(buf), obj); err != nil {
		return nil, err
	}
	return json.Marshal(obj)
}

// Held returns the server's JSON, or nil if the record holds something else.
func (o *Origin) Held() []byte {
	if o.Type.Form() != raw.AsJSON || o.record.Altered() || o.record.Outcome() != nil {
		return nil
	}
	buf := compress.NewBuffer()
	defer buf.Release()
	return o.record.Decompress(buf).AsJSON().Data
}

// Fetch returns the JSON that the server has now, or nil if the object is gone or has left the cache's field selector.
func (o *Origin) Fetch(ctx context.Context) ([]byte, error) { return o.endpoint.Get(ctx, o.Key()) }
