package client

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DryRunAll has the server check a write, admission included, and store nothing.
var DryRunAll = dryRunAll{}

type dryRunAll struct{}

func (dryRunAll) ApplyToCreate(o *CreateOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToUpdate(o *UpdateOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToPatch(o *PatchOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToApply(o *ApplyOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToDelete(o *DeleteOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToSubResourceCreate(o *SubResourceCreateOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToSubResourceUpdate(o *SubResourceUpdateOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToSubResourcePatch(o *SubResourcePatchOptions) { o.DryRun = everyStage() }

func (dryRunAll) ApplyToSubResourceApply(o *SubResourceApplyOptions) { o.DryRun = everyStage() }

func everyStage() []string { return []string{metav1.DryRunAll} }

// ForceOwnership lets an apply take fields from their present owners, where it
// would otherwise fail with a conflict. Controllers usually want it.
var ForceOwnership = forceOwnership{}

type forceOwnership struct{}

func (forceOwnership) ApplyToPatch(o *PatchOptions) { o.Force = new(true) }

func (forceOwnership) ApplyToApply(o *ApplyOptions) { o.Force = new(true) }

func (forceOwnership) ApplyToSubResourcePatch(o *SubResourcePatchOptions) { o.Force = new(true) }

func (forceOwnership) ApplyToSubResourceApply(o *SubResourceApplyOptions) { o.Force = new(true) }

// FieldOwner is the manager that the server records for the fields that a write sets.
type FieldOwner string

// ApplyToCreate implements [CreateOption].
func (f FieldOwner) ApplyToCreate(o *CreateOptions) { o.FieldManager = string(f) }

// ApplyToUpdate implements [UpdateOption].
func (f FieldOwner) ApplyToUpdate(o *UpdateOptions) { o.FieldManager = string(f) }

// ApplyToPatch implements [PatchOption].
func (f FieldOwner) ApplyToPatch(o *PatchOptions) { o.FieldManager = string(f) }

// ApplyToApply implements [ApplyOption].
func (f FieldOwner) ApplyToApply(o *ApplyOptions) { o.FieldManager = string(f) }

// ApplyToSubResourceCreate implements [SubResourceCreateOption].
func (f FieldOwner) ApplyToSubResourceCreate(o *SubResourceCreateOptions) { o.FieldManager = string(f) }

// ApplyToSubResourceUpdate implements [SubResourceUpdateOption].
func (f FieldOwner) ApplyToSubResourceUpdate(o *SubResourceUpdateOptions) { o.FieldManager = string(f) }

// ApplyToSubResourcePatch implements [SubResourcePatchOption].
func (f FieldOwner) ApplyToSubResourcePatch(o *SubResourcePatchOptions) { o.FieldManager = string(f) }

// ApplyToSubResourceApply implements [SubResourceApplyOption].
func (f FieldOwner) ApplyToSubResourceApply(o *SubResourceApplyOptions) { o.FieldManager = string(f) }

// FieldValidation says what the server does about unknown and repeated fields:
// metav1.FieldValidationIgnore, FieldValidationWarn or FieldValidationStrict.
type FieldValidation string

// ApplyToCreate implements [CreateOption].
func (f FieldValidation) ApplyToCreate(o *CreateOptions) { o.FieldValidation = string(f) }

// ApplyToUpdate implements [UpdateOption].
func (f FieldValidation) ApplyToUpdate(o *UpdateOptions) { o.FieldValidation = string(f) }

// ApplyToPatch implements [PatchOption].
func (f FieldValidation) ApplyToPatch(o *PatchOptions) { o.FieldValidation = string(f) }

// ApplyToSubResourceCreate implements [SubResourceCreateOption].
func (f FieldValidation) ApplyToSubResourceCreate(o *SubResourceCreateOptions) {
	o.FieldValidation = string(f)
}

// ApplyToSubResourceUpdate implements [SubResourceUpdateOption].
func (f FieldValidation) ApplyToSubResourceUpdate(o *SubResourceUpdateOptions) {
	o.FieldValidation = string(f)
}

// ApplyToSubResourcePatch implements [SubResourcePatchOption].
func (f FieldValidation) ApplyToSubResourcePatch(o *SubResourcePatchOptions) {
	o.FieldValidation = string(f)
}

// GracePeriodSeconds is the time that a deleted object has to shut down.
type GracePeriodSeconds int64

// ApplyToDelete implements [DeleteOption].
func (s GracePeriodSeconds) ApplyToDelete(o *DeleteOptions) { o.GracePeriodSeconds = new(int64(s)) }

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (s GracePeriodSeconds) ApplyToDeleteAllOf(o *DeleteAllOfOptions) {
	s.ApplyToDelete(&o.DeleteOptions)
}

// Preconditions restrict a delete to one UID or resource version. If there are several, all must hold.
type Preconditions metav1.Preconditions

// ApplyToDelete implements [DeleteOption].
func (p Preconditions) ApplyToDelete(o *DeleteOptions) {
	o.require(new(metav1.Preconditions(p)))
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (p Preconditions) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { p.ApplyToDelete(&o.DeleteOptions) }

// PropagationPolicy says whether the dependents of a deleted object are deleted
// before it, after it, or not at all.
type PropagationPolicy metav1.DeletionPropagation

// ApplyToDelete implements [DeleteOption].
func (p PropagationPolicy) ApplyToDelete(o *DeleteOptions) {
	o.PropagationPolicy = new(metav1.DeletionPropagation(p))
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (p PropagationPolicy) ApplyToDeleteAllOf(o *DeleteAllOfOptions) {
	p.ApplyToDelete(&o.DeleteOptions)
}

// UnsafeDisableDeepCopy promises that the caller won't change the result of a read.
const UnsafeDisableDeepCopy = UnsafeDisableDeepCopyOption(true)

// UnsafeDisableDeepCopyOption, if true, permits a cache to return memory that it
// shares with other readers.
type UnsafeDisableDeepCopyOption bool

// ApplyToGet implements [GetOption].
func (d UnsafeDisableDeepCopyOption) ApplyToGet(o *GetOptions) {
	o.UnsafeDisableDeepCopy = new(bool(d))
}

// ApplyToList implements [ListOption].
func (d UnsafeDisableDeepCopyOption) ApplyToList(o *ListOptions) {
	o.UnsafeDisableDeepCopy = new(bool(d))
}

// DisableReadYourWritesConsistency exempts one call from
// [CacheOptions.EnableReadYourWritesConsistency]. Such a read need not show the
// client's earlier writes, and later reads need not show such a write.
const DisableReadYourWritesConsistency = skipOwnWrites(true)

type skipOwnWrites bool

func (s skipOwnWrites) ApplyToGet(o *GetOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToList(o *ListOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToCreate(o *CreateOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToUpdate(o *UpdateOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToPatch(o *PatchOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToApply(o *ApplyOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToDelete(o *DeleteOptions) { o.DisableReadYourWritesConsistency = bool(s) }

func (s skipOwnWrites) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { s.ApplyToDelete(&o.DeleteOptions) }

func (s skipOwnWrites) ApplyToSubResourceCreate(o *SubResourceCreateOptions) {
	o.DisableReadYourWritesConsistency = bool(s)
}

func (s skipOwnWrites) ApplyToSubResourceUpdate(o *SubResourceUpdateOptions) {
	o.DisableReadYourWritesConsistency = bool(s)
}

func (s skipOwnWrites) ApplyToSubResourcePatch(o *SubResourcePatchOptions) {
	o.DisableReadYourWritesConsistency = bool(s)
}

func (s skipOwnWrites) ApplyToSubResourceApply(o *SubResourceApplyOptions) {
	o.DisableReadYourWritesConsistency = bool(s)
}
