package informer

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// Report describes an informer, for its metrics and for a person.
type Report struct {
	Kind   schema.GroupVersionKind
	Form   raw.Form
	Synced bool
	// Split says that it holds only this replica's namespaces.
	Split   bool
	Objects int
	// Names is how many single names are watched.
	Names int
	// UndecodableKeys are sorted. They are of objects that fail in any view.
	UndecodableKeys []types.NamespacedName
	// Silence is the longest time that one of its watches has heard nothing.
	Silence time.Duration
	// Err is why one of its watches is failing.
	Err error
}

// Cluster returns the name of its cluster, if that has one.
func (inf *Informer) Cluster() string { return inf.opts.Cluster }

// Report returns the current state.
func (inf *Informer) Report() Report {
	r := Report{Kind: inf.Kind(), Form: inf.opts.Type.Form(), Synced: closed(inf.goal()), Split: inf.Split()}
	for _, p := range inf.watches() {
		h, n := p.health.Load(), p.named
		if n != nil {
			r.Names++
		}
		if n == nil || n.parent.store.Get(n.key) == nil {
			r.Objects += p.store.Len()
		}
		// A name that was never listed fails its own reads, and makes nothing stale.
		if n == nil || h.synced {
			r.Silence = max(r.Silence, p.silence())
		}
		if h.err != nil && r.Err == nil {
			r.Err = p.explain(h.err)
		}
	}
	for _, v := range inf.currentViews() {
		r.UndecodableKeys = append(r.UndecodableKeys, v.undecodableKeys()...)
	}
	slices.SortFunc(r.UndecodableKeys, selectors.CompareKeys)
	r.UndecodableKeys = slices.Compact(r.UndecodableKeys)
	return r
}

// Bytes returns the size of the records, which it has to visit.
func (inf *Informer) Bytes() int {
	var sizer compress.Sizer
	for _, p := range inf.watches() {
		p.store.AddSizes(&sizer)
	}
	return sizer.Bytes
}

// CaughtUp reports whether the watches have delivered what the server holds now. It
// lists the objects, since a quiet watch reaches the server's version only with its
// next bookmark. A watch that the server refuses has nothing to catch up with.
func (inf *Informer) CaughtUp(ctx context.Context) (bool, error) {
	for _, p := range inf.watches() {
		if ok, err := p.caughtUp(ctx); !ok || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (p *Partition) caughtUp(ctx context.Context) (bool, error) {
	if h := p.health.Load(); reflector.Refused(h.err) || !h.synced {
		return reflector.Refused(h.err), nil
	}
	endpoint := p.Endpoint
	if p.split != nil {
		state := p.split.slots.Load()
		if state.gaining() {
			return false, nil
		}
		endpoint.Slots = &state.held
	}
	endpoint.Form = raw.AsMetadata
	current := map[types.NamespacedName]store.Version{}
	_, err := reflector.ListConsistent(ctx, endpoint, 0, func(item *raw.Item) {
		key := types.NamespacedName{Namespace: string(item.Meta.Namespace), Name: string(item.Meta.Name)}
		if endpoint.Covers(item) {
			current[key] = store.ParseVersion(string(item.Meta.ResourceVersion))
		}
	})
	if err != nil {
		return false, err
	}
	// Under mu, every change that the store shows is in the handlers' backlogs.
	p.inf.mu.Lock()
	watched := p.store.Watched()
	p.inf.mu.Unlock()
	return len(watched) == len(current) && !slices.ContainsFunc(watched, func(r *store.Record) bool {
		version, ok := current[r.Key()]
		return !ok || version != r.Version()
	}), nil
}

// Drained reports whether the handlers have returned from all events so far. Those
// that wait for another attempt after a panic don't count.
func (inf *Informer) Drained() bool {
	inf.mu.Lock()
	defer inf.mu.Unlock()
	return !slices.ContainsFunc(inf.listeners, func(l *Listener) bool { return !l.backlog.drained() })
}
