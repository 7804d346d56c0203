package client

import (
	"bytes"
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/merge"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
)

// This file finds the stored object that a Go value was read from:
//
//	the value came from           the server's JSON is
//	a response                    tagged onto its resourceVersion
//	a cache                       in that cache, or else the object has changed since
//	a cache, through a transform  nowhere: that cache asks the server
//
// A built-in kind is read as protobuf, and without a transform its Go value is all there is.

// servesController reports whether a call is a controller's, so that its writes must change only what
// it has changed. A tool or a test that has a client of its own gets what the server does.
func (c *client) servesController(ctx context.Context) bool {
	return c.cluster != nil || c.cache != nil || hooks.RunFrom(ctx) != nil
}

// remember keeps the JSON of a decoded object, or of each item of a list, while the program has a copy of that.
func (c *client) remember(ctx context.Context, kind schema.GroupVersionKind, sent raw.Object, decoded runtime.Object) {
	if sent.Encoding != raw.JSON || !c.servesController(ctx) {
		return
	}
	switch obj := decoded.(type) {
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
	case Object:
		merge.Remember(obj, kind, sent)
	default:
		// The list has just been decoded from these bytes.
		items, _ := meta.ExtractList(obj)
		_, _ = raw.ReadList(bytes.NewReader(sent.Data), func(item *raw.Item) {
			if len(items) == 0 {
				return
			}
			if obj, ok := items[0].(metav1.Object); ok && obj.GetName() == string(item.Meta.Name) {
				merge.Remember(obj, kind, item.Object)
			}
			items = items[1:]
		})
	}
}

// source is what a value was read from, as far as that is known without a request.
type source struct {
	merge.Source
	// cached, if set, can ask the server for what Stored lacks.
	cached *informer.Origin
}

func (c *client) sourceOf(ctx context.Context, w write, obj Object) (s source, err error) {
	s.Type = reflect.TypeOf(obj)
	if sent := merge.Recall(obj, w.Kind); describes(sent, w.Key, obj) {
		s.Stored = sent
	}
	if origin := informer.TransformedFrom(obj); origin != nil && origin.Type.Kind() == w.Kind && origin.Key() == w.Key {
		if _, converted := obj.(runtime.Unstructured); converted {
			s.Type = origin.Type.GoType()
		}
		s.cached = origin
		s.Shown, err = origin.Shown()
		return s, err
	}
	if s.Stored != nil || protokinds.HasKind(w.Kind) || obj.GetUID() == "" && obj.GetResourceVersion() == "" {
		return s, nil
	}
	read := store.ParseVersion(obj.GetResourceVersion())
	for _, cache := range c.cachesInReach(ctx) {
		if cache.Identity().Compare(c.identity) == hooks.Different {
			continue
		}
		for _, inf := range cache.Informers() {
			if inf.Kind() != w.Kind {
				continue
			}
			if origin := inf.OriginOf(w.Key); origin != nil {
				s.cached = origin
				if held := origin.Held(); origin.Version() >= read && describes(held, w.Key, obj) {
					return source{Source: merge.Source{Stored: held, Type: s.Type}}, nil
				}
			}
		}
	}
	return s, nil
}

func (c *client) cachesInReach(ctx context.Context) []hooks.Cache {
	all := hooks.CachesInReach(ctx, c.cluster)
	if c.cache != nil && !c.cache.wrapped {
		all = append(all, c.cache.Reader.(hooks.Cache))
	}
	return all
}

// describes reports whether a document is a version of obj, which has that key.
func describes(document []byte, key ObjectKey, obj Object) bool {
	stated := metadataOf(document)
	return string(stated.Name) == key.Name && string(stated.Namespace) == key.Namespace &&
		(obj.GetUID() == "" || string(stated.UID) == string(obj.GetUID()))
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
	if s.Stored != nil || s.cached == nil {
		return nil
	}
	s.Stored, err = s.cached.Fetch(ctx)
	if err == nil && s.Stored == nil && w.SentVersion == "" {
		// It may only have left the cache, and no version would stop the write.
		s.Stored, err = c.current(ctx, w)
	}
	if err != nil {
		return fmt.Errorf("%s %s %s: read the fields that the cache doesn't hold, so as to keep them: %w", w.Verb, w.Kind.Kind, w.Key, err)
	}
	return nil
}

// sourceOfUpdate returns no Stored object if obj is to be sent as it is.
func (c *client) sourceOfUpdate(ctx context.Context, w write, obj Object) (merge.Source, error) {
	_, partial := obj.(*metav1.PartialObjectMetadata)
	_, schemaless := obj.(runtime.Unstructured)
	if kind, _ := c.bodyKind(obj); kind != w.Kind || partial || !c.servesController(ctx) || schemaless && informer.TransformedFrom(obj) == nil {
		return merge.Source{}, nil
	}
	s, err := c.sourceOf(ctx, w, obj)
	if err == nil {
		err = c.complete(ctx, w, &s)
	}
	return s.Source, err
}
