package store

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// Query selects the objects that meet all its conditions.
type Query struct {
	Namespace string // empty for all
	Name      string // empty for any
	Labels    labels.Requirements
	Fields    []FieldMatch
}

// FieldMatch selects the objects for which an index has the value.
type FieldMatch struct {
	Index *Index
	Value string
}

// Select returns the matching records, in no order. Those that might match, had an
// index been able to read them, come as unsure. For equalities, the cost
// follows the narrowest of them, not the size of the store.
func (s *Store) Select(q Query) (matches, unsure []*Record) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t := &s.table

	var required, excluded, unknown []posting
	if q.Name != "" {
		required = append(required, t.named(q.Namespace, q.Name))
	}
	for i := range q.Labels {
		if p, wanted := t.labelPosting(&q.Labels[i]); wanted {
			required = append(required, p)
		} else {
			excluded = append(excluded, p)
		}
	}
	for _, match := range q.Fields {
		i := slices.IndexFunc(t.fields, func(f *fieldIndex) bool { return f.Index == match.Index })
		if i < 0 {
			return nil, nil
		}
		var p posting
		if value := t.fields[i].byValue[match.Value]; value != nil {
			p = value.rows
		}
		required, unknown = append(required, union(p, t.fields[i].unknown)), append(unknown, t.fields[i].unknown)
	}
	slices.SortFunc(required, func(a, b posting) int { return len(a) - len(b) })

	consider := func(at row, conditions []posting) {
		has := func(p posting) bool { return p.has(at) }
		lacks := func(p posting) bool { return !p.has(at) }
		switch r := t.records[at]; {
		case slices.ContainsFunc(conditions, lacks), slices.ContainsFunc(excluded, has):
		case q.Namespace != "" && r.Key().Namespace != q.Namespace:
		case slices.ContainsFunc(unknown, has):
			unsure = append(unsure, r)
		default:
			matches = append(matches, r)
		}
	}
	if len(required) > 0 && (q.Namespace == "" || len(required[0]) <= len(t.namespaces[q.Namespace])) {
		for _, at := range required[0] {
			consider(at, required[1:])
		}
	} else {
		for at := range t.in(q.Namespace) {
			consider(at, required)
		}
	}
	return matches, unsure
}

// named returns the objects of one name, in a namespace or in all.
func (t *table) named(namespace, name string) (p posting) {
	add := func(namespace string) {
		if at, found := t.keys.find(types.NamespacedName{Namespace: namespace, Name: name}, t.records); found {
			p = append(p, at)
		}
	}
	if namespace != "" {
		add(namespace)
		return p
	}
	for namespace := range t.namespaces {
		add(namespace)
	}
	slices.Sort(p)
	return p
}

// labelPosting returns the objects that a requirement wants, or those that it doesn't.
func (t *table) labelPosting(r *labels.Requirement) (p posting, wanted bool) {
	op := r.Operator()
	wanted = op != selection.NotIn && op != selection.NotEquals && op != selection.DoesNotExist
	values := t.labels[r.Key()]
	var parts []posting
	switch op {
	case selection.Exists, selection.DoesNotExist:
		parts = slices.Collect(maps.Values(values))
	case selection.GreaterThan, selection.LessThan:
		for value, rows := range values {
			if r.Matches(labels.Set{r.Key(): value}) {
				parts = append(parts, rows)
			}
		}
	default:
		for _, value := range r.ValuesUnsorted() {
			parts = append(parts, values[value])
		}
	}
	return union(parts...), wanted
}

// union may return one of its arguments.
func union(parts ...posting) posting {
	parts = slices.DeleteFunc(parts, func(p posting) bool { return len(p) == 0 })
	if len(parts) == 1 {
		return parts[0]
	}
	all := slices.Concat(parts...)
	slices.Sort(all)
	return slices.Compact(all)
}
