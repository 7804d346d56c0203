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

// This file answers a Get that has missed a ByName partition, the parent, from the watch of its name.
//
// If the parent watches a selection, both watches may report one object, and either may be ahead.
// A Get asks the parent first, and a List only the parent. Two rules keep reads from going back in time:
//
//   - What a Get has read by name, the parent shows from then on: see getAndTellParent.
//   - Before the parent drops an object, its name must show the version of the drop: see beforeDrop.
//
// Here an object enters the selection at v5, leaves it at v6, and enters at v7 again:
//
//	  what happens                     the parent shows  the name shows  a Get
//	1 the name's watch delivers v5     nothing           v5              misses, reads v5, and tells the parent
//	2 nothing                          v5                v5              reads v5, as a List does now
//	3 the parent's delivers v5 and v6  nothing           v5, invalid     misses, asks the server, and reads v6
//	4 the parent's delivers v7         v7                v6              reads v7

// ErrOnlyNames is in the error of anything that needs more than single names, where only those are watched.
var ErrOnlyNames = errors.New("ByName caches only the names that are read")

// OnlyNames reports whether the partition has ByName and no selection, and so no watch of its own.
func (p *Partition) OnlyNames() bool { return p.unwatched }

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
	// After a hand-over, each name asks the server once.
	if doubts := p.names.doubts.Load(); n.named.doubts.Load() != doubts {
		n.require(store.Scope(key), store.NoVersion)
		n.named.doubts.Store(doubts)
	}
	if !prepared([]*Partition{n}, store.Scope(key)) {
		err = n.prepareName(ctx, opts)
	}
	switch {
	case n.hasLeft():
		return hit{}, errLeft
	case err != nil:
		return hit{}, err
	case p.unwatched || !p.fields.allows(store.Scope(key)):
		return hit{n.store.Get(key), n}, nil // the parent can never have it
	}
	return hit{n.getAndTellParent(), n}, nil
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

// prepareName is prepare for the partition of a name. If the name can't be read, the keys
// that depend on it are woken once it can.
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

// getAndTellParent returns what a name shows, and makes its parent show nothing older.
func (p *Partition) getAndTellParent() *store.Record {
	parent, key := p.named.parent, p.named.key
	record, version := p.store.GetWithVersion(key)
	if parent.passed(version) || !parent.watchesAnyOf(store.Scope(key)) || p.named.told.Load() == uint64(version) {
		return record
	}
	switch {
	case record == nil:
		parent.store.Adopt(p.named.began, key, nil, version, false)
	case !parent.fields.byKey() || p.relabels.Load():
		parent.require(store.Scope(key), version) // only the server knows whether it is selected
	default:
		var selected bool
		record.Scan(func(meta *raw.Meta) { selected = parent.selects(meta) })
		parent.store.Adopt(p.named.began, key, record, version, selected)
	}
	p.named.told.Store(uint64(version))
	return record
}

// beforeDrop is called before p takes in an event or a list, of the given version, by which it
// may drop objects of a scope. Those may have left the selection, or be gone. Their names take over
// what p has shown, for a read that can't wait for the server, and must then reach that version.
func (p *Partition) beforeDrop(scope store.Scope, version store.Version) {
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
		key := n.named.key
		held := p.store.Get(key)
		if held != nil {
			n.store.Adopt(n.named.began, key, held, held.Version(), true)
		}
		// If p could not take in what a Get has read by name, it has invalidated the key instead.
		if held != nil || len(p.store.Invalidated(store.Scope(key))) > 0 {
			n.require(store.Scope(key), version)
		}
	}
}
