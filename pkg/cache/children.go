package cache

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

const (
	// childByName stands for the selector in the key of the view that has children by name.
	childByName = "by name"
	// andElsewhere ends the selector of the view that has the children outside their owners' homes.
	andElsewhere = "," + hooks.ElsewhereLabel
)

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
	child.Cached = true
	named := kind.ofChildren(childByName)
	if child.ByName || c.settings.byName(kind.kind) {
		return get(named)
	}
	err := get(c.childrenIn(key.Namespace, run, child, kind))
	if apierrors.IsNotFound(err) {
		if v := c.existingView(named); v != nil && v.informer.WatchesName(key) {
			return get(named)
		}
	}
	return err
}

// listChildren answers a [hooks.ChildRead] of a list, which has no limit.
func (c *informerCache) listChildren(ctx context.Context, run *hooks.Run, child *hooks.ChildRead, kind viewKey, into listTarget, options *client.ListOptions) error {
	into.unneeded = child.Unneeded
	from, atHome := c.childrenIn(options.Namespace, run, child, kind), *options
	err := c.listTracked(ctx, run, child, from, into, options)
	if err != nil || atHome.Namespace != "" || !selectsElsewhere(from.children) {
		return err
	}
	elsewhere := into.items.Slice(0, into.items.Len())
	into.items.SetZero()
	atHome.Namespace = child.Home
	err = c.listTracked(ctx, run, child, kind.ofChildren(child.Selector), into, &atHome)
	into.items.Set(reflect.AppendSlice(into.items, elsewhere))
	if _, uncached := errors.AsType[*informer.NotCoveredError](err); uncached {
		return nil // as in any list of all namespaces
	}
	return err
}

// childrenIn returns the view from which a run reads its children in a namespace, or in all for "".
//
// That is the view of all the controller's children, unless the read would make it whole. Then
// it is a second one, which is whole and small: that of the children that are elsewhere.
func (c *informerCache) childrenIn(namespace string, run *hooks.Run, child *hooks.ChildRead, kind viewKey) viewKey {
	all := kind.ofChildren(child.Selector)
	if c.share == nil || namespace == child.Home || !run.Running() || run.Worker == nil {
		return all
	}
	if slot, follows := run.Worker.Slot(c.share); !follows || slot != slots.OfNamespace(child.Home) {
		return all // which a read at home makes whole too
	}
	// An error is left to the read, which is tracked.
	if v, err := c.viewToList(all); err == nil && !v.informer.Split() {
		return all
	}
	return kind.ofChildren(child.Selector + andElsewhere)
}

func (k viewKey) ofChildren(children string) viewKey {
	k.children = children
	return k
}

func selectsElsewhere(children string) bool { return strings.HasSuffix(children, andElsewhere) }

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
