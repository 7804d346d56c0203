// Package selectors keeps the meaning of label and field selectors on their way to the server.
//
// The server is told a selector's text, and String does not always give one that means the same:
// a selector for nothing prints as "", which is everything, and keys and label values are not escaped.
package selectors

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// ErrNothing says that no object can match a selector, and that its String doesn't tell so.
var ErrNothing = errors.New("it matches nothing")

const (
	noLabels = "none,!none"
	noFields = "metadata.name=none,metadata.name!=none"
	// unparsable is refused by the server, for the sake of a caller that can't return an error.
	unparsable = "(invalid)"
)

// LabelText returns what the server must be told to select as s does. If there is no such
// text, the error is a BadRequest, and the text is one that the server refuses.
func LabelText(s labels.Selector) (string, error) { return text(s, CheckLabels(s), noLabels) }

// FieldText is [LabelText] for fields.
func FieldText(s fields.Selector) (string, error) { return text(s, CheckFields(s), noFields) }

// CheckText returns the error of [LabelText] or of [FieldText].
func CheckText(byLabel labels.Selector, byField fields.Selector) error {
	_, labelErr := LabelText(byLabel)
	_, fieldErr := FieldText(byField)
	return cmp.Or(labelErr, fieldErr)
}

func text(s fmt.Stringer, problem error, contradiction string) (string, error) {
	switch {
	case errors.Is(problem, ErrNothing):
		return contradiction, nil
	case problem != nil:
		return unparsable, apierrors.NewBadRequest(problem.Error())
	case s == nil:
		return "", nil
	}
	return s.String(), nil
}

// CheckLabels returns nil if s is nil or its String means the same to the server.
// Asking for a value that no label can have gives an [ErrNothing].
func CheckLabels(s labels.Selector) (err error) {
	if s == nil {
		return nil
	}
	if r, ok := s.(refused); ok {
		return r.cause
	}
	required, selectable := s.Requirements()
	if (!selectable || !s.Empty()) && s.String() == "" {
		return ErrNothing
	}
	for _, r := range required {
		values := r.ValuesUnsorted()
		switch _, invalid := labels.NewRequirement(r.Key(), r.Operator(), values); {
		case invalid == nil:
		case r.Operator() == selection.Equals && len(values) == 1 && len(content.IsLabelKey(r.Key())) == 0:
			err = fmt.Errorf("%w, since no label can have the value %q", ErrNothing, values[0])
		default:
			return fmt.Errorf("invalid label selector: %w", invalid)
		}
	}
	return err
}

// CheckFields is [CheckLabels] for fields, whose values can be escaped.
func CheckFields(s fields.Selector) error {
	if s == nil {
		return nil
	}
	for _, r := range s.Requirements() {
		if r.Field == "" || strings.ContainsAny(r.Field, `,=!\`) {
			return fmt.Errorf(`invalid field selector: the name %q is empty, or has one of , = ! \`, r.Field)
		}
	}
	if HasNothing(s) {
		return ErrNothing
	}
	return nil
}

// HasNothing reports whether s is fields.Nothing(), or has it among its terms, where neither
// String nor Requirements shows it.
func HasNothing(s fields.Selector) bool {
	rest, err := s.Transform(func(_, _ string) (field, value string, _ error) { return "", "", nil }) // drops each term
	return err == nil && rest != nil && !rest.Empty() && len(rest.Requirements()) == 0
}
