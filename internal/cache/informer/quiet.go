package informer

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// handlerWait is how long Drained waits for a handler's call to return.
const handlerWait = 20 * time.Millisecond

// Group is the informers of a cache, for a test that must know when they are quiet.
type Group interface {
	AllInformers() []*Informer
}

// Resource returns what the informer watches.
func (inf *Informer) Resource() schema.GroupResource {
	return inf.opts.Scopes[0].Endpoint.Resource.GroupResource()
}

// CaughtUp reports whether the watches have delivered what the server holds now. It
// lists the objects, since a quiet watch reaches the server's version only with its
// next bookmark. A watch that the server refuses has nothing to catch up with.
func (inf *Informer) CaughtUp(ctx context.Context) (bool, error) {
	for _, s := range inf.Partitions() {
		if ok, err := s.caughtUp(ctx); !ok || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (s *Partition) caughtUp(ctx context.Context) (bool, error) {
	if h := s.health.Load(); reflector.Refused(h.err) || !h.synced {
		return reflector.Refused(h.err), nil
	}
	endpoint := s.Endpoint
	endpoint.Form = raw.AsMetadata
	current := map[types.NamespacedName]store.Version{}
	_, err := reflector.ListConsistent(ctx, endpoint, 0, func(item *raw.Item) {
		key := types.NamespacedName{Namespace: string(item.Meta.Namespace), Name: string(item.Meta.Name)}
		current[key] = store.ParseVersion(string(item.Meta.ResourceVersion))
	})
	if err != nil {
		return false, err
	}
	// Under mu, every change that the store shows is in the handlers' backlogs.
	s.inf.mu.Lock()
	watched := s.store.Watched()
	s.inf.mu.Unlock()
	return len(watched) == len(current) && !slices.ContainsFunc(watched, func(r *store.Record) bool {
		version, ok := current[r.Key()]
		return !ok || version != r.Version()
	}), nil
}

// Drained reports whether the handlers have returned from all events so far. Those
// that wait for another attempt after a panic don't count.
func (inf *Informer) Drained() bool {
	inf.mu.Lock()
	listeners := slices.Clone(inf.listeners)
	inf.mu.Unlock()
	return !slices.ContainsFunc(listeners, func(l *Listener) bool { return !l.backlog.drained() })
}

// drained costs the delivery of events nothing: a listener takes a token only between
// calls of its handler, and the second send proves that it has taken one since.
func (b *backlog) drained() bool {
	b.mu.Lock()
	empty := b.next == len(b.entries)
	b.mu.Unlock()
	if !empty {
		return false
	}
	limit := time.NewTimer(handlerWait)
	defer limit.Stop()
	for range 2 {
		select {
		case b.wake <- struct{}{}:
		case <-limit.C:
			return false
		}
	}
	return true
}
