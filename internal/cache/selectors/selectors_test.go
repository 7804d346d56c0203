package selectors

import (
	"cmp"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

var syntax = []string{"", "a", "in", "a,b", "a=b", "!a", "a!", "=a", "a)", "a in (b)", " a", "a ", `a\`, "1"}

func FuzzALabelTextSelectsAsItsSelector(f *testing.F) {
	operators := []selection.Operator{
		selection.Equals, selection.NotEquals, selection.In, selection.NotIn, selection.Exists, selection.DoesNotExist, selection.GreaterThan,
	}
	for op := range operators {
		for _, text := range syntax {
			f.Add(text, uint8(op), "a")
			f.Add("a", uint8(op), text)
		}
	}
	f.Fuzz(func(t *testing.T, key string, op uint8, value string) {
		operator, values := operators[int(op)%len(operators)], []string{value}
		if operator == selection.Exists || operator == selection.DoesNotExist {
			values = nil
		}
		r, invalid := labels.NewRequirement(key, operator, values)
		s := labels.NewSelector().Add(*r)
		text, err := LabelText(s)
		parsed, parseErr := labels.Parse(text)
		if (err != nil) != (parseErr != nil) || err != nil && invalid == nil {
			t.Fatalf("%q became %q with the error %v, and the parser said %v", s, text, err, parseErr)
		}
		if err != nil {
			return
		}
		sets := []labels.Set{nil, {"a": "a"}, {"a": "a", "b": "b"}, {"a": ""}, {"a": "2"}}
		if len(content.IsLabelKey(key))+len(content.IsLabelValue(value)) == 0 {
			sets = append(sets, labels.Set{key: value})
		}
		for _, set := range sets {
			if parsed.Matches(set) != s.Matches(set) {
				t.Fatalf("%q and its text %q differ on %v", s, text, set)
			}
		}
	})
}

func FuzzAFieldTextSelectsAsItsSelector(f *testing.F) {
	for _, text := range syntax {
		f.Add(text, "a")
		f.Add("a", text)
	}
	f.Fuzz(func(t *testing.T, field, value string) {
		s := fields.OneTermEqualSelector(field, value)
		text, err := FieldText(s)
		parsed, parseErr := fields.ParseSelector(text)
		if (err != nil) != (parseErr != nil) || field == "a" && err != nil {
			t.Fatalf("%q became %q with the error %v, and the parser said %v", s, text, err, parseErr)
		}
		if err != nil || !utf8.ValidString(value) { // as no stored value is
			return
		}
		if got := parsed.Requirements(); len(got) != 1 || got[0] != s.Requirements()[0] {
			t.Fatalf("%q was read as %v", s, got)
		}
	})
}

func TestKeysAreOrderedAsTheirPaths(t *testing.T) {
	var keys []types.NamespacedName
	for _, namespace := range []string{"a", "a-b", "a-b-c", "a0", "ab", "b"} {
		keys = append(keys, types.NamespacedName{Namespace: namespace, Name: "x"}, types.NamespacedName{Namespace: namespace, Name: "x-y"})
	}
	for _, a := range keys {
		for _, b := range keys {
			if got, want := CompareKeys(a, b), cmp.Compare(a.String(), b.String()); got != want {
				t.Errorf("%s against %s gave %d, want %d", a, b, got, want)
			}
		}
	}
}
