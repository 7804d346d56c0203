package cache

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
)

// indexer shows a view to client-go's listers. It is read-only, and each call decodes
// what it returns. Beside the user's indexes it has the one by namespace.
type indexer struct{ *view }

var errReadOnly = errors.New("the cache's store is read-only: write through a client, whose writes the cache shows at once")

func (indexer) Add(any) error               { return errReadOnly }
func (indexer) Update(any) error            { return errReadOnly }
func (indexer) Delete(any) error            { return errReadOnly }
func (indexer) Replace([]any, string) error { return errReadOnly }
func (indexer) Resync() error               { return errReadOnly }

// Bookmark is a write too, but has no other way to refuse.
func (indexer) Bookmark(string) { panic(errReadOnly) }

func (x indexer) LastStoreSyncResourceVersion() string { return x.LastSyncResourceVersion() }

func (x indexer) Get(obj any) (item any, exists bool, err error) {
	key, err := toolscache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	if err != nil {
		return nil, false, err
	}
	return x.GetByKey(key)
}

func (x indexer) GetByKey(key string) (item any, exists bool, err error) {
	namespace, name, err := toolscache.SplitMetaNamespaceKey(key)
	if err != nil {
		return nil, false, err
	}
	obj, err := x.view.view.Peek(types.NamespacedName{Namespace: namespace, Name: name})
	return obj, obj != nil, err
}

func (x indexer) List() []any {
	items, _ := x.selected(informer.Selector{}) // only a selection by fields can fail
	return items
}

func (x indexer) ListKeys() []string { return keysOf(x.List()) }

func (x indexer) ByIndex(name, value string) ([]any, error) {
	if name != toolscache.NamespaceIndex {
		return x.selected(informer.Selector{Fields: fields.OneTermEqualSelector(name, value)})
	}
	// An empty namespace selects all, but is the value of cluster-scoped objects only.
	if value == "" && x.namespaced {
		return nil, nil
	}
	return x.selected(informer.Selector{Namespace: value})
}

func (x indexer) IndexKeys(name, value string) ([]string, error) {
	items, err := x.ByIndex(name, value)
	return keysOf(items), err
}

func (x indexer) Index(name string, obj any) (items []any, err error) {
	valuesOf := x.GetIndexers()[name]
	if valuesOf == nil {
		return nil, fmt.Errorf("%s has no index named %q", x.informer.Kind().Kind, name)
	}
	values, err := valuesOf(obj)
	if err != nil {
		return nil, err
	}
	seen := sets.New[string]()
	for _, value := range values {
		found, err := x.ByIndex(name, value)
		if err != nil {
			return nil, err
		}
		for i, key := range keysOf(found) {
			if !seen.Has(key) {
				seen.Insert(key)
				items = append(items, found[i])
			}
		}
	}
	return items, nil
}

func (x indexer) ListIndexFuncValues(name string) []string {
	all := sets.New[string]()
	if valuesOf := x.GetIndexers()[name]; valuesOf != nil {
		for _, item := range x.List() {
			values, _ := valuesOf(item) // the informer has logged a failure
			all.Insert(values...)
		}
	}
	return sets.List(all)
}

func (x indexer) GetIndexers() toolscache.Indexers {
	all := x.view.view.Indexers()
	// Listers rely on this name, whatever a field index of that name holds.
	all[toolscache.NamespaceIndex] = toolscache.MetaNamespaceIndexFunc
	return all
}

func (x indexer) selected(sel informer.Selector) ([]any, error) {
	objects, err := x.view.view.PeekAll(sel)
	items := make([]any, len(objects))
	for i, obj := range objects {
		items[i] = obj
	}
	return items, err
}

func keysOf(items []any) []string {
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i], _ = toolscache.MetaNamespaceKeyFunc(item) // cached objects have metadata
	}
	return keys
}
