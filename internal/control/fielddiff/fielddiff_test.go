package fielddiff

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

func between(t testing.TB, before, after string) *Diff {
	t.Helper()
	d, err := Between(&unstructured.Unstructured{Object: decodeObject([]byte(before))}, &unstructured.Unstructured{Object: decodeObject([]byte(after))})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestChangedPaths(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`{metadata: {resourceVersion: "1", generation: 1}}`, `{metadata: {resourceVersion: "2", generation: 2}}`, `[]`},
		{`{spec: {a: 1, b: 1}}`, `{spec: {a: 2, c: 1}}`, `[spec.a spec.b spec.c]`},
		{`{metadata: {}}`, `{metadata: {labels: {a.io/b: v}}}`, `[metadata.labels["a.io/b"]]`},
		{`{l: [{a: 1}, {a: 1}]}`, `{l: [{a: 1}, {a: 2}]}`, `[l[1].a]`},
		{`{l: [1]}`, `{l: [1, 2]}`, `[l]`},
		{`{a: {b: 1}}`, `{a: 1}`, `[a]`},
		{`{}`, `{emptyDir: {}}`, `[emptyDir]`},
	} {
		if got := fmt.Sprint(between(t, c.before, c.after).Paths); got != c.want {
			t.Errorf("%s → %s: got %s, want %s", c.before, c.after, got, c.want)
		}
	}
}

func TestPathsWithinAPatch(t *testing.T) {
	const two = `{c: [{type: A, m: a}, {type: B, m: b}]}`
	merge, strategic := types.MergePatchType, types.StrategicMergePatchType
	for name, c := range map[string]struct {
		patchType                  types.PatchType
		patch, before, after, want string
	}{
		"set":                   {merge, `{"s":{"a":2}}`, `{s: {a: 1, b: 1}}`, `{s: {a: 2, b: 2}}`, `[s.a]`},
		"other value":           {merge, `{"s":{"a":3}}`, `{s: {a: 1}}`, `{s: {a: 2}}`, `[]`},
		"removed with parent":   {merge, `{"s":null}`, `{s: {a: 1}}`, `{}`, `[s.a]`},
		"zero value left out":   {merge, `{"s":{"a":""}}`, `{s: {a: x}}`, `{}`, `[s.a]`},
		"list replaced":         {merge, `{"l":[2]}`, `{l: [1, 2]}`, `{l: [2]}`, `[l]`},
		"our element":           {strategic, `{"c":[{"type":"B","m":"x"}]}`, two, `{c: [{type: A, m: a}, {type: B, m: x}]}`, `[c[1].m]`},
		"another's element":     {strategic, `{"c":[{"type":"B","m":"b"}]}`, two, `{c: [{type: A, m: x}, {type: B, m: b}]}`, `[]`},
		"element added":         {strategic, `{"c":[{"type":"C"}]}`, two, `{c: [{type: A, m: a}, {type: B, m: b}, {type: C}]}`, `[c]`},
		"element deleted":       {strategic, `{"c":[{"type":"B","$patch":"delete"}]}`, two, `{c: [{type: A, m: a}]}`, `[c]`},
		"apply as YAML":         {types.ApplyPatchType, "s:\n  a: 2\n", `{s: {a: 1}}`, `{s: {a: 2}}`, `[s.a]`},
		"JSON patch":            {types.JSONPatchType, `[{"op":"test","path":"/b"},{"op":"add","path":"/a~1x"}]`, `{b: 1}`, `{a/x: 1, b: 2}`, `[["a/x"]]`},
		"JSON patch, by index":  {types.JSONPatchType, `[{"op":"replace","path":"/c/1/m"}]`, two, `{c: [{type: A, m: x}, {type: B, m: x}]}`, `[c[1].m]`},
		"unreadable":            {merge, `{`, `{a: 1}`, `{}`, `[]`},
		"unreadable JSON patch": {types.JSONPatchType, `{}`, `{a: 1}`, `{}`, `[]`},
	} {
		if got := fmt.Sprint(between(t, c.before, c.after).Within(c.patchType, []byte(c.patch))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

const managed = `metadata: {managedFields: [
  {manager: first, time: "2026-01-01T00:00:09Z", fieldsV1: {"f:c": {"k:{\"type\":\"A\"}": {"f:m": {}}}}},
  {manager: second, time: "2026-01-01T00:00:00Z", fieldsV1: {"f:c": {"k:{\"type\":\"B\"}": {"f:m": {}}}}}]}`

func TestManagerIsWhoOwnsTheChangedField(t *testing.T) {
	const before, after = `c: [{type: A, m: a}, {type: B, m: b}]`, `c: [{type: A, m: a}, {type: B, m: x}]`
	if got := between(t, before+"\n"+managed, after+"\n"+managed).Manager(); got != "second" {
		t.Errorf("got %q, want second", got)
	}
	if got := between(t, before, after).Manager(); got != "" {
		t.Errorf("got %q without managedFields", got)
	}
}

func TestEachGroupOfPathsHasItsManager(t *testing.T) {
	const before, after = `c: [{type: A, m: a}, {type: B, m: b}]`, `c: [{type: A, m: x}, {type: B, m: x}]`
	got := between(t, before+"\n"+managed, after+"\n"+managed).ManagersBy(Path.String)
	if got["c[0].m"] != "first" || got["c[1].m"] != "second" {
		t.Errorf("got %v", got)
	}
}

func FuzzWithin(f *testing.F) {
	f.Add(`{"c":[{"m":1}]}`, `{"c":[{"m":2}]}`, `{"c":[{"m":2,"$patch":"delete"}]}`)
	f.Add(`{"a":{"b":1}}`, `{"a":[]}`, `[{"op":"move","from":"/a/b","path":""}]`)
	f.Fuzz(func(t *testing.T, before, after, patch string) {
		d := between(t, before, after)
		if same := between(t, after, after); len(same.Paths) > 0 {
			t.Errorf("an object differs from itself at %v", same.Paths)
		}
		for _, patchType := range []types.PatchType{types.JSONPatchType, types.StrategicMergePatchType} {
			for _, p := range d.Within(patchType, []byte(patch)) {
				if !slices.ContainsFunc(d.Paths, func(changed Path) bool { return slices.Equal(changed, p) }) {
					t.Errorf("%v is within the patch but didn't change", p)
				}
			}
		}
	})
}
