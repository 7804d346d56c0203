package jsontree

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"
)

// dropUnset is the plain way from [All] to [Set]. encoded is v's JSON.
func dropUnset(v reflect.Value, encoded any) {
	items, _ := encoded.([]any)
	fields, _ := encoded.(map[string]any)
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	switch {
	case len(items)+len(fields) == 0 || !v.IsValid() || marshalsItself(v.Type()):
	case v.Kind() == reflect.Slice:
		for i, item := range items {
			dropUnset(v.Index(i), item)
		}
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for key, value := range v.Seq2() {
			dropUnset(value, fields[key.String()])
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "" && field.Anonymous {
				dropUnset(value, fields)
				continue
			} else if name == "" {
				name = field.Name
			}
			dropUnset(value, fields[name])
			inner, _ := fields[name].(map[string]any)
			if fields[name] == nil || value.Kind() == reflect.Struct && value.IsZero() && len(inner) == 0 && strings.Contains(options, "omitempty") {
				delete(fields, name)
			}
		}
	}
}

func decoded(t *testing.T, text []byte) (v any) {
	t.Helper()
	if err := utiljson.Unmarshal(text, &v); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func checkSorted(t *testing.T, v *Value) {
	t.Helper()
	for i := range v.Parts {
		if checkSorted(t, &v.Parts[i]); v.Kind == Object && v.Field(v.Parts[i].Name) != &v.Parts[i] {
			t.Fatalf("%q is not found in %s", v.Parts[i].Name, v.AppendJSON(nil))
		}
	}
}

func checkAgainstLibrary(t *testing.T, value any, content Content) {
	t.Helper()
	text, err := json.Marshal(value)
	b := NewBuilder()
	defer b.Release()
	tree, treeErr := b.Of(value, content)
	if err = errors.Join(err, treeErr); err != nil {
		t.Fatal(err)
	}
	want := decoded(t, text)
	if content == Set {
		dropUnset(reflect.ValueOf(value), want)
	}
	if checkSorted(t, &tree); !reflect.DeepEqual(decoded(t, b.JSON(tree)), want) {
		text, err = json.Marshal(want)
		t.Fatalf("%T, content %d:\n got %s\nwant %s, %v", value, content, b.JSON(tree), text, err)
	}
}

func TestEveryBuiltInKindIsWhatEncodingJSONWrites(t *testing.T) {
	for _, goType := range scheme.Scheme.AllKnownTypes() {
		if _, ok := reflect.New(goType).Interface().(metav1.ObjectMetaAccessor); !ok {
			continue
		}
		for seed := range int64(5) {
			obj := reflect.New(goType).Interface()
			if seed > 0 {
				fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(seed), scheme.Codecs).NilChance(0.15*float64(seed)).NumElements(0, 2).
					Funcs(func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"b":null,"a":1.5}`) }).Fill(obj)
			}
			checkAgainstLibrary(t, obj, All)
			checkAgainstLibrary(t, obj, Set)
		}
	}
}

type (
	left struct {
		Tie, Hidden, Deep string
		Loses             int8
	}
	Right struct {
		*Right
		Tie  string
		Wins int8 `json:"Loses"`
	}
	onPointer struct{ N int8 }
	odd       int8
	letter    byte

	awkward struct {
		left
		*Right
		odd
		Hidden   bool
		Never    string `json:"-"`
		Dash     string `json:"-,"` //nolint:staticcheck // The odd name is the point.
		Quoted   *int32 `json:"quoted,string"`
		Twice    string `json:"twice,string"`
		Unquoted []int8 `json:"unquoted,string"` //nolint:staticcheck // JSON ignores the option here
		Floats   [2]float32
		Unsigned uint32 `json:",omitempty"`
		Bytes    []byte
		Letters  []letter
		ByNumber map[int8]string
		Unowned  map[string]onPointer
		Owned    []onPointer
		Odd      odd  `json:",omitzero"`
		OddAt    *odd `json:",omitzero"`
		Odds     map[string]struct {
			Odd odd `json:",omitzero"`
		}
		Zero struct{ A, B bool } `json:",omitzero"`
		Next *awkward            `json:"next,omitempty"`
	}
)

func (p *onPointer) MarshalJSON() ([]byte, error) { return json.Marshal([]int8{p.N}) }
func (o *odd) IsZero() bool                       { return *o%2 == 0 }
func (l letter) MarshalText() ([]byte, error)     { return []byte{'a' + byte(l)%26}, nil }

func TestAwkwardTypesAreWhatEncodingJSONWrites(t *testing.T) {
	for seed := range int64(300) {
		var v awkward
		randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).MaxDepth(6).Fill(&v)
		v.left, v.Twice = left{"tie", "hidden", "deep", 1}, `a"b`
		for a := v.Next; a != nil; a = a.Next {
			a.Twice = "" // which the library escapes in more places
		}
		checkAgainstLibrary(t, &v, All)
		checkAgainstLibrary(t, v, All)
	}
	checkAgainstLibrary(t, map[string]any{
		"a": []any{nil, 1.5, int64(-7), json.Number("12"), "\xff", []string(nil), map[string]any(nil), (*time.Time)(nil)},
		"b": netip.MustParseAddr("127.0.0.1"), "c": json.RawMessage(` {"b": 1, "a": 2, "b": 3}`),
	}, All)
}

func TestWhatJSONCannotHoldIsAnError(t *testing.T) {
	loop, ring := map[string]any{}, &awkward{}
	loop["a"], loop["b"], ring.Next = loop, loop, ring
	b := NewBuilder()
	defer b.Release()
	for i, value := range []any{loop, ring, []any{func() {}}, json.RawMessage("{")} {
		if _, err := b.Of(value, All); err == nil {
			t.Errorf("value %d gave no error", i)
		}
		if v, err := b.Of([]int{1}, All); err != nil || string(b.JSON(v)) != "[1]" {
			t.Errorf("after value %d: %s, %v", i, b.JSON(v), err)
		}
	}
}

func TestFieldsAreChosenReplacedAndRemoved(t *testing.T) {
	b := NewBuilder()
	defer b.Release()
	for _, value := range []any{&struct{ A, B, C, D int }{1, 2, 3, 4}, map[string]any{"A": 1, "B": 2, "C": 3, "D": 4}, json.RawMessage(`{"D":4,"C":3,"B":2,"A":1}`)} {
		v, err := b.FieldsOf(value, Set, func(name string) bool { return name != "B" })
		edited := b.With(v, Text("D", "x"), None.Named("A"), None.Named("Z"), Text("B", "y"))
		if got := string(edited.AppendJSON(v.AppendJSON(nil))); err != nil || got != `{"A":1,"C":3,"D":4}{"B":"y","C":3,"D":"x"}` {
			t.Errorf("%T: got %s, %v", value, got, err)
		}
	}
}

func TestYAMLReadsEachCharacterBack(t *testing.T) {
	var all []rune
	for r := range rune(0x10100) {
		if !unicode.Is(unicode.Cs, r) {
			all = append(all, r, ' ')
		}
	}
	var got string
	want := Text("", string(all))
	if err := yaml.Unmarshal(want.AppendJSON(nil), &got); err != nil || got != want.Text {
		t.Errorf("the text has changed, with the error %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{`{"b":[1.50,-2,1e400],"a":{}}`, `{"b":[1e3, true ,null],"a":"\u00e9\n","b":0}`, "\"\xff\"", `12`, `[}`, `[,`, `{"a"`, `nul`, ``} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		b := NewBuilder()
		defer b.Release()
		tree, err := b.Parse(text)
		var want, got any
		if json.Unmarshal(text, &want) != nil {
			return
		}
		written := slices.Clone(b.JSON(tree))
		again, againErr := b.Parse(written)
		if checkSorted(t, &tree); errors.Join(err, againErr, json.Unmarshal(written, &got)) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s and the error %v", written, err)
		}
		if Compare(&tree, &again) != 0 || !bytes.Equal(b.JSON(again), written) {
			t.Errorf("%s has become %s", written, b.JSON(again))
		}
	})
}
