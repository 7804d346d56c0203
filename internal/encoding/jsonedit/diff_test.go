package jsonedit

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gomodules.xyz/jsonpatch/v2"
	applier "gopkg.in/evanphx/json-patch.v4"
	"pgregory.net/rapid"
)

// sameAsLibrary compares with the library whose patches handlers' tests expect. It walks
// objects in no fixed order, so the operations are compared as a set.
func sameAsLibrary(from, to []byte) (difference string) {
	sorted := func(patch []jsonpatch.Operation, err error) []string {
		if err != nil {
			return []string{err.Error()}
		}
		var lines []string
		for _, op := range patch {
			var plain any // which spells numbers alike
			_ = json.Unmarshal([]byte(op.Json()), &plain)
			line, _ := json.Marshal(plain)
			lines = append(lines, string(line))
		}
		return slices.Sorted(slices.Values(lines))
	}
	return cmp.Diff(sorted(jsonpatch.CreatePatch(from, to)), sorted(Diff(from, to)))
}

func drawTree(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth == 0 || kind == 0:
		return rapid.SampledFrom([]any{nil, true, false, 0, 1.5, "", "a", "<é>"}).Draw(t, "scalar")
	case kind == 1:
		items := make([]any, rapid.IntRange(0, 4).Draw(t, "items"))
		for i := range items {
			items[i] = drawTree(t, depth-1)
		}
		return items
	}
	fields := map[string]any{}
	for _, key := range []string{"a", "b", "c", "d", "e", "f", "0", "a/b", "~1", "<"} {
		if rapid.IntRange(0, 3).Draw(t, key) > 0 {
			fields[key] = drawTree(t, depth-1)
		}
	}
	return fields
}

func TestDiffMakesThePatchThatHandlersExpectAndTheServerCanApply(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		from, _ := json.MarshalIndent(map[string]any{"root": drawTree(t, 3)}, "", " ")
		to, _ := json.Marshal(map[string]any{"root": drawTree(t, 3)})
		if diff := sameAsLibrary(from, to); diff != "" {
			t.Fatalf("(-library +ours):\n%s", diff)
		}
		assertSameJSON(t, applyDiff(t, from, to), string(to))
	})
}

func applyDiff(t rapid.TB, from, to []byte) []byte {
	operations, err := Diff(from, to)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		t.Fatal(err)
	}
	if len(encoded) > 2*freePathBytes {
		t.Fatal("the patch has ", len(encoded), " bytes")
	}
	patch, err := applier.DecodePatch(encoded)
	if err == nil {
		from, err = patch.Apply(from)
	}
	if err != nil {
		t.Fatal(err)
	}
	return from
}

// No one field's paths are long enough to be replaced, but those of all together are.
func TestManyLongPathsReplaceEvenTheWholeDocument(t *testing.T) {
	fields := map[string][]bool{}
	for _, letter := range strings.Split("abcdefgh", "") {
		fields[strings.Repeat(letter, 1000)] = make([]bool, 900)
	}
	from, _ := json.Marshal(fields)
	to := strings.ReplaceAll(string(from), "false", "true")
	assertSameJSON(t, applyDiff(t, from, []byte(to)), to)
}

func FuzzDiff(f *testing.F) {
	f.Add(`{"a":1,"a":[2,{"\u0062":"\ud83d\ude00"}]}`, ` {"a": [2, {"b": "😀"}, -0.5e1], "": null} `)
	f.Add(`1`, "\"\xff\"")
	f.Add(`{}`, `{`)
	f.Fuzz(func(t *testing.T, from, to string) {
		if !json.Valid([]byte(from)) || !json.Valid([]byte(to)) {
			if _, err := Diff([]byte(from), []byte(to)); err == nil {
				t.Error("no error")
			}
		} else if diff := sameAsLibrary([]byte(from), []byte(to)); diff != "" && len(from)+len(to) < 1000 {
			t.Errorf("(-library +ours):\n%s", diff)
		}
	})
}
