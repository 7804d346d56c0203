// Package cacheapi has the types that a client and a cache share. Each is another
// name for one in package client or cache, so the two names mix freely.
package cacheapi

import (
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

type (
	// Object is a pointer to anything that has a kind and object metadata.
	Object = client.Object
	// IndexerFunc returns the values under which an index files an object.
	IndexerFunc = client.IndexerFunc
	// FieldIndexer adds indexes to a cache.
	FieldIndexer = client.FieldIndexer

	// Informers manages the informer of each kind.
	Informers = cache.Informers
	// Informer reports the changes of one kind.
	Informer = cache.Informer
	// InformerGetOptions are the settings of one GetInformer call.
	InformerGetOptions = cache.InformerGetOptions
	// InformerGetOption is an option of GetInformer.
	InformerGetOption = cache.InformerGetOption
)

// BlockUntilSynced says whether GetInformer waits for the first list.
func BlockUntilSynced(shouldBlock bool) InformerGetOption { return cache.BlockUntilSynced(shouldBlock) }
