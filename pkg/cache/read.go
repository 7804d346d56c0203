package cache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// continuePrefix tells the cache's continue tokens from the server's.
const continuePrefix = "cache:"

func (c *informerCache) viewToRead(key viewKey) (*view, error) {
	if !c.hasStarted() {
		return nil, &ErrCacheNotStarted{}
	}
	// The kind of a child is declared too, and so is one with ByName.
	if !c.failOnMissing || key.children != "" || c.settings.byName(key.kind) || c.isDeclared(key) {
		return c.viewOf(key)
	}
	if v := c.existingView(key); v != nil {
		return v, v.awaitIndexes()
	}
	return nil, &ErrResourceNotCached{GVK: key.kind}
}

func (c *informerCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	run, child, err := hooks.Sign(ctx, c, obj)
	if err != nil {
		return err
	}
	kind, err := c.keyOf(obj)
	if err != nil {
		return err
	}
	if child.Is(kind.kind, key.Name) {
		return c.getChild(ctx, run, child, kind, key, obj, opts)
	}
	if tracker := run.Tracker(nil); tracker != nil && key.Name != "" {
		return tracker.Track(c.describe(kind, key), func() error { return c.get(ctx, run, kind, key, obj, opts) })
	}
	return c.get(ctx, run, kind, key, obj, opts)
}

func (c *informerCache) get(ctx context.Context, run *hooks.Run, kind viewKey, key client.ObjectKey, obj client.Object, opts []client.GetOption) error {
	v, err := c.viewToRead(kind)
	if err != nil {
		return err
	}
	if !v.namespaced {
		key.Namespace = ""
	}
	read := run.ReadOptions()
	if key.Namespace != "" {
		v.applyShare(ctx, run, kind, key.Namespace, &read)
	}
	if len(opts) > 0 {
		options := (&client.GetOptions{}).ApplyOptions(opts)
		read.Share, read.SkipRefresh = options.UnsafeDisableDeepCopy, options.DisableReadYourWritesConsistency
	}
	return v.explainNotFound(ctx, key, obj, v.view.Get(ctx, key, obj, read))
}

func (c *informerCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	run, child, err := hooks.Sign(ctx, c, list)
	if err != nil {
		return err
	}
	listKey, err := c.keyOf(list)
	if err != nil {
		return err
	}
	key, items, err := itemsOf(listKey, list)
	if err != nil {
		return err
	}
	options, err := listOptions(opts)
	if err != nil {
		return err
	}
	target := listTarget{list: list, kind: listKey.kind, items: items}
	if child.Is(key.kind, "") {
		return c.listChildren(ctx, run, child, key, target, options)
	}
	return c.listTracked(ctx, run, nil, key, target, options)
}

// listTracked is given no child for the program's own reads.
func (c *informerCache) listTracked(ctx context.Context, run *hooks.Run, child *hooks.ChildRead, key viewKey, target listTarget, options *client.ListOptions) error {
	if tracker := run.Tracker(child); tracker != nil {
		read := c.describe(key, types.NamespacedName{Namespace: options.Namespace})
		read.Labels, read.Fields = options.LabelSelector, options.FieldSelector
		return tracker.Track(read, func() error { return c.list(ctx, run, key, target, options) })
	}
	return c.list(ctx, run, key, target, options)
}

// listTarget is a list to read into, with its kind and its settable Items.
type listTarget struct {
	list  client.ObjectList
	kind  schema.GroupVersionKind
	items reflect.Value
	// unneeded, if not nil, tells the objects to leave out.
	unneeded func(types.NamespacedName) bool
}

func (c *informerCache) list(ctx context.Context, run *hooks.Run, key viewKey, into listTarget, options *client.ListOptions) error {
	v, err := c.viewToList(key)
	if err != nil {
		return err
	}
	if !v.namespaced {
		options.Namespace = "" // as the server ignores it
	}
	selection := informer.Selection{
		Selector: informer.Selector{Namespace: options.Namespace, Labels: options.LabelSelector, Fields: options.FieldSelector},
		Limit:    int(options.Limit),
		Except:   into.unneeded,
	}
	if selection.After, err = parseContinue(options.Continue); err != nil {
		return err
	}
	read := run.ReadOptions()
	v.applyShare(ctx, run, key, options.Namespace, &read)
	read.Share, read.SkipRefresh = options.UnsafeDisableDeepCopy, options.DisableReadYourWritesConsistency
	last, err := v.view.List(ctx, selection, into.items, read)
	if _, partial := errors.AsType[*informer.IncompleteError](err); err != nil && !partial {
		return err
	}
	into.list.GetObjectKind().SetGroupVersionKind(into.kind)
	setListMeta(into.list, last)
	return err
}

// itemsOf takes a list with its key, and returns its settable Items with theirs.
func itemsOf(key viewKey, list runtime.Object) (_ viewKey, items reflect.Value, err error) {
	pointer, err := meta.GetItemsPtr(list)
	if err != nil {
		return key, items, fmt.Errorf("listing into %T: %w", list, err)
	}
	items = reflect.ValueOf(pointer).Elem()
	key.kind.Kind = strings.TrimSuffix(key.kind.Kind, "List")
	if key.goType = items.Type().Elem(); key.goType.Kind() != reflect.Pointer {
		key.goType = reflect.PointerTo(key.goType)
	}
	if _, ok := reflect.TypeAssert[runtime.Object](reflect.Zero(key.goType)); !ok {
		return key, items, fmt.Errorf("the items of %T are not objects", list)
	}
	return key, items, nil
}

func setListMeta(list metav1.ListInterface, last *types.NamespacedName) {
	list.SetResourceVersion("")
	list.SetRemainingItemCount(nil)
	if list.SetContinue(""); last != nil {
		list.SetContinue(continuePrefix + last.String())
	}
}

func parseContinue(token string) (after types.NamespacedName, err error) {
	if token == "" {
		return after, nil
	}
	key, ours := strings.CutPrefix(token, continuePrefix)
	if after.Namespace, after.Name, _ = strings.Cut(key, "/"); !ours || after.Name == "" {
		return after, fmt.Errorf("the continue token %q is not one that the cache gave", token)
	}
	return after, nil
}
