package jsonedit

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// decoded is the reference for what a document says.
func decoded(t rapid.TB, text []byte) (tree any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil || !json.Valid(text) {
		t.Fatalf("%q is not JSON: %v", text, err)
	}
	return tree
}

func assertSameJSON(t rapid.TB, got []byte, want string) {
	t.Helper()
	if diff := cmp.Diff(decoded(t, []byte(want)), decoded(t, got)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// sample says which keys of the tests' documents are optional structs: t, u and v have a required
// field, and o has none.
type sample struct {
	Inlined `json:",inline"`
	T       struct {
		strict
		U strict `json:"u,omitempty"`
		V strict `json:"v,omitempty"`
	} `json:"t,omitempty"`
	Open struct {
		U strict `json:"u,omitempty"`
	} `json:"o,omitempty"`
	Required struct{}           `json:"r"`
	List     []sample           `json:"l,omitempty"`
	Map      map[string]*sample `json:"m,omitempty"`
}

type Inlined struct {
	*Inlined
	U strict `json:"u,omitempty"`
}

type strict struct {
	B int `json:"b"`
}

func replay(t *testing.T, original, before, after string, prune bool) []byte {
	t.Helper()
	got, err := Edit{Before: []byte(before), After: []byte(after), Type: reflect.TypeFor[*sample](), Prune: prune}.Replay([]byte(original))
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestReplayChangesOnlyWhatTheEditChanged(t *testing.T) {
	// In each original, "x" is a field that the Go type lacks.
	for name, tc := range map[string]struct{ original, before, after, want string }{
		"spelling and unknown fields stay": {
			`{"size":"4000m","x":1}`, `{"size":"4","t":{}}`, `{"size":"4","t":{},"a":1}`, `{"size":"4000m","x":1,"a":1}`},
		"a missing parent is created": {
			`{}`, `{"t":{"u":{},"v":{}}}`, `{"t":{"u":{"a":1},"v":{}}}`, `{"t":{"u":{"a":1}}}`},
		"a null parent is replaced": {
			`{"t":null}`, `{"t":{}}`, `{"t":{"a":1}}`, `{"t":{"a":1}}`},
		"a created parent has its required fields": {
			`{}`, `{"t":{"a":0,"b":"","c":null}}`, `{"t":{"a":1,"b":"","c":null}}`, `{"t":{"a":1,"b":""}}`},
		"required fields are added at every depth, and optional structs that have one at none": {
			`{"b":null,"t":null,"l":[{}],"m":{"k":{}}}`, `{"b":0,"t":{},"r":{},"l":[{"b":0,"u":{}}],"m":{"k":{"b":0,"t":{"b":0}}}}`,
			`{"a":1,"b":0,"t":{},"r":{},"l":[{"b":0,"u":{}}],"m":{"k":{"b":0,"t":{"b":0}}}}`, `{"a":1,"b":0,"t":null,"r":{},"l":[{"b":0}],"m":{"k":{"b":0}}}`},
		"an optional struct without required fields is added, for the schema's defaults": {
			`{}`, `{"o":{"u":{"b":0}}}`, `{"a":1,"o":{"u":{"b":0}}}`, `{"a":1,"o":{}}`},
		"an empty object that the edit adds is kept": {
			`{}`, `{"t":{}}`, `{"t":{"emptyDir":{}}}`, `{"t":{"emptyDir":{}}}`},
		"an omitted zero is overwritten": {
			`{"a":0,"m":{"x":1}}`, `{}`, `{"a":2,"m":{"k":"v"}}`, `{"a":2,"m":{"x":1,"k":"v"}}`},
		"a cleared field is removed": {
			`{"a":1,"x":1}`, `{"a":1,"b":0}`, `{}`, `{"x":1}`},
		"a value becomes null": {
			`{"a":[1]}`, `{"a":[1]}`, `{"a":null}`, `{"a":null}`},
		"large integers keep their digits": {
			`{"a":9007199254740992}`, `{"a":9007199254740992}`, `{"a":9007199254740993}`, `{"a":9007199254740993}`},
		"an item is prepended and the others are edited": {
			`[{"name":"a","x":1},{"name":"b","x":2}]`, `[{"name":"a"},{"name":"b"}]`,
			`[{"name":"n"},{"name":"a","p":1},{"name":"b","p":1}]`,
			`[{"name":"n"},{"name":"a","p":1,"x":1},{"name":"b","p":1,"x":2}]`},
		"nameless items are edited and one is prepended": {
			`[{"port":1,"x":1},{"port":2,"x":2}]`, `[{"port":1},{"port":2}]`,
			`[{"port":9,"p":1},{"port":1,"p":1},{"port":2,"p":1}]`,
			`[{"port":9,"p":1},{"port":1,"p":1,"x":1},{"port":2,"p":1,"x":2}]`},
		"items are sorted": {
			`["2000m","1000m"]`, `["2","1"]`, `["1","2"]`, `["1000m","2000m"]`},
		"an item is removed": {
			`[{"v":1,"x":1},{"v":2,"x":2}]`, `[{"v":1},{"v":2}]`, `[{"v":2}]`, `[{"v":2,"x":2}]`},
		"the first of two equal items is edited": {
			`[{"x":1},{"x":2}]`, `[{},{}]`, `[{"v":1},{}]`, `[{"v":1,"x":1},{"x":2}]`},
		"an item is renamed in place": {
			`[{"name":"A","x":1}]`, `[{"name":"A"}]`, `[{"name":"a"}]`, `[{"name":"a","x":1}]`},
		"an item changes beyond recognition and another is appended": {
			`[{"port":1,"x":1}]`, `[{"port":1}]`, `[{"port":2},{"port":3}]`, `[{"port":2,"x":1},{"port":3}]`},
		"a list that the type reshapes is replaced": {
			`["a","a"]`, `["a"]`, `["a","b"]`, `["a","b"]`},
	} {
		t.Run(name, func(t *testing.T) {
			assertSameJSON(t, replay(t, tc.original, tc.before, tc.after, false), tc.want)
		})
	}
}

func TestPruneRemovesAndAddsNoOptionalStructWithARequiredField(t *testing.T) {
	const encoded = `{"size":"4","t":{},"l":[{"a":1}]}`
	assertSameJSON(t, replay(t, `{"x":1,"size":"4000m","l":[{"a":1,"x":1}]}`, encoded, encoded, true), `{"size":"4000m","l":[{"a":1}]}`)
}

// Where the Go type loses nothing, the result is the edited value.
func FuzzReplayOnALosslessType(f *testing.F) {
	f.Add(`{"a":[{"name":"x"},{"b":[1,{}]},3]}`, `{"a":[{"b":[{"c":null},1]},{"name":"x","d":{}}]}`)
	f.Add(`[[1],{"a":1},null]`, `[{"a":{}},[2,1]]`)
	f.Fuzz(func(t *testing.T, before, after string) {
		if json.Valid([]byte(before)) && json.Valid([]byte(after)) {
			assertSameJSON(t, replay(t, before, before, after, false), after)
		}
	})
}
