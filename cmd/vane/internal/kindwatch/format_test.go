package kindwatch

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestLongValuesAreCutAroundTheirDifference(t *testing.T) {
	filler := strings.Repeat("é", 3*maxValue)
	text, err := Text.render(&event{Type: updated, Merged: true, Fields: []field{
		{Path: "data.a", Op: changed, Old: filler + "old" + filler, New: filler + "new" + filler},
		{Path: "data.b", Op: added, New: filler},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"(several changes in one)\n", "data.a: …é", "éoldé", "é… → …é", "énewé", `data.b: "é`} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if length := utf8.RuneCountInString(text); length > 4*maxValue {
		t.Errorf("it has %d characters", length)
	}
}

func TestALongListCostsWhatItsLengthDoes(t *testing.T) {
	for name, change := range map[string]func([]any){"in order": func([]any) {}, "turned round": slices.Reverse[[]any]} {
		allocations := func(n int) float64 {
			var list []any
			for i := range n {
				list = append(list, map[string]any{"name": fmt.Sprint("n", i)})
			}
			rest := slices.Delete(slices.Clone(list), 7, 8)
			change(rest)
			before, after := &unstructured.Unstructured{Object: map[string]any{"l": list}}, &unstructured.Unstructured{Object: map[string]any{"l": rest}}
			return testing.AllocsPerRun(1, func() {
				e := &event{Type: updated}
				if err := e.compare(schema.GroupKind{}, before, after); err != nil {
					t.Fatal(err)
				}
				if text, err := Text.render(e); err != nil || !strings.HasSuffix(text, "updated  \n  - l[]: {\"name\":\"n7\"}\n") {
					t.Errorf("%s: got %q, %v", name, text, err)
				}
			})
		}
		if short, long := allocations(200), allocations(2000); long > 15*short {
			t.Errorf("%s: %v allocations, and %v at ten times the length", name, short, long)
		}
	}
}

func FuzzOutputIsPrintableAndJSONKeepsItsMeaning(f *testing.F) {
	for _, seed := range []string{"", "\x1b]0;title\a", "\u009b\u2028\u202e", "\U000e0041", "\xff", `\u001b`, strings.Repeat("a\n", maxValue)} {
		f.Add(seed, seed+"x")
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		e := &event{Type: updated, Kind: a, Name: a, Manager: a, Fields: []field{{Path: a, Op: changed, Old: a, New: b}}}
		for format, lines := range map[Format]int{Text: 2, JSON: 1} {
			text, err := format.render(e)
			if err != nil || strings.Count(text, "\n") != lines || !utf8.ValidString(text) ||
				strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Fatalf("%q, %v", text, err)
			}
			var read event
			if format == JSON && utf8.ValidString(a) && (json.Unmarshal([]byte(text), &read) != nil || read.Name != a) {
				t.Fatalf("%q came back as %q", a, read.Name)
			}
		}
	})
}
