package handler

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
)

// OwnerOption adjusts [EnqueueRequestForOwner].
type OwnerOption func(*owners)

// OnlyControllerOwner ignores all owners but the first that is marked as the controller.
func OnlyControllerOwner() OwnerOption {
	return func(o *owners) { o.onlyController = true }
}

// EnqueueRequestForOwner is [TypedEnqueueRequestForOwner] for any kind of object.
func EnqueueRequestForOwner(scheme *runtime.Scheme, mapper meta.RESTMapper, ownerType client.Object, opts ...OwnerOption) EventHandler {
	return TypedEnqueueRequestForOwner[client.Object](scheme, mapper, ownerType, opts...)
}

// TypedEnqueueRequestForOwner queues those owners of an event's object that have the
// group and kind of ownerType, in any version. An update queues former owners too.
// A reference with a malformed apiVersion is logged and passed over. It panics if scheme
// doesn't know ownerType. In a fleet it asks the mapper of the event's cluster instead.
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
	return &mapped[object, reconcile.Request]{keysOf: keysOf, onlyMetadata: true, alwaysWithOpts: true}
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
	refs := obj.GetOwnerReferences()
	if o.onlyController {
		first := slices.IndexFunc(refs, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) })
		if first < 0 {
			return nil
		}
		refs = refs[first : first+1]
	}
	var keys []reconcile.Request
	for _, ref := range refs {
		if ref.Kind != o.kind.Kind {
			continue
		}
		version, err := schema.ParseGroupVersion(ref.APIVersion)
		if err != nil {
			log.FromContext(ctx).Error(err, "Can't queue an owner whose apiVersion is malformed",
				"ownerKind", ref.Kind, "owner", ref.Name, "object", client.ObjectKeyFromObject(obj))
			continue
		}
		if version.Group != o.kind.Group {
			continue
		}
		namespaced, err := o.namespaced(ctx, version.Version)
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

// namespaced asks about a reference's version, which a mapper is likeliest to know,
// and then about any. The scope of a kind never changes.
func (o *owners) namespaced(ctx context.Context, version string) (bool, error) {
	mapping := o.mapping.Load()
	if mapping == nil {
		mapper := o.mapper
		if _, member := hooks.MemberFrom(ctx); member != nil {
			mapper = member.GetRESTMapper() // The manager's cluster may well lack the kind.
		}
		var err error
		if mapping, err = mapper.RESTMapping(o.kind, version); err != nil {
			mapping, err = mapper.RESTMapping(o.kind)
		}
		if err != nil {
			return false, err
		}
		o.mapping.Store(mapping)
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}
