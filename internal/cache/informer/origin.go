package informer

import (
	"cmp"
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// origins has the origin of each object that was read in part: through a transform that has altered it, or into
// a type that lacks one of its fields. The same version may also have been read whole, and only the
// object itself can tell a field that it never had from one that the program has cleared.
// It also has those that were read from the server, which a write won't find in the cache.
var origins tag.Table[*Origin]

// tagOrigin tags the UID, which stays when a program takes over a newer version to retry a
// write. A transform may have dropped it, though.
func (v *View) tagOrigin(decoded runtime.Object, r *store.Record) {
	obj, ok := decoded.(metav1.Object)
	partitions := v.partitions.Load().mayHold(store.Scope(r.Key()))
	if !ok || len(partitions) == 0 {
		return
	}
	switch origin := (&Origin{v.Type, r, partitions[0].endpoint}); {
	case obj.GetUID() != "":
		obj.SetUID(types.UID(origins.Attach(string(obj.GetUID()), origin)))
	case obj.GetResourceVersion() != "":
		obj.SetResourceVersion(origins.Attach(obj.GetResourceVersion(), origin))
	default:
		obj.SetName(origins.Attach(obj.GetName(), origin))
	}
}

// ReadFrom returns the origin of an object that was read in part, or of a copy of one. It returns nil for any other.
func ReadFrom(obj metav1.Object) *Origin {
	origin := origins.Lookup(cmp.Or(string(obj.GetUID()), obj.GetResourceVersion(), obj.GetName()))
	if origin == nil || origin.Type.Form() == raw.AsMetadata { // which can't be written whole
		return nil
	}
	return origin
}

// OriginOf returns what is cached now under a key, or nil.
func (inf *Informer) OriginOf(key types.NamespacedName) *Origin {
	if h := inf.lookup(key); h.Record != nil {
		return &Origin{inf.opts.Type, h.Record, h.partition.endpoint}
	}
	return nil
}

// KeyOf returns the key of the object with that UID, if the informer has cached it or has read it from
// the server. It searches them all.
func (inf *Informer) KeyOf(uid types.UID) (key types.NamespacedName, found bool) {
	origin := origins.Lookup(string(uid))
	for _, p := range inf.watches() {
		if origin != nil && origin.endpoint == p.endpoint {
			return origin.Key(), true
		}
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

// Altered returns what a transform has changed.
func (o *Origin) Altered() store.Altered { return o.record.Altered() }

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

// Held returns the record's JSON, which is the server's but for altered metadata. It returns nil for any other record.
func (o *Origin) Held() []byte {
	if o.Type.Form() != raw.AsJSON || o.Altered() == store.Anything {
		return nil
	}
	buf := compress.NewBuffer()
	defer buf.Release()
	return o.record.Decompress(buf).AsJSON().Data
}

// Fetch returns the JSON that the server has now, or NotFound. It returns neither if
// the object may only have left the cache's field selector.
func (o *Origin) Fetch(ctx context.Context) ([]byte, error) {
	anyLabels := *o.endpoint
	anyLabels.Form, anyLabels.Labels = raw.AsJSON, nil
	object, err := anyLabels.Get(ctx, o.Key())
	if fields := o.endpoint.Fields; object.Data == nil && err == nil && (fields == nil || fields.Empty()) {
		err = apierrors.NewNotFound(o.endpoint.Resource.GroupResource(), o.Key().Name)
	}
	return object.Data, err
}
