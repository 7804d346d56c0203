package informer

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file answers a Get that has missed a ByName partition.
//
// If that parent watches a selection, two watches may have one object, and either may be ahead.
// A Get asks the parent first, and a List only the parent. Two rules keep them from going back in time:
//
//   - What a Get has read by name, the parent shows from then on: see share.
//   - Before the parent drops an object, its name shows it, and must reach the version of the drop: see handDown.

// ErrOnlyNames is in the error of anything that needs more than single names, where only those are watched.
var ErrOnlyNames = errors.New("ByName caches only the names that are read")

// checkListable fails if one of the partitions has only names.
func checkListable(partitions []*Partition) error {
	for _, p := range partitions {
		if p.unwatched {
			return fmt.Errorf("can't list %s%s: %w. Get each object, list through the manager's GetAPIReader, "+
				"or add a Label to the kind's ByObject, to cache the objects that match", p.inf.Kind().Kind, p.where(), ErrOnlyNames)
		}
	}
	return nil
}

// getByName returns what the watch of a name shows. It fails with errLeft if that has ended meanwhile.
func (p *Partition) getByName(ctx context.Context, key types.NamespacedName, opts ReadOptions) (hit, error) {
	if !p.canExist(key) {
		return hit{partition: p}, nil
	}
	n, err := p.watchName(key)
	if err != nil {
		return hit{}, err
	}
	if doubts := p.names.doubts.Load(); n.named.doubts.Load() != doubts {
		n.require(store.Scope(key), store.NoVersion)
		n.named.doubts.Store(doubts)
	}
	if !prepared([]*Partition{n}, store.Scope(key)) {
		err = n.prepareName(ctx, opts)
	}
	// The version is read first, since an absence must not be dated after the create that ends it.
	version, record := n.store.Delivered(), n.store.Get(key)
	switch {
	case n.hasLeft():
		return hit{}, errLeft
	case err != nil:
		return hit{}, err
	case record != nil:
		version = record.Version()
	}
	n.share(record, version)
	return hit{record, n}, nil
}

// canExist is false for a key that the server would refuse to store. Outside the core group,
// names may have nearly any character, as those of Roles and of OpenShift's Users do.
func (p *Partition) canExist(key types.NamespacedName) bool {
	resource := p.Endpoint.Resource
	switch {
	case key.Name == "", p.Endpoint.Namespaced && content.IsDNS1123Label(key.Namespace) != nil:
		return false
	case resource.Group == "" && resource.Resource != "events":
		return content.IsDNS1123Subdomain(key.Name) == nil
	}
	return content.IsPathSegmentName(key.Name) == nil
}

// prepareName is prepare for the partition of a name.
func (p *Partition) prepareName(ctx context.Context, opts ReadOptions) error {
	worked := p.health.Load().works()
	err := p.prepare(ctx, store.Scope(p.named.key), opts, &readWait{strict: opts.Strict})
	if err == nil || worked {
		return err
	}
	if opts.Unanswered != nil && !meta.IsNoMatchError(err) {
		opts.Unanswered.Store(true)
	}
	p.named.missed.Store(true)
	if p.health.Load().works() {
		p.reportMissed() // the list has come just too late
	}
	return err
}

// share makes the parent show that a name had record, which may be nil, at a version.
func (p *Partition) share(record *store.Record, version store.Version) {
	parent, key := p.named.parent, p.named.key
	if parent.unwatched || parent.passed(version) || p.named.shared.Load() == uint64(version) || !parent.fields.allows(store.Scope(key)) {
		return
	}
	defer p.named.shared.Store(uint64(version))
	if record != nil && (!parent.fields.byKey() || p.relabels.Load()) {
		parent.require(store.Scope(key), version) // only the server knows whether it is selected
		return
	}
	selected := false
	if record != nil {
		record.Scan(func(meta *raw.Meta) { selected = parent.selects(meta) })
	}
	if !selected {
		record = nil
	}
	parent.store.Adopt(p.named.began, key, record, version)
}

// handDown is called before p takes in an event or a list, of the given version, by which it
// may drop objects of a scope. Those may have left the selection, or be gone.
func (p *Partition) handDown(scope store.Scope, version store.Version) {
	if p.names == nil {
		return
	}
	p.inf.raiseFloor(version)
	names := []*Partition{p.names.get(scope.Key())}
	if !scope.IsKey() {
		names = p.names.all()
	}
	for _, n := range names {
		if n == nil || !overlap(scope, store.Scope(n.named.key)) {
			continue
		}
		if key, held := n.named.key, p.store.Get(n.named.key); held != nil {
			n.store.Adopt(n.named.began, key, held, held.Version())
			n.require(store.Scope(key), version)
		}
	}
}
