package controllerutil

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

// AlreadyOwnedError says that Object can't take a controller, because it has Owner.
type AlreadyOwnedError struct {
	Object metav1.Object
	Owner  metav1.OwnerReference
}

func (e *AlreadyOwnedError) Error() string {
	return fmt.Sprintf("Object %s is already owned by another %s controller %s", e.Object.GetNamespace()+"/"+e.Object.GetName(), e.Owner.Kind, e.Owner.Name)
}

// OwnerReferenceOption adjusts a reference before it is set.
type OwnerReferenceOption func(*metav1.OwnerReference)

// WithBlockOwnerDeletion says whether a foreground deletion of the owner waits for the object.
func WithBlockOwnerDeletion(blockOwnerDeletion bool) OwnerReferenceOption {
	return func(ref *metav1.OwnerReference) { ref.BlockOwnerDeletion = new(blockOwnerDeletion) }
}

// SetControllerReference makes owner the controller of controlled, in memory.
// Once stored, controlled is collected with its owner, and its changes reach a
// controller that Owns its kind. If it has another controller, the error is an
// [*AlreadyOwnedError].
func SetControllerReference(owner, controlled metav1.Object, scheme *runtime.Scheme, opts ...OwnerReferenceOption) error {
	ref, err := referenceTo(owner, scheme)
	if err != nil {
		return err
	}
	if err := checkScope(owner, controlled); err != nil {
		return err
	}
	if current := metav1.GetControllerOf(controlled); current != nil && !sameOwner(ref)(*current) {
		return &AlreadyOwnedError{Object: controlled, Owner: *current}
	}
	ref.Controller, ref.BlockOwnerDeletion = new(true), new(true)
	setReference(controlled, ref, opts)
	return nil
}

// SetOwnerReference makes owner one of object's owners, in memory, but not its
// controller. It replaces an earlier reference to the same owner.
func SetOwnerReference(owner, object metav1.Object, scheme *runtime.Scheme, opts ...OwnerReferenceOption) error {
	ref, err := referenceTo(owner, scheme)
	if err != nil {
		return err
	}
	if err := checkScope(owner, object); err != nil {
		return err
	}
	setReference(object, ref, opts)
	return nil
}

// RemoveOwnerReference takes object's reference to owner away, in memory. It is
// an error if there is none.
func RemoveOwnerReference(owner, object metav1.Object, scheme *runtime.Scheme) error {
	ref, err := referenceTo(owner, scheme)
	if err != nil {
		return err
	}
	refs := object.GetOwnerReferences()
	if !slices.ContainsFunc(refs, sameOwner(ref)) {
		return fmt.Errorf("%s does not have an owner reference for %s %s", nameOf(object), ref.Kind, ref.Name)
	}
	object.SetOwnerReferences(slices.DeleteFunc(slices.Clone(refs), sameOwner(ref)))
	return nil
}

// RemoveControllerReference is like [RemoveOwnerReference], but it is an error
// unless owner is object's controller.
func RemoveControllerReference(owner, object metav1.Object, scheme *runtime.Scheme) error {
	ref, err := referenceTo(owner, scheme)
	if err != nil {
		return err
	}
	if current := metav1.GetControllerOfNoCopy(object); current == nil || !sameOwner(ref)(*current) {
		return fmt.Errorf("%s %s is not the controller of %s", ref.Kind, ref.Name, nameOf(object))
	}
	return RemoveOwnerReference(owner, object, scheme)
}

// HasControllerReference reports whether object has a controller.
func HasControllerReference(object metav1.Object) bool {
	return metav1.GetControllerOfNoCopy(object) != nil
}

// HasOwnerReference reports whether one of ownerRefs has obj's group, kind and name.
func HasOwnerReference(ownerRefs []metav1.OwnerReference, obj client.Object, scheme *runtime.Scheme) (bool, error) {
	ref, err := referenceTo(obj, scheme)
	return err == nil && slices.ContainsFunc(ownerRefs, sameOwner(ref)), err
}

func referenceTo(owner metav1.Object, scheme *runtime.Scheme) (metav1.OwnerReference, error) {
	typed, ok := owner.(runtime.Object)
	if !ok {
		return metav1.OwnerReference{}, fmt.Errorf("the owner, a %T, has no kind: pass the whole object", owner)
	}
	gvk, err := apiutil.GVKForObject(typed, scheme)
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	return metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: owner.GetName(), UID: owner.GetUID()}, nil
}

// checkScope refuses the references that the garbage collector can't follow. Operators'
// tests compare these errors, and AlreadyOwnedError, word for word.
func checkScope(owner, object metav1.Object) error {
	ownerScope := "owner's namespace " + owner.GetNamespace()
	switch {
	case owner.GetNamespace() == "" || owner.GetNamespace() == object.GetNamespace():
		return nil
	case object.GetNamespace() == "":
		return fmt.Errorf("cluster-scoped resource must not have a namespace-scoped owner, %s", ownerScope)
	}
	return fmt.Errorf("cross-namespace owner references are disallowed, %s, obj's namespace %s", ownerScope, object.GetNamespace())
}

func setReference(object metav1.Object, ref metav1.OwnerReference, opts []OwnerReferenceOption) {
	for _, opt := range opts {
		opt(&ref)
	}
	refs := slices.Clone(object.GetOwnerReferences())
	if i := slices.IndexFunc(refs, sameOwner(ref)); i >= 0 {
		refs[i] = ref
	} else {
		refs = append(refs, ref)
	}
	object.SetOwnerReferences(refs)
}

// sameOwner matches references to ref's object at any API version, and with any
// UID, so that an owner that was created again takes over.
func sameOwner(ref metav1.OwnerReference) func(metav1.OwnerReference) bool {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	return func(other metav1.OwnerReference) bool {
		return other.Name == ref.Name && schema.FromAPIVersionAndKind(other.APIVersion, other.Kind).GroupKind() == kind
	}
}

func nameOf(object metav1.Object) string {
	if object.GetNamespace() == "" {
		return object.GetName()
	}
	return object.GetNamespace() + "/" + object.GetName()
}
