package builder

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/source"
)

// watch is what For, Owns and Watches have in common.
type watch struct {
	object       client.Object
	predicates   []predicate.Predicate
	onlyMetadata bool
	optional     bool
}

// kindSource is what source.TypedKind returns.
type kindSource interface {
	replica.Source
	SetRole(role string, kind schema.GroupVersionKind)
	AllowAbsence()
}

// eachWatch calls visit for each For, Owns and Watches, in that order.
func (b *TypedBuilder[request]) eachWatch(c cluster.Cluster, visit func(method string, w watch, h handler.TypedEventHandler[client.Object, request])) {
	type requestHandler = handler.TypedEventHandler[client.Object, request]
	// check has made sure that request is reconcile.Request where For and Owns are used.
	for _, in := range b.primary {
		visit("For", in.watch, any(&handler.EnqueueRequestForObject{}).(requestHandler))
	}
	for _, in := range b.owned {
		var opts []handler.OwnerOption
		if !in.everyOwner {
			opts = append(opts, handler.OnlyControllerOwner())
		}
		h := handler.EnqueueRequestForOwner(c.GetScheme(), c.GetRESTMapper(), b.primary[0].object, opts...)
		visit("Owns", in.watch, any(h).(requestHandler))
	}
	for _, in := range b.watched {
		visit("Watches", in.watch, in.handler)
	}
}

// checkWatches returns the kind given to For, if any, and the mistakes in all watches.
func (b *TypedBuilder[request]) checkWatches() (primary schema.GroupVersionKind, err error) {
	for _, in := range b.primary {
		if primary, err = b.kindOf(in.object); err != nil {
			return primary, fmt.Errorf("For(%T): %w", in.object, err)
		}
	}
	var mistakes []error
	b.eachWatch(b.mgr, func(method string, w watch, h handler.TypedEventHandler[client.Object, request]) {
		if err := b.checkWatch(w, h); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s(%T): %w", method, w.object, err))
		}
	})
	return primary, errors.Join(mistakes...)
}

func (b *TypedBuilder[request]) checkWatch(w watch, h handler.TypedEventHandler[client.Object, request]) (err error) {
	switch {
	case h == nil:
		err = errors.New("the handler is nil")
	case nilable.IsNil(w.object):
		err = errNilObject
	case slices.Contains(slices.Concat(b.filters, w.predicates), nil):
		err = errors.New("a predicate is nil")
	case w.onlyMetadata: // Any other kind is not needed yet, and the scheme may still grow before the start.
		_, err = b.kindOf(w.object)
	}
	return err
}

// sources returns one in c for each watch, which checkWatches has passed, and the raw ones.
func (b *TypedBuilder[request]) sources(c cluster.Cluster) (sources []source.TypedSource[request]) {
	b.eachWatch(c, func(method string, w watch, h handler.TypedEventHandler[client.Object, request]) {
		kind, _ := b.kindOf(w.object)
		src := source.TypedKind(c.GetCache(), b.watchedForm(w), h, slices.Concat(b.filters, w.predicates)...)
		own := src.(kindSource)
		own.Claim()
		own.SetRole(method, kind)
		if w.optional {
			own.AllowAbsence()
		}
		sources = append(sources, src)
	})
	return append(sources, b.raw...)
}

// watchedForm returns an object of the Go type in which w's kind is cached.
func (b *TypedBuilder[request]) watchedForm(w watch) client.Object {
	if !w.onlyMetadata {
		return w.object
	}
	kind, _ := b.kindOf(w.object) // checkWatch has had its error
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

var errNilObject = errors.New("the object is nil; pass one such as &corev1.Pod{}")

func (b *TypedBuilder[request]) kindOf(object client.Object) (schema.GroupVersionKind, error) {
	if nilable.IsNil(object) {
		return schema.GroupVersionKind{}, errNilObject
	}
	return apiutil.GVKForObject(object, b.mgr.GetScheme())
}
