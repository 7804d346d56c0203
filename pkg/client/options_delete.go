package client

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/cache/selectors"
)

// DeleteOption adjusts a Delete.
type DeleteOption interface {
	ApplyToDelete(*DeleteOptions)
}

// DeleteOptions are the settings of a Delete.
type DeleteOptions struct {
	// GracePeriodSeconds is the time allowed for shutting down. Nil leaves it to the kind.
	GracePeriodSeconds *int64
	// Preconditions make the delete fail with a conflict unless they hold.
	Preconditions *metav1.Preconditions
	// PropagationPolicy says what becomes of dependents. Nil leaves it to the kind.
	PropagationPolicy *metav1.DeletionPropagation
	// DisableReadYourWritesConsistency is set by the option of that name.
	DisableReadYourWritesConsistency bool
	// Raw is sent to the server, under the other fields that are set.
	Raw *metav1.DeleteOptions
	// DryRun, as {"All"}, has the server check the request and store nothing.
	DryRun []string
}

// ApplyOptions applies opts to o in order, and returns o.
func (o *DeleteOptions) ApplyOptions(opts []DeleteOption) *DeleteOptions {
	return applyAll(o, opts, DeleteOption.ApplyToDelete)
}

// ApplyToDelete copies the fields that are set in o. Preconditions add to the earlier ones.
func (o *DeleteOptions) ApplyToDelete(to *DeleteOptions) {
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.GracePeriodSeconds, o.GracePeriodSeconds)
	to.require(o.Preconditions)
	if o.Raw != nil && to.Raw != nil {
		to.require(to.Raw.Preconditions) // which would go with their Raw
	}
	override(&to.PropagationPolicy, o.PropagationPolicy)
	override(&to.DisableReadYourWritesConsistency, o.DisableReadYourWritesConsistency)
	override(&to.Raw, o.Raw)
}

// AsDeleteOptions returns what is sent to the server.
func (o *DeleteOptions) AsDeleteOptions() *metav1.DeleteOptions {
	if o == nil {
		return &metav1.DeleteOptions{}
	}
	to := copyOf(o.Raw)
	overrideDryRun(&to.DryRun, o.DryRun)
	override(&to.GracePeriodSeconds, o.GracePeriodSeconds)
	to.Preconditions = bothPreconditions(to.Preconditions, o.Preconditions)
	override(&to.PropagationPolicy, o.PropagationPolicy)
	return to
}

func (o *DeleteOptions) require(p *metav1.Preconditions) {
	o.Preconditions = bothPreconditions(o.Preconditions, p)
}

func bothPreconditions(a, b *metav1.Preconditions) *metav1.Preconditions {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return &metav1.Preconditions{UID: bothValues(a.UID, b.UID), ResourceVersion: bothValues(a.ResourceVersion, b.ResourceVersion)}
}

// bothValues joins two that differ into one that no object has, so the server's Conflict names both.
func bothValues[T ~string](a, b *T) *T {
	switch {
	case a == nil:
		return b
	case b == nil || *a == *b:
		return a
	}
	return new(*a + " and " + *b)
}

// DeleteAllOfOption adjusts a DeleteAllOf.
type DeleteAllOfOption interface {
	ApplyToDeleteAllOf(*DeleteAllOfOptions)
}

// DeleteAllOfOptions say which objects to delete, and how.
type DeleteAllOfOptions struct {
	ListOptions
	DeleteOptions
}

// ApplyOptions applies opts to o in order, and returns o. That selects only what all of them
// select, and their Raw options too: two namespaces select nothing, and the lowest Limit holds.
func (o *DeleteAllOfOptions) ApplyOptions(opts []DeleteAllOfOption) *DeleteAllOfOptions {
	for _, opt := range opts {
		earlier := o.ListOptions
		opt.ApplyToDeleteAllOf(o)
		o.keepWithin(earlier) // an option of the user's own type may have replaced something
	}
	o.keepWithinRaw(o.ListOptions.Raw)
	return o
}

// ApplyToDeleteAllOf narrows to's selection by o's, and copies the other fields that are set in o.
func (o *DeleteAllOfOptions) ApplyToDeleteAllOf(to *DeleteAllOfOptions) {
	to.narrow(&o.ListOptions)
	o.ApplyToDelete(&to.DeleteOptions)
}

// narrow applies an option of a List, which may replace the selection, so that it only narrows it.
func (o *DeleteAllOfOptions) narrow(opt ListOption) {
	earlier := o.ListOptions
	opt.ApplyToList(&o.ListOptions)
	o.keepWithin(earlier)
}

// keepWithin narrows o to what other selects too.
func (o *DeleteAllOfOptions) keepWithin(other ListOptions) {
	o.LabelSelector = selectors.AndLabels(other.LabelSelector, unwrapLabels(o.LabelSelector))
	o.FieldSelector = selectors.AndFields(other.FieldSelector, o.FieldSelector)
	if !agree(&o.Namespace, other.Namespace) {
		o.LabelSelector = selectors.AndLabels(o.LabelSelector, labels.Nothing())
	}
	if other.Limit > 0 && (o.Limit <= 0 || other.Limit < o.Limit) {
		o.Limit = other.Limit
	}
	if !agree(&o.Continue, other.Continue) {
		o.LabelSelector = selectors.Refused(errors.New("the options of the delete have two continue tokens"))
	}
	if replaced := other.Raw; replaced != nil && replaced != o.ListOptions.Raw {
		o.keepWithinRaw(replaced)
		if replaced.ShardSelector != "" && replaced.ShardSelector != copyOf(o.ListOptions.Raw).ShardSelector {
			o.LabelSelector = selectors.Refused(errors.New("a later Raw option of the delete would drop its ShardSelector"))
		}
	}
}

func (o *DeleteAllOfOptions) keepWithinRaw(raw *metav1.ListOptions) {
	if raw == nil {
		return
	}
	byLabel, byField, err := selectors.OrRaw(nil, nil, raw)
	if err != nil {
		byLabel = selectors.Refused(err)
	}
	o.keepWithin(ListOptions{LabelSelector: byLabel, FieldSelector: byField, Limit: raw.Limit, Continue: raw.Continue})
}

// agree fills in *value if it is empty, and reports whether other is then empty or the same.
func agree(value *string, other string) bool {
	if *value == "" {
		*value = other
	}
	return other == "" || other == *value
}
