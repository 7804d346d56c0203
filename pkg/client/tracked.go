package client

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/hooks"
)

// tracksItself reports whether a read into obj goes to a cache of Vane's, which tells
// the reconcile's tracker of it.
func (c *client) tracksItself(obj runtime.Object) bool { return c.cacheTracks && c.isCached(obj) }

// untrackable tells a reconcile's tracker of a read into obj that no watch follows, and
// then makes it. A read whose kind can't be told is left to fail by itself.
func (c *client) untrackable(tracker hooks.Tracker, key ObjectKey, obj runtime.Object, read func() error) error {
	kind, err := c.itemKind(obj)
	if err != nil {
		return read()
	}
	return tracker.Track(hooks.Read{Server: c.config.Host, Kind: kind, Key: key}, read)
}
