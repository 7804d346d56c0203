package informer

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// View is an informer as one Go type sees it. The typed and the unstructured view of
// a custom resource share the records, and each has its own indexes and handlers.
type View struct {
	*Informer
	Type *decode.Type

	undecodable undecodableSet
	hot         hotObjects

	removed atomic.Bool

	indexes atomic.Pointer[map[string]*index] // by name; replaced under the informer's layout
}

// index is a store's index, with the user's function behind it.
type index struct {
	store.Index
	function toolscache.IndexFunc
}

// NewView adds a view.
func (inf *Informer) NewView(t *decode.Type) *View {
	v := &View{Informer: inf, Type: t}
	v.indexes.Store(&map[string]*index{})
	inf.viewsMu.Lock()
	defer inf.viewsMu.Unlock()
	inf.views.Store(new(append(slices.Clone(inf.currentViews()), v)))
	return v
}

// Close removes the view with its handlers and indexes.
func (v *View) Close() {
	v.removed.Store(true)
	v.viewsMu.Lock()
	v.views.Store(new(slices.DeleteFunc(slices.Clone(v.currentViews()), func(other *View) bool { return other == v })))
	v.viewsMu.Unlock()

	v.layout.Lock()
	defer v.layout.Unlock()
	for _, index := range v.currentIndexes() {
		for _, p := range v.Partitions() {
			p.store.RemoveIndex(&index.Index)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.removeListeners(func(l *Listener) bool { return l.view == v })
}

// Stopped reports whether the view is closed or its informer has stopped.
func (v *View) Stopped() bool { return v.removed.Load() || closed(v.stopped) }

func (v *View) currentIndexes() map[string]*index { return *v.indexes.Load() }

// AddIndexers adds all the indexes, or none if one of their names is taken.
func (v *View) AddIndexers(indexers toolscache.Indexers) error {
	v.layout.Lock()
	defer v.layout.Unlock()
	if v.removed.Load() {
		return fmt.Errorf("adding an index for %s: %w", v.Kind().Kind, errStopped)
	}
	all := maps.Clone(v.currentIndexes())
	for name := range indexers {
		if all[name] != nil {
			return fmt.Errorf("indexer conflict: %s already has an index named %q", v.Kind().Kind, name)
		}
	}
	for name, function := range indexers {
		values := func(obj runtime.Object) ([]string, error) {
			found, err := guard(function, obj)
			if err != nil {
				v.log.Load().Error(err, "An index function failed; lists by this index report the object", "index", name)
			}
			return found, err
		}
		all[name] = &index{store.Index{Decoder: v, Values: values}, function}
		for _, p := range v.Partitions() {
			p.store.AddIndex(&all[name].Index)
		}
	}
	v.indexes.Store(&all)
	return nil
}

// Indexers returns the functions of the indexes, in a new map.
func (v *View) Indexers() toolscache.Indexers {
	all := toolscache.Indexers{}
	for name, index := range v.currentIndexes() {
		all[name] = index.function
	}
	return all
}

// IndexValues returns the values under which an index has obj, or none if there is no such index.
func (v *View) IndexValues(name string, obj change.Object) ([]string, error) {
	index := v.currentIndexes()[name]
	if index == nil {
		return nil, nil
	}
	whole, err := obj.Whole()
	if err != nil {
		return nil, err
	}
	return index.Values(whole)
}

// Decode returns the record's object, which the caller must not change.
func (v *View) Decode(r *store.Record) (runtime.Object, error) {
	if outcome := r.Outcome(); outcome != nil && outcome.Err == nil && reflect.TypeOf(outcome.Object) != v.Type.GoType() {
		return outcome.Object, nil
	}
	obj := v.Type.New()
	if err := v.decodeInto(r, obj); err != nil {
		return nil, err
	}
	return obj, nil
}

// copyInto is decodeInto for a read of the program's, which may be one of many.
func (v *View) copyInto(r *store.Record, obj runtime.Object) error {
	kept, slot := v.hot.get(r)
	if kept != nil && reflect.TypeOf(obj) == v.Type.GoType() {
		kept.copyInto(obj)
		return nil
	}
	if slot != nil && r.Outcome() == nil {
		v.hot.offer(slot, r, v)
	}
	return v.decodeInto(r, obj)
}

// decodeInto replaces obj with a copy of the record's object.
func (v *View) decodeInto(r *store.Record, obj runtime.Object) (err error) {
	var partial bool
	switch outcome := r.Outcome(); {
	case outcome == nil:
		buf := compress.NewBuffer()
		object := r.Decompress(buf)
		partial, err = v.Type.DecodeSharing(object, buf.Origin(), obj)
		buf.Release()
	case outcome.Err != nil:
		err = outcome.Err
	default:
		err = assign(obj, outcome.Object.DeepCopyObject())
	}
	if err != nil {
		return v.reportUndecodable(r, err)
	}
	if (partial || r.Altered() != store.Nothing) && v.Type.Form() != raw.AsMetadata {
		v.tagOrigin(obj, r)
	}
	return nil
}

// assign makes target a shallow copy of source.
func assign(target, source runtime.Object) error {
	if reflect.TypeOf(target) != reflect.TypeOf(source) {
		return fmt.Errorf("the cache's transform returned a %T, which can't be read into a %T", source, target)
	}
	reflect.ValueOf(target).Elem().Set(reflect.ValueOf(source).Elem())
	return nil
}
