package readtrack

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	operator "k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/selectors"
)

// selection is what a List asks for.
type selection struct {
	namespace string // empty for all
	labels    labels.Requirements
	fields    fields.Requirements // equalities, and != on the fields of the key
}

// newSelection reports false for a List whose result no change can affect: one that
// selects nothing, or that the cache refuses.
func newSelection(namespace string, byLabel labels.Selector, byField fields.Selector) (s selection, ok bool) {
	s.namespace = namespace
	// Any labels may satisfy a custom selector.
	if byLabel != nil && !selectors.IsCustom(byLabel) {
		if s.labels, ok = byLabel.Requirements(); !ok {
			return s, false
		}
	}
	if byField == nil || byField.Empty() {
		return s, true
	}
	s.fields = slices.Clone(byField.Requirements())
	slices.SortFunc(s.fields, func(a, b fields.Requirement) int { return cmp.Compare(a.Field, b.Field) })
	refused := func(r fields.Requirement) bool { return !isEquality(r.Operator) && !selectors.IsKeyField(r.Field) }
	return s, !selectors.HasNothing(byField) && !slices.ContainsFunc(s.fields, refused)
}

func isEquality(op operator.Operator) bool {
	return op == operator.Equals || op == operator.DoubleEquals || op == operator.In
}

// id is the same only for selections that ask for the same. Selectors print their
// values unescaped, so their own text won't do.
func (s *selection) id() string {
	id := make([]byte, 0, 128)
	put := func(mark byte, text string) {
		id = append(append(strconv.AppendInt(id, int64(len(text)), 10), mark), text...)
	}
	put('n', s.namespace)
	for i := range s.labels {
		put('l', s.labels[i].Key())
		put('o', string(s.labels[i].Operator()))
		for _, value := range s.labels[i].ValuesUnsorted() {
			put('v', value)
		}
	}
	for _, r := range s.fields {
		put('f', r.Field)
		put('o', string(r.Operator))
		put('v', r.Value)
	}
	return string(id)
}

// clone shares no memory with s, whose strings may each keep a whole decoded object alive.
func (s *selection) clone() *selection {
	c := &selection{namespace: strings.Clone(s.namespace)}
	for i := range s.labels {
		values := s.labels[i].ValuesUnsorted()
		for j := range values {
			values[j] = strings.Clone(values[j])
		}
		// An invalid requirement comes back whole, and the cache uses it as it is.
		r, _ := labels.NewRequirement(strings.Clone(s.labels[i].Key()), s.labels[i].Operator(), values)
		c.labels = append(c.labels, *r)
	}
	for _, r := range s.fields {
		c.fields = append(c.fields, fields.Requirement{Field: strings.Clone(r.Field), Operator: r.Operator, Value: strings.Clone(r.Value)})
	}
	return c
}

// attributes are what selections can ask about one version of an object.
type attributes struct {
	namespace string
	name      string
	labels    labels.Set
	fields    map[string][]string
	// unindexed says that an index failed on the object, so it may have any field value.
	unindexed bool
}

func (t *attributes) meets(r fields.Requirement) bool {
	if !isEquality(r.Operator) {
		return selectors.MatchesKey(r, types.NamespacedName{Namespace: t.namespace, Name: t.name})
	}
	return t.unindexed || slices.Contains(t.fields[r.Field], r.Value)
}

func (s *selection) matches(t *attributes) bool {
	for i := range s.labels {
		if !s.labels[i].Matches(t.labels) {
			return false
		}
	}
	for _, r := range s.fields {
		if !t.meets(r) {
			return false
		}
	}
	return s.namespace == "" || s.namespace == t.namespace
}

// indexKey is something that an object has, such as a label with its value. Selections are indexed
// by these, so that an event finds them by looking up those of its object.
type indexKey struct {
	namespace   string // empty for any
	of          keyType
	name, value string
}

type keyType uint8

const (
	anyObject keyType = iota
	labelKey
	labelValue
	fieldValue
)

// indexChoices returns the ways to index s. Each is a set of keys of which every matching
// object has one.
func (s *selection) indexChoices() (ways [][]indexKey) {
	for _, r := range s.fields {
		if isEquality(r.Operator) {
			ways = append(ways, []indexKey{{s.namespace, fieldValue, r.Field, r.Value}})
		}
	}
	for i := range s.labels {
		switch r := &s.labels[i]; {
		case isEquality(r.Operator()):
			var indexKeys []indexKey
			for value := range r.Values() {
				indexKeys = append(indexKeys, indexKey{s.namespace, labelValue, r.Key(), value})
			}
			ways = append(ways, indexKeys)
		case !r.Matches(labels.Set{}):
			ways = append(ways, []indexKey{{namespace: s.namespace, of: labelKey, name: r.Key()}})
		}
	}
	if len(ways) == 0 {
		ways = [][]indexKey{{{namespace: s.namespace}}}
	}
	return ways
}

// indexKeys yields those of the object, for its own namespace and for any.
func (t *attributes) indexKeys(yield func(indexKey) bool) {
	for _, namespace := range slices.Compact([]string{"", t.namespace}) {
		if !yield(indexKey{namespace: namespace}) {
			return
		}
		for key, value := range t.labels {
			if !yield(indexKey{namespace, labelValue, key, value}) || !yield(indexKey{namespace: namespace, of: labelKey, name: key}) {
				return
			}
		}
		for field, values := range t.fields {
			for _, value := range values {
				if !yield(indexKey{namespace, fieldValue, field, value}) {
					return
				}
			}
		}
	}
}
