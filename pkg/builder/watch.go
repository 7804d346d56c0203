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

// sources returns the kind given to For, if any, and a source for each watch.
func (b *TypedBuilder[request]) sources() (primary schema.GroupVersionKind, sources []source.TypedSource[request], err error) {
	type requestHandler = handler.TypedEventHandler[client.Object, request]
	var mistakes []error
	add := func(method string, w watch, h requestHandler) {
		src, err := b.source(method, w, h)
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s(%T): %w", method, w.object, err))
		}
		sources = append(sources, src)
	}

	// check has made sure that request is reconcile.Request where For and Owns are used.
	for _, in := range b.primary {
		if primary, err = b.kindOf(in.object); err != nil {
			return primary, nil, fmt.Errorf("For(%T): %w", in.object, err)
		}
		add("For", in.watch, any(&handler.EnqueueRequestForObject{}).(requestHandler))
	}
	for _, in := range b.owned {
		var opts []handler.OwnerOption
		if !in.everyOwner {
			opts = append(opts, handler.OnlyControllerOwner())
		}
		h := handler.EnqueueRequestForOwner(b.mgr.GetScheme(), b.mgr.GetRESTMapper(), b.primary[0].object, opts...)
		add("Owns", in.watch, any(h).(requestHandler))
	}
	for _, in := range b.watched {
		add("Watches", in.watch, in.handler)
	}
	return primary, append(sources, b.raw...), errors.Join(mistakes...)
}

func (b *TypedBuilder[request]) source(method string, w watch, h handler.TypedEventHandler[client.Object, request]) (source.TypedSource[request], error) {
	if h == nil {
		return nil, errors.New("the handler is nil")
	}
	if nilable.IsNil(w.object) {
		return nil, errNilObject
	}
	predicates := slices.Concat(b.filters, w.predicates)
	if slices.ContainsFunc(predicates, func(p predicate.Predicate) bool { return p == nil }) {
		return nil, errors.New("a predicate is nil")
	}
	object, err := b.watchedForm(w)
	if err != nil {
		return nil, err
	}
	src := source.TypedKind(b.mgr.GetCache(), object, h, predicates...)
	kind, _ := b.kindOf(object) // the scheme may still grow before the start
	own := src.(kindSource)
	own.Claim()
	own.SetRole(method, kind)
	if w.optional {
		own.AllowAbsence()
	}
	return src, nil
}

// watchedForm returns an object of the Go type in which w's kind is cached.
func (b *TypedBuilder[request]) watchedForm(w watch) (client.Object, error) {
	// The kind is looked up only if needed, since the scheme may still grow before the start.
	if !w.onlyMetadata {
		return w.object, nil
	}
	kind, err := b.kindOf(w.object)
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object, err
}

var errNilObject = errors.New("the object is nil; pass one such as &corev1.Pod{}")

func (b *TypedBuilder[request]) kindOf(object client.Object) (schema.GroupVersionKind, error) {
	if nilable.IsNil(object) {
		return schema.GroupVersionKind{}, errNilObject
	}
	return apiutil.GVKForObject(object, b.mgr.GetScheme())
}
