package selectors

import (
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

var labelsPackage = reflect.TypeFor[labels.Set]().PkgPath()

// IsCustom reports whether a selector is of the user's own type. Its Matches may say what its
// Requirements and its String can't, such as "or", so neither an index nor the server can run it.
func IsCustom(s labels.Selector) bool {
	return s != nil && reflect.TypeOf(s).PkgPath() != labelsPackage
}

// AndLabels selects what both select. Either may be nil.
func AndLabels(a, b labels.Selector) labels.Selector {
	_, aRefused := a.(refused)
	_, bRefused := b.(refused)
	switch {
	case b == nil, aRefused:
		return a
	case a == nil, bRefused:
		return b
	}
	merged := labels.Nothing()
	first, _ := a.Requirements()
	if second, selectable := b.Requirements(); selectable {
		merged = a.Add(slices.DeleteFunc(slices.Clone(second), func(r labels.Requirement) bool { return slices.ContainsFunc(first, r.Equal) })...)
	}
	if IsCustom(a) || IsCustom(b) {
		return both{merged, a, b}
	}
	return merged
}

// both keeps the Matches of a custom selector, which its Add may drop.
type both struct {
	labels.Selector // describes it, as far as requirements can
	a, b            labels.Selector
}

func (s both) Matches(l labels.Labels) bool { return s.a.Matches(l) && s.b.Matches(l) }

func (s both) Add(r ...labels.Requirement) labels.Selector {
	return both{s.Selector.Add(r...), s, labels.NewSelector().Add(r...)}
}

func (s both) DeepCopySelector() labels.Selector { return s } // nothing changes it

// AndFields selects what both select. Either may be nil.
func AndFields(a, b fields.Selector) fields.Selector {
	switch {
	case b == nil || b.Empty():
		return a
	case a == nil || a.Empty():
		return b
	case HasNothing(a) || HasNothing(b):
		return fields.Nothing()
	}
	first, second := a.Requirements(), b.Requirements()
	if len(first) > 0 && !slices.ContainsFunc(first, func(r fields.Requirement) bool { return !slices.Contains(second, r) }) {
		return b // which has all of a
	}
	return fields.AndSelectors(a, b)
}

// Refused stands for a selection that can't be made, where no error can be returned.
// It matches nothing, outlasts [AndLabels], and fails [CheckLabels] with cause.
func Refused(cause error) labels.Selector { return refused{labels.Nothing(), cause} }

type refused struct {
	labels.Selector
	cause error
}

// OrRaw returns the selectors of a read: those given, and raw's for each that is nil. raw may be nil.
func OrRaw(byLabel labels.Selector, byField fields.Selector, raw *metav1.ListOptions) (_ labels.Selector, _ fields.Selector, err error) {
	if raw != nil && byLabel == nil && raw.LabelSelector != "" {
		byLabel, err = labels.Parse(raw.LabelSelector)
	}
	if raw != nil && byField == nil && raw.FieldSelector != "" && err == nil {
		byField, err = fields.ParseSelector(raw.FieldSelector)
	}
	if err != nil {
		return nil, nil, apierrors.NewBadRequest("a selector in the Raw options: " + err.Error())
	}
	return byLabel, byField, nil
}
