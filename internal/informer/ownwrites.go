package informer

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/ownwrite"
	"github.com/vane/vane/internal/reflector"
	"github.com/vane/vane/internal/store"
	"github.com/vane/vane/internal/wire"
)

const (
	// Above this many objects in doubt, one list of them all replaces a list of each.
	maxSingleRefreshes = 32
	// A refresh is repeated if a removal has overlapped it.
	maxRefreshAttempts = 5
	refreshTimeout     = 2 * time.Minute
)

// Write is a request that was under way. The zero Write is one that began before the
// informer existed.
type Write struct {
	shard  *shard
	ticket store.Ticket
}

// BeginWrite is called before a request about key is sent.
func (inf *Informer) BeginWrite(key types.NamespacedName) Write {
	s := inf.shardFor(key.Namespace)
	if s == nil {
		return Write{}
	}
	return Write{s, s.store.Begin(key)}
}

// FinishWrite makes reads show the result of a write to the informer's kind, in any
// API version.
func (inf *Informer) FinishWrite(w Write, result *ownwrite.Result) {
	s := inf.shardFor(result.Key.Namespace)
	if s == nil || s.excludes(result.Key) {
		return
	}
	if s != w.shard {
		w.ticket = store.Ticket{}
	}
	if result.Removed != "" {
		s.store.Removed(w.ticket, result.Key, result.Removed)
	} else if item := s.asWatched(result); item != nil {
		s.store.Wrote(w.ticket, item, s.selects(&item.Meta))
	} else {
		s.store.Doubt(w.ticket, result.Key, store.ParseVersion(result.Version))
	}
	// The loser of two racing deletes of a Pod gets it back terminating, but with the
	// version from before either, which the store takes for old news.
	if result.Item != nil && result.Item.Meta.Terminating && s.showsAlive(result) {
		s.store.Doubt(w.ticket, result.Key, 0)
	}
}

// showsAlive reports whether reads show the written object as not terminating.
func (s *shard) showsAlive(result *ownwrite.Result) (alive bool) {
	if r := s.store.Get(result.Key); r != nil {
		r.Scan(func(meta *wire.Meta) { alive = !meta.Terminating && bytes.Equal(meta.UID, result.Item.Meta.UID) })
	}
	return alive
}

// asWatched returns the written object as the watch would deliver it, or nil if the
// response doesn't tell that.
func (s *shard) asWatched(result *ownwrite.Result) *wire.Item {
	switch form := s.Endpoint.Form; {
	case result.Item == nil, result.Kind != s.inf.Kind(), !s.fieldsAreKeys():
		return nil
	case form == wire.AsMetadata:
		return &wire.Item{Object: result.Item.Object.OnlyMetadata(), Meta: result.Item.Meta}
	case result.MetadataOnly, form == wire.AsJSON && result.Item.Object.Encoding != wire.JSON:
		return nil
	}
	return result.Item
}

// fieldsAreKeys reports whether the field selector looks only at name and namespace.
// Only the server knows what other fields mean.
func (s *shard) fieldsAreKeys() bool {
	return s.Endpoint.Fields == nil || !slices.ContainsFunc(s.Endpoint.Fields.Requirements(), func(r fields.Requirement) bool {
		return r.Field != "metadata.name" && r.Field != "metadata.namespace"
	})
}

// excludes reports whether the field selector rules a key out. The server must not be
// asked about one: a Role with resourceNames allows a list of those names only.
func (s *shard) excludes(key types.NamespacedName) bool {
	return key.Name != "" && s.Endpoint.Fields != nil && s.fieldsAreKeys() &&
		!s.Endpoint.Fields.Matches(fields.Set{"metadata.name": key.Name, "metadata.namespace": key.Namespace})
}

func (s *shard) selects(meta *wire.Meta) bool {
	return s.Endpoint.Labels == nil || s.Endpoint.Labels.Matches(labelSet(meta))
}

// settle refreshes from the server whatever is in doubt of a key or, if the name is
// empty, of a namespace.
func (s *shard) settle(ctx context.Context, read types.NamespacedName) error {
	for range maxRefreshAttempts {
		scopes := s.store.Doubts(read)
		if len(scopes) > maxSingleRefreshes {
			scopes = []types.NamespacedName{read}
		}
		settled := true
		for _, scope := range scopes {
			ok, err := s.refresh(ctx, scope)
			if err != nil {
				return fmt.Errorf("checking the outcome of an earlier write: %w", s.explain(err))
			}
			settled = settled && ok
		}
		if settled {
			return nil
		}
	}
	return fmt.Errorf("checking the outcome of an earlier write to %s %s: other writes keep overlapping", s.inf.Kind().Kind, read)
}

// refresh lists even a single object, since an account that can fill the cache may
// not be allowed to get.
func (s *shard) refresh(ctx context.Context, scope types.NamespacedName) (settled bool, err error) {
	ctx, cancel := context.WithTimeout(orBackground(ctx), refreshTimeout)
	defer cancel()
	if scope.Name == "" {
		select {
		case s.refreshing <- struct{}{}:
			defer func() { <-s.refreshing }()
		case <-ctx.Done():
			return false, ctx.Err()
		}
		if len(s.store.Doubts(scope)) == 0 {
			return true, nil
		}
	}
	listing := s.store.BeginRefresh()
	version, err := reflector.ListAll(ctx, s.Endpoint.Narrow(scope.Namespace, scope.Name), reflector.DefaultPageSize, listing.Add)
	if err != nil {
		return false, err
	}
	return listing.Refresh(scope, store.ParseVersion(version)), nil
}

// boundWrites lets the store forget writes whose event will never come, and that no
// read has asked about.
func (s *shard) boundWrites(ctx context.Context) {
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
