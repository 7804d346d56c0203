package controllerutil

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/encoding/compare"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
)

// MutateFn changes an object, which it has captured, into its desired state. It
// must leave the name and namespace alone, and may be called twice. A field that it
// clears and that the server then defaults costs a write on every call.
type MutateFn func() error

// OperationResult says what [CreateOrUpdate] or [CreateOrPatch] changed.
type OperationResult string

const (
	// OperationResultNone says that nothing was written, or that the write changed nothing.
	OperationResultNone OperationResult = "unchanged"
	// OperationResultCreated says that the object is new.
	OperationResultCreated OperationResult = "created"
	// OperationResultUpdated says that the object changed. From CreateOrPatch, it also
	// says that the status didn't.
	OperationResultUpdated OperationResult = "updated"
	// OperationResultUpdatedStatus says that both the object and its status changed.
	OperationResultUpdatedStatus OperationResult = "updatedStatus"
	// OperationResultUpdatedStatusOnly says that only the status changed.
	OperationResultUpdatedStatusOnly OperationResult = "updatedStatusOnly"
)

// CreateOrUpdate reads obj by its key and calls f. It then creates obj if it
// didn't exist, or updates it if f changed it. The read replaces obj, so set all
// but the key inside f.
//
// A status subresource is written only for an object that is new or has no status yet,
// and only if the account may. If that fails, the result still tells of the first write.
// A status that obj has only as a copy of another object is left out.
//
// An object that a selector keeps out of the cache is updated too, and gets that selector's
// labels back, if it has an owner that f gives it and no other controller. For any other,
// the error is an AlreadyExists that names the selector.
func CreateOrUpdate(ctx context.Context, c client.Client, obj client.Object, f MutateFn) (OperationResult, error) {
	before, result, err := createOrMutate(ctx, c, obj, f, updateStatus, patchStatus)
	if before == nil || compare.Semantically(before, obj) {
		return result, err
	}
	sent, sentVersion, keptStatus := recordEdit(before, obj), obj.GetResourceVersion(), sameStatus(before, obj)
	if err := c.Update(ctx, obj); err != nil {
		return result, err
	}
	if updateTookEffect(before, sentVersion, sent, obj) {
		result = OperationResultUpdated
	}
	if keptStatus || !hasNoStatus(obj) {
		return result, nil
	}
	e, err := sent()
	if err != nil {
		return result, err
	}
	stored, err := storeFirstStatus(ctx, c, obj, e.status().after, updateStatus, patchStatus)
	if stored {
		result = OperationResultUpdated
	}
	if apierrors.IsForbidden(err) {
		return result, nil // It was logged when the object was created.
	}
	return result, err
}

// CreateOrPatch is like [CreateOrUpdate], but sends merge patches: one if f
// changed the object, and another for what it changed in the status, also of an
// object that has one. If the second fails, the result still tells of the first.
// It tells whether a patch changed anything by the fields that f changed, and so misses what only a
// webhook adds.
func CreateOrPatch(ctx context.Context, c client.Client, obj client.Object, f MutateFn) (OperationResult, error) {
	before, result, err := createOrMutate(ctx, c, obj, f, patchStatus, updateStatus)
	if before == nil || compare.Identical(before, obj) {
		return result, err
	}
	e, err := newEdit(before, obj)
	if err != nil {
		return result, err
	}
	main, status := e.main(), e.status()
	var mainChanged, statusChanged bool
	switch {
	case !main.isEmpty():
		// It carries the status too, for kinds that don't keep that apart.
		if err := c.Patch(ctx, obj, client.MergeFrom(before)); err != nil {
			return result, err
		}
		mainChanged = main.tookEffect(obj)
		if before, err = status.replayOn(obj); before != nil {
			statusChanged, err = writeStatus(ctx, c, before, obj, patchStatus)
		} else if err == nil {
			statusChanged = status.tookEffect(obj)
		}
	case !status.isEmpty():
		statusChanged, err = patchOnlyStatus(ctx, c, status, obj)
	}
	switch {
	case mainChanged && statusChanged:
		result = OperationResultUpdatedStatus
	case mainChanged:
		result = OperationResultUpdated
	case statusChanged:
		result = OperationResultUpdatedStatusOnly
	}
	return result, err
}

// createOrMutate returns obj as it was before f. That is nil if no work is left,
// because obj was created or a step failed.
func createOrMutate(ctx context.Context, c client.Client, obj client.Object, f MutateFn, usual, other statusVerb) (before client.Object, _ OperationResult, _ error) {
	missing := c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	switch {
	case missing == nil:
		return mutateStored(obj, f)
	case !apierrors.IsNotFound(missing):
		return nil, OperationResultNone, missing
	}
	wanted, err := mutateNew(obj, f)
	if err != nil {
		return nil, OperationResultNone, err
	}
	if err := c.Create(ctx, obj); err != nil {
		relabel, err := loadHiddenChild(ctx, c, obj, missing, err)
		if err != nil {
			return nil, OperationResultNone, err
		}
		return mutateStored(obj, func() error { relabel(); return mutate(obj, f) })
	}
	_, err = storeFirstStatus(ctx, c, obj, wanted, usual, other)
	if apierrors.IsForbidden(err) {
		log.FromContext(ctx).Info("Warning: the status of a new object was not stored", "object", nameOf(obj), "cause", err.Error())
		err = nil
	}
	return nil, OperationResultCreated, err
}

// mutateNew returns the status that obj is to start with. A copy of a stored object has that object's,
// which counts only if f changes it: the copy of a finished Job has yet to run.
func mutateNew(obj client.Object, f MutateFn) (status content, err error) {
	var copied content
	if !obj.GetCreationTimestamp().Time.IsZero() {
		if copied, err = contentOf(obj); err != nil {
			return nil, err
		}
	}
	if err := mutate(obj, f); err != nil || sameStatus(obj, blank(obj)) {
		return nil, err
	}
	wanted, err := contentOf(obj)
	if err != nil || reflect.DeepEqual(wanted.status(), copied.status()) {
		return nil, err
	}
	return wanted.status(), nil
}

func mutateStored(obj client.Object, f MutateFn) (before client.Object, _ OperationResult, _ error) {
	before = obj.DeepCopyObject().(client.Object)
	if err := mutate(obj, f); err != nil {
		return nil, OperationResultNone, err
	}
	return before, OperationResultNone, nil
}

func mutate(obj client.Object, f MutateFn) error {
	if f == nil {
		return nil
	}
	key := client.ObjectKeyFromObject(obj)
	if err := f(); err != nil {
		return err
	}
	if changed := client.ObjectKeyFromObject(obj); changed != key {
		return fmt.Errorf("MutateFn cannot mutate object name and/or object namespace: it changed %s to %s", key, changed)
	}
	return nil
}
