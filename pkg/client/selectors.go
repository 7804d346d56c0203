package client

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/vane/vane/internal/cache/selectors"
)

// InNamespace selects the objects of one namespace. It says nothing about a cluster-scoped kind.
type InNamespace string

// ApplyToList implements [ListOption].
func (n InNamespace) ApplyToList(o *ListOptions) { o.Namespace = string(n) }

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (n InNamespace) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.narrow(n) }

// AsSelector returns the same selection as a field selector.
func (n InNamespace) AsSelector() fields.Selector {
	return fields.OneTermEqualSelector("metadata.namespace", string(n))
}

// MatchingLabels selects the objects that have all these labels. It narrows the
// label selection of earlier options. A value that no label can have selects nothing.
type MatchingLabels map[string]string

// ApplyToList implements [ListOption].
func (m MatchingLabels) ApplyToList(o *ListOptions) {
	required, _ := labels.SelectorFromValidatedSet(labels.Set(m)).Requirements()
	o.requireLabels(required)
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingLabels) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.narrow(m) }

// HasLabels selects the objects that have all these label keys, with any value.
// It narrows the label selection of earlier options.
type HasLabels []string

// ApplyToList implements [ListOption].
func (m HasLabels) ApplyToList(o *ListOptions) {
	required := make(labels.Requirements, len(m))
	for i, key := range m {
		// An invalid key is kept, to be refused: dropping it would
		// widen the selection, and DeleteAllOf with it.
		exists, _ := labels.NewRequirement(key, selection.Exists, nil)
		required[i] = *exists
	}
	o.requireLabels(required)
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m HasLabels) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.narrow(m) }

func (o *ListOptions) requireLabels(required labels.Requirements) {
	o.LabelSelector = selectors.AndLabels(o.LabelSelector, labels.NewSelector().Add(required...))
}

// MatchingLabelsSelector replaces the label selection of a read, and narrows that of a delete.
// A nil Selector is labels.Nothing(), which selects nothing.
type MatchingLabelsSelector struct {
	labels.Selector
}

// ApplyToList implements [ListOption].
func (m MatchingLabelsSelector) ApplyToList(o *ListOptions) {
	o.LabelSelector = unwrapLabels(m)
}

// unwrapLabels takes off a MatchingLabelsSelector, which would pass for a type of the user's own.
func unwrapLabels(s labels.Selector) labels.Selector {
	switch m := s.(type) {
	case *MatchingLabelsSelector:
		return unwrapLabels(*m)
	case MatchingLabelsSelector:
		if m.Selector == nil {
			return labels.Nothing()
		}
		return unwrapLabels(m.Selector)
	}
	return s
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingLabelsSelector) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.narrow(m) }

// MatchingFields selects these exact values. It replaces the field selection of a read, and
// narrows that of a delete. A cache looks them up in its indexes: see [FieldIndexer].
type MatchingFields fields.Set

// ApplyToList implements [ListOption].
func (m MatchingFields) ApplyToList(o *ListOptions) {
	o.FieldSelector = fields.SelectorFromSet(fields.Set(m))
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingFields) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.narrow(m) }

// MatchingFieldsSelector replaces the field selection of a read, and narrows that of a delete.
// A nil Selector is fields.Nothing(), which selects nothing.
type MatchingFieldsSelector struct {
	fields.Selector
}

// ApplyToList implements [ListOption].
func (m MatchingFieldsSelector) ApplyToList(o *ListOptions) {
	o.FieldSelector = m.Selector
	if m.Selector == nil {
		o.FieldSelector = fields.Nothing()
	}
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingFieldsSelector) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { o.narrow(m) }

// Limit is the greatest number of items that a List returns.
type Limit int64

// ApplyToList implements [ListOption].
func (l Limit) ApplyToList(o *ListOptions) { o.Limit = int64(l) }

// Continue asks for the page after the one that ended with this token.
type Continue string

// ApplyToList implements [ListOption].
func (c Continue) ApplyToList(o *ListOptions) { o.Continue = string(c) }
