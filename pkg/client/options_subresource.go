package client

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// SubResourceGetOption adjusts the Get of a subresource.
type SubResourceGetOption interface {
	ApplyToSubResourceGet(*SubResourceGetOptions)
}

// SubResourceGetOptions are the settings of the Get of a subresource.
type SubResourceGetOptions struct {
	// Raw is sent to the server.
	Raw *metav1.GetOptions
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *SubResourceGetOptions) ApplyOptions(opts []SubResourceGetOption) *SubResourceGetOptions {
	return applyAll(o, opts, SubResourceGetOption.ApplyToSubResourceGet)
}

// ApplyToSubResourceGet copies the fields that are set in o.
func (o *SubResourceGetOptions) ApplyToSubResourceGet(to *SubResourceGetOptions) {
	override(&to.Raw, o.Raw)
}

// AsGetOptions returns what is sent to the server.
func (o *SubResourceGetOptions) AsGetOptions() *metav1.GetOptions {
	if o == nil {
		return &metav1.GetOptions{}
	}
	return copyOf(o.Raw)
}

// SubResourceCreateOption adjusts the Create of a subresource.
type SubResourceCreateOption interface {
	ApplyToSubResourceCreate(*SubResourceCreateOptions)
}

// SubResourceCreateOptions are the settings of the Create of a subresource.
type SubResourceCreateOptions struct {
	CreateOptions
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *SubResourceCreateOptions) ApplyOptions(opts []SubResourceCreateOption) *SubResourceCreateOptions {
	return applyAll(o, opts, SubResourceCreateOption.ApplyToSubResourceCreate)
}

// ApplyToSubResourceCreate copies the fields that are set in o.
func (o *SubResourceCreateOptions) ApplyToSubResourceCreate(to *SubResourceCreateOptions) {
	o.ApplyToCreate(&to.CreateOptions)
}

// SubResourceUpdateOption adjusts the Update of a subresource.
type SubResourceUpdateOption interface {
	ApplyToSubResourceUpdate(*SubResourceUpdateOptions)
}

// SubResourceUpdateOptions are the settings of the Update of a subresource.
type SubResourceUpdateOptions struct {
	UpdateOptions
	// SubResourceBody, if set, is sent in place of the object, and takes the response.
	SubResourceBody Object
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *SubResourceUpdateOptions) ApplyOptions(opts []SubResourceUpdateOption) *SubResourceUpdateOptions {
	return applyAll(o, opts, SubResourceUpdateOption.ApplyToSubResourceUpdate)
}

// ApplyToSubResourceUpdate copies the fields that are set in o.
func (o *SubResourceUpdateOptions) ApplyToSubResourceUpdate(to *SubResourceUpdateOptions) {
	o.ApplyToUpdate(&to.UpdateOptions)
	override(&to.SubResourceBody, o.SubResourceBody)
}

// SubResourcePatchOption adjusts the Patch of a subresource.
type SubResourcePatchOption interface {
	ApplyToSubResourcePatch(*SubResourcePatchOptions)
}

// SubResourcePatchOptions are the settings of the Patch of a subresource.
type SubResourcePatchOptions struct {
	PatchOptions
	// SubResourceBody, if set, is sent in place of the object, and takes the response.
	SubResourceBody Object
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *SubResourcePatchOptions) ApplyOptions(opts []SubResourcePatchOption) *SubResourcePatchOptions {
	return applyAll(o, opts, SubResourcePatchOption.ApplyToSubResourcePatch)
}

// ApplyToSubResourcePatch copies the fields that are set in o.
func (o *SubResourcePatchOptions) ApplyToSubResourcePatch(to *SubResourcePatchOptions) {
	o.ApplyToPatch(&to.PatchOptions)
	override(&to.SubResourceBody, o.SubResourceBody)
}

// SubResourceApplyOption adjusts the Apply of a subresource.
type SubResourceApplyOption interface {
	ApplyToSubResourceApply(*SubResourceApplyOptions)
}

// SubResourceApplyOptions are the settings of the Apply of a subresource.
type SubResourceApplyOptions struct {
	ApplyOptions
	// SubResourceBody, if set, is sent in place of the object, and stays as it is. The response
	// goes into the object. One of another kind, such as a Scale, sets only the fields that it has.
	SubResourceBody runtime.ApplyConfiguration
}

// ApplyOpts applies opts to o in order, and returns o.
func (o *SubResourceApplyOptions) ApplyOpts(opts []SubResourceApplyOption) *SubResourceApplyOptions {
	return applyAll(o, opts, SubResourceApplyOption.ApplyToSubResourceApply)
}

// ApplyToSubResourceApply copies the fields that are set in o.
func (o *SubResourceApplyOptions) ApplyToSubResourceApply(to *SubResourceApplyOptions) {
	o.ApplyToApply(&to.ApplyOptions)
	override(&to.SubResourceBody, o.SubResourceBody)
}

// SubResourceUpdateAndPatchOption adjusts the Update or the Patch of a subresource.
type SubResourceUpdateAndPatchOption interface {
	SubResourceUpdateOption
	SubResourcePatchOption
}

// WithSubResourceBody sends body in place of the object, for a subresource that
// has a kind of its own, such as Scale.
func WithSubResourceBody(body Object) SubResourceUpdateAndPatchOption {
	return subResourceBody{body}
}

type subResourceBody struct{ body Object }

func (b subResourceBody) ApplyToSubResourceUpdate(o *SubResourceUpdateOptions) {
	o.SubResourceBody = b.body
}

func (b subResourceBody) ApplyToSubResourcePatch(o *SubResourcePatchOptions) {
	o.SubResourceBody = b.body
}
