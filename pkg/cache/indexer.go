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
	items, _ := x.objects(informer.Selector{}) // only a selection by fields can fail
	return items
}

func (x indexer) ListKeys() []string {
	keys, _ := x.keys(informer.Selector{}) // the same
	return keys
}

func (x indexer) ByIndex(name, value string) ([]any, error) {
	return x.objects(x.selectors(name, value)...)
}

func (x indexer) IndexKeys(name, value string) ([]string, error) {
	return x.keys(x.selectors(name, value)...)
}

func (x indexer) Index(name string, obj any) ([]any, error) {
	valuesOf := x.GetIndexers()[name]
	if valuesOf == nil {
		return nil, fmt.Errorf("%s has no index named %q", x.informer.Kind().Kind, name)
	}
	values, err := valuesOf(obj)
	if err != nil {
		return nil, err
	}
	return x.objects(x.selectors(name, values...)...)
}

func (x indexer) ListIndexFuncValues(name string) []string {
	if name == toolscache.NamespaceIndex {
		return sets.List(x.view.view.PeekNamespaces())
	}
	return sets.List(x.view.view.PeekValues(name))
}

func (x indexer) GetIndexers() toolscache.Indexers {
	all := x.view.view.Indexers()
	// Listers rely on this name, whatever a field index of that name holds.
	all[toolscache.NamespaceIndex] = toolscache.MetaNamespaceIndexFunc
	return all
}

// selectors returns one for each value of an index.
func (x indexer) selectors(name string, values ...string) (anyOf []informer.Selector) {
	for _, value := range values {
		if name != toolscache.NamespaceIndex {
			anyOf = append(anyOf, informer.Selector{Fields: fields.OneTermEqualSelector(name, value)})
		} else if value != "" || !x.namespaced {
			// An empty namespace selects all, but is the value of cluster-scoped objects only.
			anyOf = append(anyOf, informer.Selector{Namespace: value})
		}
	}
	return anyOf
}

func (x indexer) objects(anyOf ...informer.Selector) ([]any, error) {
	objects, err := x.view.view.PeekAll(anyOf...)
	items := make([]any, len(objects))
	for i, obj := range objects {
		items[i] = obj
	}
	return items, err
}

func (x indexer) keys(anyOf ...informer.Selector) ([]string, error) {
	keys, err := x.view.view.PeekKeys(anyOf...)
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = toolscache.NamespacedNameAsObjectName(key).String()
	}
	return texts, err
}
