package client

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CreateOption adjusts a Create.
type CreateOption interface {
	ApplyToCreate(*CreateOptions)
}

// CreateOptions are the settings of a Create.
type CreateOptions struct {
	// DryRun, as {"All"}, has the server check the request and store nothing.
	DryRun []string
	// FieldManager is recorded as the owner of the fields that the request sets.
	FieldManager string
	// FieldValidation is Ignore, Warn or Strict: see [FieldValidation].
	FieldValidation string
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
	// Raw is sent to the server, under the other fields that are set.
	Raw *metav1.CreateOptions
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *CreateOptions) ApplyOptions(opts []CreateOption) *CreateOptions {
	return applyAll(o, opts, CreateOption.ApplyToCreate)
}

// ApplyToCreate copies the fields that are set in o.
func (o *CreateOptions) ApplyToCreate(to *CreateOptions) {
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.FieldManager, o.FieldManager)
	override(&to.FieldValidation, o.FieldValidation)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
	override(&to.Raw, o.Raw)
}

// AsCreateOptions returns what is sent to the server.
func (o *CreateOptions) AsCreateOptions() *metav1.CreateOptions {
	if o == nil {
		return &metav1.CreateOptions{}
	}
	to := copyOf(o.Raw)
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.FieldManager, o.FieldManager)
	override(&to.FieldValidation, o.FieldValidation)
	return to
}

// UpdateOption adjusts an Update.
type UpdateOption interface {
	ApplyToUpdate(*UpdateOptions)
}

// UpdateOptions are the settings of an Update.
type UpdateOptions struct {
	// DryRun, as {"All"}, has the server check the request and store nothing.
	DryRun []string
	// FieldManager is recorded as the owner of the fields that the request sets.
	FieldManager string
	// FieldValidation is Ignore, Warn or Strict: see [FieldValidation].
	FieldValidation string
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
	// Raw is sent to the server, under the other fields that are set.
	Raw *metav1.UpdateOptions
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *UpdateOptions) ApplyOptions(opts []UpdateOption) *UpdateOptions {
	return applyAll(o, opts, UpdateOption.ApplyToUpdate)
}

// ApplyToUpdate copies the fields that are set in o.
func (o *UpdateOptions) ApplyToUpdate(to *UpdateOptions) {
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.FieldManager, o.FieldManager)
	override(&to.FieldValidation, o.FieldValidation)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
	override(&to.Raw, o.Raw)
}

// AsUpdateOptions returns what is sent to the server.
func (o *UpdateOptions) AsUpdateOptions() *metav1.UpdateOptions {
	if o == nil {
		return &metav1.UpdateOptions{}
	}
	to := copyOf(o.Raw)
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.FieldManager, o.FieldManager)
	override(&to.FieldValidation, o.FieldValidation)
	return to
}

// PatchOption adjusts a Patch.
type PatchOption interface {
	ApplyToPatch(*PatchOptions)
}

// PatchOptions are the settings of a Patch.
type PatchOptions struct {
	// DryRun, as {"All"}, has the server check the request and store nothing.
	DryRun []string
	// Force lets an apply take fields from their present owners.
	Force *bool
	// FieldManager is recorded as the owner of the fields that the request sets.
	FieldManager string
	// FieldValidation is Ignore, Warn or Strict: see [FieldValidation].
	FieldValidation string
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
	// Raw is sent to the server, under the other fields that are set.
	Raw *metav1.PatchOptions
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *PatchOptions) ApplyOptions(opts []PatchOption) *PatchOptions {
	return applyAll(o, opts, PatchOption.ApplyToPatch)
}

// ApplyToPatch copies the fields that are set in o.
func (o *PatchOptions) ApplyToPatch(to *PatchOptions) {
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.Force, o.Force)
	override(&to.FieldManager, o.FieldManager)
	override(&to.FieldValidation, o.FieldValidation)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
	override(&to.Raw, o.Raw)
}

// AsPatchOptions returns what is sent to the server.
func (o *PatchOptions) AsPatchOptions() *metav1.PatchOptions {
	if o == nil {
		return &metav1.PatchOptions{}
	}
	to := copyOf(o.Raw)
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.Force, o.Force)
	override(&to.FieldManager, o.FieldManager)
	override(&to.FieldValidation, o.FieldValidation)
	return to
}

// ApplyOption adjusts an Apply.
type ApplyOption interface {
	ApplyToApply(*ApplyOptions)
}

// ApplyOptions are the settings of an Apply, which requires a FieldManager.
type ApplyOptions struct {
	// DryRun, as {"All"}, has the server check the request and store nothing.
	DryRun []string
	// Force lets an apply take fields from their present owners.
	Force *bool
	// FieldManager is recorded as the owner of the fields that the request sets.
	FieldManager string
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *ApplyOptions) ApplyOptions(opts []ApplyOption) *ApplyOptions {
	return applyAll(o, opts, ApplyOption.ApplyToApply)
}

// ApplyToApply copies the fields that are set in o.
func (o *ApplyOptions) ApplyToApply(to *ApplyOptions) {
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.Force, o.Force)
	override(&to.FieldManager, o.FieldManager)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
}

// AsPatchOptions returns what is sent to the server.
func (o *ApplyOptions) AsPatchOptions() *metav1.PatchOptions {
	return &metav1.PatchOptions{DryRun: o.DryRun, Force: o.Force, FieldManager: o.FieldManager}
}

// applyAll applies opts to o in order, by the method that they have for it, and returns o.
func applyAll[Option, Options any](o *Options, opts []Option, method func(Option, *Options)) *Options {
	for _, opt := range opts {
		method(opt, o)
	}
	return o
}

// override sets *to unless value is zero.
func override[T comparable](to *T, value T) {
	var zero T
	if value != zero {
		*to = value
	}
}

func overrideDryRun(to *[]string, value []string) {
	if value != nil {
		*to = value
	}
}

// copyOf returns a shallow copy of *raw, or a new zero value. Callers may share
// one Raw between goroutines, so it is never written to.
func copyOf[T any](raw *T) *T {
	out := new(T)
	if raw != nil {
		*out = *raw
	}
	return out
}
