package jsonedit

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func assertSameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	docs, err := decode([]byte(want), got)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(docs[0], docs[1]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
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
		"a list that the type reshapes is replaced": {
			`["a","a"]`, `["a"]`, `["a","b"]`, `["a","b"]`},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Replay([]byte(tc.original), []byte(tc.before), []byte(tc.after))
			if err != nil {
				t.Fatal(err)
			}
			assertSameJSON(t, got, tc.want)
		})
	}
}

func TestPruneRemovesAndNeverAdds(t *testing.T) {
	got, err := Prune([]byte(`{"x":1,"size":"4000m","l":[{"a":1,"x":1}]}`), []byte(`{"size":"4","t":{},"l":[{"a":1}]}`))
	if err != nil {
		t.Fatal(err)
	}
	assertSameJSON(t, got, `{"size":"4000m","l":[{"a":1}]}`)
}

// Where the Go type loses nothing, the result is the edited value.
func FuzzReplayOnALosslessType(f *testing.F) {
	f.Add(`{"a":[{"name":"x"},{"b":[1,{}]},3]}`, `{"a":[{"b":[{"c":null},1]},{"name":"x","d":{}}]}`)
	f.Add(`[[1],{"a":1},null]`, `[{"a":{}},[2,1]]`)
	f.Fuzz(func(t *testing.T, before, after string) {
		if _, err := decode([]byte(before), []byte(after)); err != nil {
			return
		}
		got, err := Replay([]byte(before), []byte(before), []byte(after))
		if err != nil {
			t.Fatal(err)
		}
		assertSameJSON(t, got, after)
	})
}
