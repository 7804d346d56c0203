package handler

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
)

// OwnerOption adjusts [EnqueueRequestForOwner].
type OwnerOption func(*owners)

// OnlyControllerOwner ignores all owners but the one marked as the controller.
func OnlyControllerOwner() OwnerOption {
	return func(o *owners) { o.onlyController = true }
}

// EnqueueRequestForOwner is [TypedEnqueueRequestForOwner] for any kind of object.
func EnqueueRequestForOwner(scheme *runtime.Scheme, mapper meta.RESTMapper, ownerType client.Object, opts ...OwnerOption) EventHandler {
	return TypedEnqueueRequestForOwner[client.Object](scheme, mapper, ownerType, opts...)
}

// TypedEnqueueRequestForOwner queues those owners of an event's object that have the
// group and kind of ownerType, in any version. An update queues former owners too.
// It panics if scheme doesn't know ownerType.
func TypedEnqueueRequestForOwner[object client.Object](scheme *runtime.Scheme, mapper meta.RESTMapper, ownerType client.Object, opts ...OwnerOption) TypedEventHandler[object, reconcile.Request] {
	kind, err := apiutil.GVKForObject(ownerType, scheme)
	if err != nil {
		panic(fmt.Errorf("EnqueueRequestForOwner can't tell the kind of owner %T: %w", ownerType, err))
	}
	o := &owners{kind: kind.GroupKind(), mapper: mapper}
	for _, opt := range opts {
		opt(o)
	}
	keysOf := func(ctx context.Context, obj object) []reconcile.Request { return o.of(ctx, obj) }
	return &mapped[object, reconcile.Request]{keysOf: keysOf, onlyMetadata: true}
}

// owners finds the owners of one kind.
type owners struct {
	kind           schema.GroupKind
	mapper         meta.RESTMapper
	onlyController bool
	mapping        atomic.Pointer[meta.RESTMapping] // nil until first needed
}

func (o *owners) of(ctx context.Context, obj client.Object) []reconcile.Request {
	if nilable.IsNil(obj) {
		return nil
	}
	var keys []reconcile.Request
	for _, ref := range obj.GetOwnerReferences() {
		if !o.matches(ref) {
			continue
		}
		namespaced, err := o.namespaced(ref)
		if err != nil {
			log.FromContext(ctx).Error(err, "Can't queue an owner without knowing whether its kind is namespaced",
				"ownerKind", o.kind.String(), "owner", ref.Name, "object", client.ObjectKeyFromObject(obj))
			continue
		}
		key := types.NamespacedName{Name: ref.Name}
		if namespaced {
			key.Namespace = obj.GetNamespace()
		}
		keys = append(keys, reconcile.Request{NamespacedName: key})
	}
	return keys
}

func (o *owners) matches(ref metav1.OwnerReference) bool {
	if o.onlyController && (ref.Controller == nil || !*ref.Controller) {
		return false
	}
	group, _, hasGroup := strings.Cut(ref.APIVersion, "/")
	if !hasGroup {
		group = ""
	}
	return ref.Kind == o.kind.Kind && group == o.kind.Group
}

// namespaced asks about the version in ref, which a mapper is likeliest to know,
// and then about any. The scope of a kind never changes.
func (o *owners) namespaced(ref metav1.OwnerReference) (bool, error) {
	mapping := o.mapping.Load()
	if mapping == nil {
		var err error
		version := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Version
		if mapping, err = o.mapper.RESTMapping(o.kind, version); err != nil {
			mapping, err = o.mapper.RESTMapping(o.kind)
		}
		if err != nil {
			return false, err
		}
		o.mapping.Store(mapping)
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}
