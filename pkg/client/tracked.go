package client

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/run"
)

// track tells a reconcile's tracker of a read into obj, and then makes it. A read
// whose kind can't be told is left to fail by itself.
func (c *client) track(tracker run.Tracker, r run.Read, obj runtime.Object, cached bool, read func() error) (err error) {
	if cached && c.topics != nil {
		if r.Topic, err = c.topics.TopicOf(obj); err != nil {
			return read()
		}
		r.Server, r.Kind = c.topics.Server(), r.Topic.Kind()
	} else {
		if r.Kind, err = c.itemKind(obj); err != nil {
			return read()
		}
		r.Server = c.config.Host
	}
	return tracker.Track(r, read)
}
