package informer

import (
	"bytes"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
)

// Write is a request that was under way. The zero Write is one that began before the
// informer existed.
type Write struct {
	partition *Partition
	ticket    store.Ticket
}

// BeginWrite is called before a request about key is sent.
func (inf *Informer) BeginWrite(key types.NamespacedName) Write {
	s := inf.partitionFor(key.Namespace)
	if s == nil {
		return Write{}
	}
	return Write{s, s.store.Begin(key)}
}

// FinishWrite makes reads show the result of a write to the informer's kind, in any
// API version.
func (inf *Informer) FinishWrite(w Write, result *change.WriteResult) {
	s := inf.partitionFor(result.Key.Namespace)
	if s == nil || s.excludes(result.Key) {
		return
	}
	if s != w.partition {
		w.ticket = store.Ticket{}
	}
	switch result.Outcome {
	case change.NotStored:
	case change.Unknown, change.Accepted:
		s.store.Doubt(w.ticket, result.Key, 0)
	case change.Removed:
		s.store.Removed(w.ticket, result.Key, result.UID)
	case change.RemovedOrTerminating:
		s.store.DoubtDeleted(w.ticket, result.Key, store.ParseVersion(result.Version))
	case change.Created, change.Updated, change.Unchanged, change.Terminating:
		if item := s.asWatched(result); item != nil {
			s.store.Wrote(w.ticket, item, s.selects(&item.Meta))
		} else {
			s.store.Doubt(w.ticket, result.Key, store.ParseVersion(result.Version))
		}
	}
	// The loser of two racing deletes of a Pod gets it back terminating, but with the
	// version from before either, which the store takes for old news.
	if result.Item != nil && result.Item.Meta.Terminating && s.showsAlive(result) {
		s.store.Doubt(w.ticket, result.Key, 0)
	}
}

// showsAlive reports whether reads show the written object as not terminating.
func (s *Partition) showsAlive(result *change.WriteResult) (alive bool) {
	if r := s.store.Get(result.Key); r != nil {
		r.Scan(func(meta *raw.Meta) { alive = !meta.Terminating && bytes.Equal(meta.UID, result.Item.Meta.UID) })
	}
	return alive
}

// asWatched returns the written object as the watch would deliver it, or nil if the
// response doesn't tell that.
func (s *Partition) asWatched(result *change.WriteResult) *raw.Item {
	switch form := s.Endpoint.Form; {
	case result.Item == nil, result.Kind != s.inf.Kind(), !s.fieldsAreKeys():
		return nil
	case form == raw.AsMetadata:
		return &raw.Item{Object: result.Item.Object.OnlyMetadata(), Meta: result.Item.Meta}
	case result.MetadataOnly, form == raw.AsJSON && result.Item.Object.Encoding != raw.JSON:
		return nil
	case form == raw.AsProtobuf && result.Item.Object.Encoding == raw.JSON:
		return s.asProtobuf(result.Item)
	}
	return result.Item
}

// asProtobuf drops what only JSON has, such as the kind of a StatefulSet's claim templates.
func (s *Partition) asProtobuf(item *raw.Item) *raw.Item {
	t := s.inf.opts.Type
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

// fieldsAreKeys reports whether the field selector looks only at name and namespace.
// Only the server knows what other fields mean.
func (s *Partition) fieldsAreKeys() bool {
	return s.Endpoint.Fields == nil || !slices.ContainsFunc(s.Endpoint.Fields.Requirements(), func(r fields.Requirement) bool {
		return r.Field != "metadata.name" && r.Field != "metadata.namespace"
	})
}

// excludes reports whether the field selector rules a key out. The server must not be
// asked about one: a Role with resourceNames allows a list of those names only.
func (s *Partition) excludes(key types.NamespacedName) bool {
	return key.Name != "" && s.Endpoint.Fields != nil && s.fieldsAreKeys() &&
		!s.Endpoint.Fields.Matches(fields.Set{"metadata.name": key.Name, "metadata.namespace": key.Namespace})
}

func (s *Partition) selects(meta *raw.Meta) bool {
	return s.Endpoint.Labels == nil || s.Endpoint.Labels.Matches(labelSet(meta))
}

// boundWrites lets the store forget writes whose event will never come, and that no
// read has asked about.
func (s *Partition) boundWrites(ctx context.Context) {
	if !s.store.Unbounded() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, upkeepPeriod)
	defer cancel()
	ticket := s.store.Begin(types.NamespacedName{})
	// After a failure the next upkeep tries again.
	if head, err := s.Endpoint.Head(ctx); err == nil {
		s.store.Bound(ticket, store.ParseVersion(head))
	}
}
