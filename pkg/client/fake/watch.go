package fake

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/pkg/client"
)

// Watch reports the changes from now on, until it is stopped or ctx ends.
func (c *fakeClient) Watch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	if ctx == nil { // as every other call allows
		ctx = context.Background()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	gvk, err := c.itemKind(list)
	if err != nil {
		return nil, err
	}
	o := new(client.ListOptions).ApplyOptions(opts)
	if err := selectors.CheckText(o.LabelSelector, o.FieldSelector); err != nil {
		return nil, err
	}
	sel, err := c.newSelection(gvk, o)
	if err != nil {
		return nil, err
	}
	docs, err := c.selected(sel)
	if err != nil {
		return nil, err
	}
	source, err := c.store.tracker.Watch(resourceOf(gvk), sel.namespace)
	if err != nil {
		return nil, err
	}
	if isTyped(list) && sel.labels.Empty() && !selectors.IsCustom(sel.labels) && len(sel.fields) == 0 {
		// The tracker's events are right as they are, and need no goroutine.
		context.AfterFunc(ctx, source.Stop)
		return source, nil
	}

	f := &filter{sel: sel, blank: &document{}, inside: sets.New[client.ObjectKey]()}
	if _, partial := list.(*metav1.PartialObjectMetadataList); partial {
		f.blank = &metav1.PartialObjectMetadata{}
	} else if isTyped(list) {
		f.blank = newObject(c.scheme, gvk)
	}
	for _, doc := range docs {
		f.inside.Insert(client.ObjectKeyFromObject(doc))
	}
	return f.relay(ctx, source), nil
}

// filter turns the tracker's events into those of one watcher, for whom an
// object appears and disappears as it enters and leaves the selection.
type filter struct {
	sel    *selection
	blank  runtime.Object // an empty object of the watcher's type
	inside sets.Set[client.ObjectKey]
}

func (f *filter) relay(ctx context.Context, source watch.Interface) watch.Interface {
	events := make(chan watch.Event, watch.DefaultChanSize)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		var pending []watch.Event
		for {
			var out chan<- watch.Event
			var head watch.Event
			if len(pending) > 0 {
				out, head = events, pending[0]
			}
			select {
			case out <- head:
				pending = pending[1:]
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				pending = append(pending, f.translate(event)...)
			case <-proxy.StopChan():
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return proxy
}

// translate returns what the watcher sees of event: one event, or none.
func (f *filter) translate(event watch.Event) []watch.Event {
	doc, err := documentOf(event.Object, f.sel.gvk)
	if err != nil {
		return failure(err)
	}
	matches, err := f.sel.matches(doc)
	if err != nil {
		return failure(err)
	}
	key := client.ObjectKeyFromObject(doc)
	was, is := f.inside.Has(key), matches && event.Type != watch.Deleted
	switch {
	case was && is:
		event.Type = watch.Modified
	case is:
		event.Type = watch.Added
		f.inside.Insert(key)
	case was:
		event.Type = watch.Deleted
		f.inside.Delete(key)
	default:
		return nil
	}
	event.Object = f.blank.DeepCopyObject()
	if err := fill(event.Object, doc); err != nil {
		return failure(err)
	}
	return []watch.Event{event}
}

func failure(err error) []watch.Event {
	return []watch.Event{{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}}
}
