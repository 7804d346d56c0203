package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/merge"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
)

// This file finds the stored object that a Go value was read from:
//
//	the value came from             the server's JSON is
//	a response                      tagged onto the value
//	a cache, and lacks a field      in the record that is tagged onto the value
//	a cache, and has all fields     in that cache, where it may still be spelled otherwise
//	a cache, through a transform    nowhere: that cache asks the server
//
// A built-in kind is read as protobuf, and without a transform its Go value is all there is.

// servesController reports whether a call is a controller's, so that its writes must change only what
// it has changed. A tool or a test that has a client of its own gets what the server does.
func (c *client) servesController(ctx context.Context) bool {
	return c.cluster != nil || c.cache != nil || hooks.RunFrom(ctx) != nil
}

// remember tags a decoded object, or each item of a list, with what a write of it needs to know.
func (c *client) remember(ctx context.Context, kind schema.GroupVersionKind, sent raw.Object, decoded runtime.Object) {
	if !c.servesController(ctx) {
		return
	}
	objects := []runtime.Object{decoded}
	_, single := decoded.(Object)
	if !single {
		objects, _ = meta.ExtractList(decoded) // without its items, a list has nothing to write
	}
	for _, o := range objects {
		if obj, ok := o.(Object); ok && obj.GetUID() != "" {
			obj.SetUID(types.UID(places.Attach(string(obj.GetUID()), &place{c.identity, kind.GroupKind(), ObjectKeyFromObject(obj)})))
		}
	}
	switch {
	case sent.Encoding != raw.JSON || len(objects) == 0:
	case partialType(objects[0]) == nil && !c.mayConvert(objects[0], kind):
	case single:
		merge.Remember(decoded.(Object), kind, sent)
	default:
		_, _ = raw.ReadList(bytes.NewReader(sent.Data), func(item *raw.Item) { // these bytes have just been decoded
			if len(objects) == 0 {
				return
			}
			if obj, ok := objects[0].(Object); ok && obj.GetName() == string(item.Meta.Name) {
				merge.Remember(obj, kind, item.Object)
			}
			objects = objects[1:]
		})
	}
}

// partialType returns obj's type if that may show only a part of the object, and else nil.
func partialType(obj runtime.Object) reflect.Type {
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata: // the latter can't be written whole
		return nil
	}
	return reflect.TypeOf(obj)
}

// mayConvert reports whether obj is unstructured, and the program has a Go type to convert it to.
func (c *client) mayConvert(obj runtime.Object, kind schema.GroupVersionKind) bool {
	_, schemaless := obj.(runtime.Unstructured)
	return schemaless && c.scheme.Recognizes(kind) && !protokinds.HasKind(kind)
}

// source is what a value was read from. It has no Type if the value shows all that is stored.
type source struct {
	merge.Source
	// cached, if set, can ask the server for the Stored that is missing.
	cached *informer.Origin
}

// sourceOf makes no request. harmless is what a transform may have altered without any effect on the write.
func (c *client) sourceOf(ctx context.Context, w write, obj Object, harmless store.Altered) (s source, err error) {
	s.Type = partialType(obj)
	read, builtIn := store.ParseVersion(obj.GetResourceVersion()), protokinds.HasKind(w.Kind)
	if origin := informer.ReadFrom(obj); origin != nil && origin.Type.Kind() == w.Kind && origin.Key() == w.Key {
		s.Type, s.cached = cmp.Or(s.Type, origin.Type.GoType()), origin
		switch {
		case origin.Altered() > harmless:
			if s.Shown, err = origin.Shown(); err != nil {
				return s, err
			}
		case origin.Version() == read && !builtIn:
			return source{Source: merge.Source{Stored: origin.Held(), Type: s.Type}}, nil
		}
	}
	if sent := merge.Recall(obj, w.Kind); sent != nil {
		s.Type, s.Stored = cmp.Or(s.Type, sent.Type), sent.JSON
		if s.Shown == nil {
			s.cached = nil
		}
		return s, nil
	}
	switch {
	case s.Shown != nil:
		return s, nil
	case builtIn, obj.GetUID() == "" && read == store.NoVersion, s.Type == nil && w.Verb == hooks.Update:
		return source{}, nil
	}
	for origin := range c.cachedVersions(ctx, w) {
		s.cached = origin
		if origin.Altered() > harmless || origin.Version() < read {
			continue
		}
		if held := origin.Held(); held != nil && (obj.GetUID() == "" || string(metadataOf(held).UID) == string(obj.GetUID())) {
			return source{Source: merge.Source{Stored: held, Type: s.Type}}, nil
		}
	}
	return s, nil
}

// cachedVersions yields what each informer of the client's cluster has now under the write's key.
func (c *client) cachedVersions(ctx context.Context, w write) iter.Seq[*informer.Origin] {
	return func(yield func(*informer.Origin) bool) {
		for _, cache := range c.cachesInReach(ctx) {
			for _, inf := range cache.Informers() {
				if inf.Kind() != w.Kind || cache.Identity().Compare(c.identity) == hooks.Different {
					continue
				}
				if origin := inf.OriginOf(w.Key); origin != nil && !yield(origin) {
					return
				}
			}
		}
	}
}

func (c *client) cachesInReach(ctx context.Context) []hooks.Cache {
	all := hooks.CachesInReach(ctx, c.cluster)
	if c.cache != nil && !c.cache.wrapped {
		all = append(all, c.cache.Reader.(hooks.Cache))
	}
	return all
}

// metadataOf returns none if the document is no JSON object.
func metadataOf(document []byte) (stated raw.Meta) {
	if (raw.Object{Encoding: raw.JSON, Data: document}).Scan(&stated) != nil {
		return raw.Meta{}
	}
	return stated
}

// complete asks the server for the stored object, if a cache has it only in part or in an older version.
func (c *client) complete(ctx context.Context, w write, s *source) (err error) {
	if s.Stored != nil || s.cached == nil || s.Type == nil {
		return nil
	}
	s.Stored, err = s.cached.Fetch(ctx)
	if err == nil && s.Stored == nil && w.SentVersion == "" {
		s.Stored, err = c.current(ctx, w) // since no version would stop the write
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("%s %s %s: read the fields that the cache doesn't hold, so as to keep them: %w", w.Verb, w.Kind.Kind, w.Key, err)
	}
	return err
}

// sourceOfUpdate returns no Stored object if obj is to be sent as it is.
func (c *client) sourceOfUpdate(ctx context.Context, w write, obj Object) (merge.Source, error) {
	_, partial := obj.(*metav1.PartialObjectMetadata)
	if kind, _ := c.bodyKind(obj); kind != w.Kind || partial || !c.servesController(ctx) {
		return merge.Source{}, nil
	}
	harmless := store.Nothing
	if w.ignoresMetadata() {
		harmless = store.Metadata
	}
	s, err := c.sourceOf(ctx, w, obj, harmless)
	if err != nil || s.Type == nil {
		return merge.Source{}, err
	}
	err = c.complete(ctx, w, &s)
	return s.Source, err
}

// asWholeAs returns edited, or if only that has come through a transform, a copy with what base has
// of the dropped fields. Their difference would otherwise remove those.
func asWholeAs(base, edited Object) (Object, error) {
	origin := informer.ReadFrom(edited)
	if origin == nil || origin.Altered() == store.Nothing || nilable.IsNil(base) || base.GetUID() == "" || base.GetUID() != edited.GetUID() {
		return edited, nil
	}
	if other := informer.ReadFrom(base); other != nil && other.Altered() != store.Nothing {
		return edited, nil
	}
	shown, err := origin.Shown()
	stored, baseErr := json.Marshal(base)
	data, editedErr := json.Marshal(edited)
	if err = errors.Join(err, baseErr, editedErr); err == nil {
		data, err = merge.Source{Stored: stored, Shown: shown, Type: reflect.TypeOf(edited)}.Restore(data, true)
	}
	if err != nil {
		return nil, err
	}
	whole := blank(edited)
	err = decodeInto(raw.Object{Data: data}, origin.Type.Kind(), whole)
	whole.GetObjectKind().SetGroupVersionKind(base.GetObjectKind().GroupVersionKind())
	whole.SetManagedFields(base.GetManagedFields())
	return whole, err
}
