package cache

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// childByName stands for the selector in the key of the view that has children by name.
const childByName = "by name"

// getChild answers a [hooks.ChildRead]. If the kind has ByName, that watches no selection, since
// the account may be allowed only single names.
func (c *informerCache) getChild(ctx context.Context, run *hooks.Run, child *hooks.ChildRead, kind viewKey, key client.ObjectKey, obj client.Object, opts []client.GetOption) error {
	get := func(from viewKey) error {
		read := func() error { return c.get(ctx, run, from, key, obj, opts) }
		if tracker := run.Tracker(child); tracker != nil {
			return tracker.Track(c.describe(from, key), read)
		}
		return read()
	}
	labelled, named := kind, kind
	labelled.children, named.children = child.Selector, childByName
	if child.ByName || c.settings.byName(kind.kind) {
		return get(named)
	}
	err := get(labelled)
	if apierrors.IsNotFound(err) {
		if v := c.existingView(named); v != nil && v.informer.WatchesName(key) {
			return get(named)
		}
	}
	return err
}

// absenceLifetime is for how long Prune takes the server's word that it lacks a kind of child, as it may
// that of an add-on. Otherwise each run would ask.
const absenceLifetime = 5 * time.Second

// absence is the error of a view whose kind the server has denied.
type absence struct {
	err error
	at  time.Time
}

// viewToList is viewToRead for a List. A Get always asks, so an Apply finds a kind that has just come.
func (c *informerCache) viewToList(key viewKey) (*view, error) {
	if key.children == "" || c.existingView(key) != nil {
		return c.viewToRead(key)
	}
	if last, ok := c.absent.Load(key); ok && time.Since(last.(absence).at) < absenceLifetime {
		return nil, last.(absence).err
	}
	v, err := c.viewToRead(key)
	if meta.IsNoMatchError(err) {
		c.absent.Store(key, absence{err, time.Now()})
	}
	return v, err
}

// forChildren turns the program's settings of a kind into those of a view of children, in place.
// It reports whether that view goes by name, and whether it can share the program's informer.
func forChildren(configs map[string]Config, children string, kindByName bool) (byName, shared bool, err error) {
	var selector labels.Selector
	if byName = children == childByName; !byName {
		selector, err = labels.Parse(children)
	}
	shared = byName && kindByName
	for namespace, own := range configs {
		shared = shared && own.selectsAll() && own.Transform == nil && !ptr.Deref(own.UnsafeDisableDeepCopy, false)
		configs[namespace] = Config{LabelSelector: selector, EnableWatchBookmarks: own.EnableWatchBookmarks, SyncPeriod: own.SyncPeriod}
	}
	return byName, shared, err
}
