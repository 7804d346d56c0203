package client

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/cache/selectors"
)

// GetOption adjusts a Get.
type GetOption interface {
	ApplyToGet(*GetOptions)
}

// GetOptions are the settings of a Get.
type GetOptions struct {
	// Raw is sent to the server. A cache has no use for it.
	Raw *metav1.GetOptions
	// UnsafeDisableDeepCopy is set by the option of that name.
	UnsafeDisableDeepCopy *bool
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *GetOptions) ApplyOptions(opts []GetOption) *GetOptions {
	return applyAll(o, opts, GetOption.ApplyToGet)
}

// ApplyToGet copies the fields that are set in o.
func (o *GetOptions) ApplyToGet(to *GetOptions) {
	override(&to.Raw, o.Raw)
	override(&to.UnsafeDisableDeepCopy, o.UnsafeDisableDeepCopy)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
}

// AsGetOptions returns what is sent to the server.
func (o *GetOptions) AsGetOptions() *metav1.GetOptions {
	if o == nil {
		return &metav1.GetOptions{}
	}
	return copyOf(o.Raw)
}

// ListOption adjusts a List or a Watch.
type ListOption interface {
	ApplyToList(*ListOptions)
}

// ListOptions are the settings of a List or a Watch.
type ListOptions struct {
	// LabelSelector keeps the objects whose labels match. Nil keeps all.
	// The server can't run a Selector of the program's own type: an uncached List fetches all
	// objects and asks its Matches, so a page may be short. Watch sends its String, and DeleteAllOf
	// refuses it.
	LabelSelector labels.Selector
	// FieldSelector keeps the objects whose fields match. A cache needs an index
	// for each field but metadata.name and metadata.namespace: see [FieldIndexer].
	FieldSelector fields.Selector
	// Namespace is the one namespace to look in. Empty means all.
	Namespace string
	// Limit is the size of a page. Zero means no limit.
	Limit int64
	// Continue is the token with which the previous page ended.
	Continue string
	// UnsafeDisableDeepCopy is set by the option of that name.
	UnsafeDisableDeepCopy *bool
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
	// Raw is sent to the server, under the other fields that are set. In a List, its Limit
	// and Continue are always replaced. A cache uses its selectors.
	Raw *metav1.ListOptions
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *ListOptions) ApplyOptions(opts []ListOption) *ListOptions {
	return applyAll(o, opts, ListOption.ApplyToList)
}

// ApplyToList copies the fields that are set in o.
func (o *ListOptions) ApplyToList(to *ListOptions) {
	override(&to.LabelSelector, unwrapLabels(o.LabelSelector))
	override(&to.FieldSelector, o.FieldSelector)
	override(&to.Namespace, o.Namespace)
	override(&to.Limit, o.Limit)
	override(&to.Continue, o.Continue)
	override(&to.UnsafeDisableDeepCopy, o.UnsafeDisableDeepCopy)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
	override(&to.Raw, o.Raw)
}

// AsListOptions returns what is sent to the server. A selector for nothing becomes a
// contradiction, and one with an invalid key a text that the server refuses.
func (o *ListOptions) AsListOptions() *metav1.ListOptions {
	if o == nil {
		return &metav1.ListOptions{}
	}
	to, _ := o.params()
	return to
}

// params is AsListOptions, and also tells what is wrong with a selector.
func (o *ListOptions) params() (*metav1.ListOptions, error) {
	to := copyOf(o.Raw)
	var labelErr, fieldErr error
	if o.LabelSelector != nil {
		to.LabelSelector, labelErr = selectors.LabelText(o.LabelSelector)
	}
	if o.FieldSelector != nil {
		to.FieldSelector, fieldErr = selectors.FieldText(o.FieldSelector)
	}
	if !to.Watch {
		to.Limit, to.Continue = o.Limit, o.Continue
	}
	return to, cmp.Or(labelErr, fieldErr)
}
