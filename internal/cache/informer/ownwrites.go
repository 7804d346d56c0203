package informer

import (
	"bytes"
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
)

// Write is a request that is under way. The zero Write is one that began before its partition
// existed. Package store has a timeline of own writes.
type Write = store.Request

// BeginWrite is called before a request about key is sent.
func (inf *Informer) BeginWrite(key types.NamespacedName) Write {
	// The stores share one clock, so any of them can take the Request that another has begun.
	if partitions := inf.watchesOf(key); len(partitions) > 0 {
		return partitions[0].store.Begin(store.Scope(key))
	}
	return Write{}
}

// FinishWrite makes reads show the result of a write to the informer's kind, in any
// API version.
func (inf *Informer) FinishWrite(w Write, result *change.WriteResult) {
	scope := store.Scope(result.Key)
	switch outcome := result.Outcome; {
	case outcome == change.NotStored:
	case !scope.IsKey():
		for _, p := range inf.partitions.Load().mayHold(scope) {
			p.doubtNames()
		}
	case inf.floor.Load() == nil:
	case outcome == change.Created, outcome == change.Updated, outcome == change.Unchanged:
		inf.raiseFloor(store.ParseVersion(result.Version))
	default:
		inf.raiseFloor(store.NoVersion)
	}
	for _, p := range inf.watchesOf(result.Key) {
		// The server must not be asked about a key that the user's filter rules out: a Role
		// with resourceNames allows a list of those names only.
		if (!scope.IsKey() || p.fields.allows(scope)) && p.watchesAnyOf(scope) {
			p.finishWrite(w, result)
		}
	}
}

func (p *Partition) finishWrite(w Write, result *change.WriteResult) {
	scope := store.Scope(result.Key)
	switch result.Outcome {
	case change.NotStored:
	case change.Unknown, change.Accepted:
		p.store.Invalidate(w, scope, store.NoVersion)
	case change.Removed:
		p.store.Removed(w, result.Key, result.UID)
	case change.RemovedOrTerminating:
		p.store.InvalidateDeleted(w, result.Key, store.ParseVersion(result.Version))
	case change.Created, change.Updated, change.Unchanged, change.Terminating:
		if item := p.asWatched(result); item != nil {
			p.store.Wrote(w, item, p.selects(&item.Meta))
		} else {
			p.store.Invalidate(w, scope, store.ParseVersion(result.Version))
		}
	}
	// The loser of two racing deletes of a Pod gets it back terminating, but with the
	// version from before either, which the store ignores as outdated.
	if result.Item != nil && result.Item.Meta.Terminating && p.showsAlive(result) {
		p.store.Invalidate(w, scope, store.NoVersion)
	}
}

// showsAlive reports whether reads show the written object as not terminating.
func (p *Partition) showsAlive(result *change.WriteResult) (alive bool) {
	if r := p.store.Get(result.Key); r != nil {
		r.Scan(func(meta *raw.Meta) { alive = !meta.Terminating && bytes.Equal(meta.UID, result.Item.Meta.UID) })
	}
	return alive
}

// asWatched returns the written object as the watch would deliver it, or nil if the
// response doesn't tell that. One that the store has already stays as it is, since its bytes aren't needed.
func (p *Partition) asWatched(result *change.WriteResult) *raw.Item {
	switch form := p.Endpoint.Form; {
	case result.Item == nil, result.Kind != p.inf.Kind():
		return nil
	case !p.fields.byKey():
		return nil // only the server knows what other fields mean
	case form == raw.AsMetadata:
		return &raw.Item{Object: result.Item.Object.OnlyMetadata(), Meta: result.Item.Meta}
	case result.MetadataOnly, form == raw.AsJSON && result.Item.Object.Encoding != raw.JSON:
		return nil
	case form == raw.AsProtobuf && result.Item.Object.Encoding == raw.JSON && !p.store.Has(result.Item):
		return p.asProtobuf(result.Item)
	}
	return result.Item
}

// asProtobuf drops what only JSON has, such as the kind of a StatefulSet's claim templates.
func (p *Partition) asProtobuf(item *raw.Item) *raw.Item {
	t := p.inf.opts.Type
	obj := t.New()
	if t.Decode(item.Object, obj) != nil {
		return nil
	}
	data, err := obj.(protokinds.Message).Marshal()
	if err != nil {
		return nil
	}
	return &raw.Item{Object: raw.Object{Encoding: raw.Protobuf, Data: data}, Meta: item.Meta}
}

func (p *Partition) selects(meta *raw.Meta) bool {
	return p.Endpoint.Labels == nil || p.Endpoint.Labels.Matches(labelSet(meta))
}

// expireWrites lets the store forget writes whose event will never come, and that no
// read has asked about.
func (p *Partition) expireWrites(ctx context.Context) {
	if !p.store.NeedsExpiry() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, upkeepPeriod)
	defer cancel()
	request := p.store.Begin(store.Everything)
	// After a failure the next upkeep tries again.
	if head, err := p.Endpoint.Head(ctx); err == nil {
		p.store.SetExpiry(request, store.ParseVersion(head))
	}
}
