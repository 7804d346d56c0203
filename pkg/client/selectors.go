package client

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// InNamespace selects the objects of one namespace.
type InNamespace string

// ApplyToList implements [ListOption].
func (n InNamespace) ApplyToList(o *ListOptions) { o.Namespace = string(n) }

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (n InNamespace) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { n.ApplyToList(&o.ListOptions) }

// AsSelector returns the same selection as a field selector.
func (n InNamespace) AsSelector() fields.Selector {
	return fields.OneTermEqualSelector("metadata.namespace", string(n))
}

// MatchingLabels selects the objects that have all these labels. It narrows the
// label selection of earlier options.
type MatchingLabels map[string]string

// ApplyToList implements [ListOption].
func (m MatchingLabels) ApplyToList(o *ListOptions) {
	required, _ := labels.SelectorFromValidatedSet(labels.Set(m)).Requirements()
	o.requireLabels(required)
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingLabels) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { m.ApplyToList(&o.ListOptions) }

// HasLabels selects the objects that have all these label keys, with any value.
// It narrows the label selection of earlier options.
type HasLabels []string

// ApplyToList implements [ListOption].
func (m HasLabels) ApplyToList(o *ListOptions) {
	required := make(labels.Requirements, len(m))
	for i, key := range m {
		// An invalid key is kept, for the server to refuse: dropping it would
		// widen the selection, and DeleteAllOf with it.
		exists, _ := labels.NewRequirement(key, selection.Exists, nil)
		required[i] = *exists
	}
	o.requireLabels(required)
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m HasLabels) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { m.ApplyToList(&o.ListOptions) }

func (o *ListOptions) requireLabels(required labels.Requirements) {
	if o.LabelSelector == nil {
		o.LabelSelector = labels.NewSelector()
	}
	o.LabelSelector = o.LabelSelector.Add(required...)
}

// MatchingLabelsSelector replaces the label selection. A nil Selector is labels.Nothing(),
// for which a cache lists nothing and DeleteAllOf deletes nothing. The server can't be
// told of it in a List or a Watch, and gives everything.
type MatchingLabelsSelector struct {
	labels.Selector
}

// ApplyToList implements [ListOption].
func (m MatchingLabelsSelector) ApplyToList(o *ListOptions) {
	o.LabelSelector = m.Selector
	if m.Selector == nil {
		o.LabelSelector = labels.Nothing()
	}
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingLabelsSelector) ApplyToDeleteAllOf(o *DeleteAllOfOptions) {
	m.ApplyToList(&o.ListOptions)
}

// MatchingFields replaces the field selection with these exact values. A cache
// looks them up in its indexes: see [FieldIndexer].
type MatchingFields fields.Set

// ApplyToList implements [ListOption].
func (m MatchingFields) ApplyToList(o *ListOptions) {
	o.FieldSelector = fields.SelectorFromSet(fields.Set(m))
}

// ApplyToDeleteAllOf implements [DeleteAllOfOption].
func (m MatchingFields) ApplyToDeleteAllOf(o *DeleteAllOfOptions) { m.ApplyToList(&o.ListOptions) }

// MatchingFieldsSelector replaces the field selection. A nil Selector is fields.Nothing(),
// which works as in [MatchingLabelsSelector].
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
func (m MatchingFieldsSelector) ApplyToDeleteAllOf(o *DeleteAllOfOptions) {
	m.ApplyToList(&o.ListOptions)
}

// Limit is the greatest number of items that a List returns.
type Limit int64

// ApplyToList implements [ListOption].
func (l Limit) ApplyToList(o *ListOptions) { o.Limit = int64(l) }

// Continue asks for the page after the one that ended with this token.
type Continue string

// ApplyToList implements [ListOption].
func (c Continue) ApplyToList(o *ListOptions) { o.Continue = string(c) }
