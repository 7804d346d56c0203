package informer

import (
	"cmp"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// Selector is a part of a kind: the objects that meet all its conditions.
type Selector struct {
	Namespace string // or metav1.NamespaceAll
	// These may be nil.
	Labels labels.Selector
	Fields fields.Selector
}

// restrict returns the endpoint that serves just the selected objects of e.
func (s Selector) restrict(e listwatch.Endpoint) listwatch.Endpoint {
	e.Namespace = s.Namespace
	if e.Labels == nil {
		e.Labels = s.Labels
	} else if s.Labels != nil {
		requirements, _ := s.Labels.Requirements()
		e.Labels = e.Labels.Add(requirements...)
	}
	if e.Fields == nil || e.Fields.Empty() {
		e.Fields = s.Fields
	} else if s.Fields != nil && !s.Fields.Empty() {
		e.Fields = fields.AndSelectors(e.Fields, s.Fields)
	}
	return e
}

// Check fails unless the server would select by s's text just what s selects.
func (s Selector) Check() error {
	return cmp.Or(selectors.CheckLabels(s.Labels), selectors.CheckFields(s.Fields))
}

// coverage is a Selector in a form that can be compared with others: the values that it allows
// for each attribute. The zero coverage is of all objects.
type coverage struct {
	// An object keeps these for life.
	namespaces, names valueSet
	// An update may change these, and so move the object to another partition.
	mutable map[attribute]valueSet
}

type attribute struct {
	isLabel bool // otherwise it is a field
	key     string
}

// noLabel is the value of a label that an object doesn't have. No real value has a space.
const noLabel = "no label"

// coverage returns at least what s selects, and says whether that is exact.
func (s Selector) coverage() (c coverage, exact bool) {
	if s.Namespace != metav1.NamespaceAll {
		c.namespaces = only(s.Namespace)
	}
	if s.Fields != nil {
		for _, r := range s.Fields.Requirements() {
			allowed := only(r.Value)
			if r.Operator == selection.NotEquals {
				allowed = allowed.complement()
			}
			c.require(attribute{key: r.Field}, allowed)
		}
	}
	exact = !selectors.IsCustom(s.Labels)
	if s.Labels == nil || !exact {
		return c, exact
	}
	requirements, _ := s.Labels.Requirements()
	for _, r := range requirements {
		label := attribute{isLabel: true, key: r.Key()}
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			c.require(label, only(r.ValuesUnsorted()...))
		case selection.NotEquals, selection.NotIn:
			c.require(label, only(r.ValuesUnsorted()...).complement())
		case selection.DoesNotExist:
			c.require(label, only(noLabel))
		default:
			c.require(label, only(noLabel).complement())
			exact = exact && r.Operator() == selection.Exists
		}
	}
	return c, exact
}

func (c *coverage) require(a attribute, allowed valueSet) {
	switch a {
	case attribute{key: selectors.NamespaceField}:
		c.namespaces = c.namespaces.intersect(allowed)
	case attribute{key: selectors.NameField}:
		c.names = c.names.intersect(allowed)
	default:
		if c.mutable == nil {
			c.mutable = map[attribute]valueSet{}
		}
		c.mutable[a] = c.mutable[a].intersect(allowed)
	}
}

// byKey reports whether an object's key alone decides whether it is covered.
func (c *coverage) byKey() bool { return len(c.mutable) == 0 }

// allows reports whether objects of a key or namespace may be covered.
func (c *coverage) allows(scope store.Scope) bool {
	return c.namespaces.has(scope.Namespace) && (!scope.IsKey() || c.names.has(scope.Name))
}

// includes reports whether, in the namespaces that it allows, c covers all that other does.
func (c *coverage) includes(other *coverage) bool {
	for a, allowed := range c.mutable {
		if !other.mutable[a].subsetOf(allowed) {
			return false
		}
	}
	return other.names.subsetOf(c.names)
}

// overlaps reports whether an object could be covered by both.
func (c *coverage) overlaps(other *coverage) bool {
	for a, allowed := range c.mutable {
		if !allowed.overlaps(other.mutable[a]) {
			return false
		}
	}
	return c.namespaces.overlaps(other.namespaces) && c.names.overlaps(other.names)
}

// valueSet is a set of strings: either those listed, or all others. The zero valueSet has all.
type valueSet struct {
	listed sets.Set[string]
	finite bool // it has those listed
}

func only(values ...string) valueSet { return valueSet{sets.New(values...), true} }

func (s valueSet) has(value string) bool        { return s.listed.Has(value) == s.finite }
func (s valueSet) complement() valueSet         { return valueSet{s.listed, !s.finite} }
func (s valueSet) overlaps(other valueSet) bool { return !s.subsetOf(other.complement()) }

// single returns the value of a set that has just one.
func (s valueSet) single() (string, bool) {
	if s.finite && len(s.listed) == 1 {
		return s.listed.UnsortedList()[0], true
	}
	return "", false
}

func (s valueSet) subsetOf(other valueSet) bool {
	if !s.finite {
		return !other.finite && s.listed.IsSuperset(other.listed)
	}
	for value := range s.listed {
		if !other.has(value) {
			return false
		}
	}
	return true
}

// intersect uses up both sets.
func (s valueSet) intersect(other valueSet) valueSet {
	switch {
	case s.finite:
		maps.DeleteFunc(s.listed, func(value string, _ sets.Empty) bool { return !other.has(value) })
	case other.finite:
		return other.intersect(s)
	case s.listed == nil:
		return other
	default:
		maps.Copy(s.listed, other.listed)
	}
	return s
}

func labelSet(meta *raw.Meta) labels.Set {
	set := make(labels.Set, len(meta.Labels))
	for _, label := range meta.Labels {
		set[string(label.Key)] = string(label.Value)
	}
	return set
}
