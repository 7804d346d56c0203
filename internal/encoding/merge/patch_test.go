package merge

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4" // as in the API server
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func randomTree(r *rand.Rand, depth int, nulls bool) tree {
	t := tree{}
	for range r.IntN(4) {
		key := []string{"a", "b", "~/", "c"}[r.IntN(4)]
		switch choice := r.IntN(6); {
		case choice < 3 && depth > 0:
			t[key] = randomTree(r, depth-1, nulls)
		case choice == 3 && nulls:
			t[key] = nil
		case choice == 4:
			t[key] = []any{"<", randomTree(r, 0, nulls)}
		default:
			t[key] = r.IntN(2)
		}
	}
	return t
}

func encoded(t *testing.T, value tree) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The JSON patch does what the merge patch does to the object that it was fitted to. To any other
// it does the same, or fails.
func TestAJSONPatchEqualsItsMergePatch(t *testing.T) {
	r, fitOthers := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		body, stored := encoded(t, randomTree(r, 3, true)), encoded(t, randomTree(r, 3, false))
		fitted, err := Patch{Body: body}.Fit(Source{Stored: stored})
		if err != nil {
			t.Fatal(err)
		}
		text, _, _ := fitted.JSONPatch("")
		steps, err := jsonpatch.DecodePatch(text)
		if err != nil {
			t.Fatal(err)
		}
		for i, document := range [][]byte{stored, encoded(t, randomTree(r, 3, false))} {
			got, err := steps.Apply(document)
			// An empty change to an object that was there is no step.
			if i == 1 && (err != nil || bytes.Contains(body, []byte("{}"))) {
				continue
			}
			fitOthers += i
			want, _ := jsonpatch.MergePatch(document, body)
			var gotTree, wantTree tree
			err = errors.Join(err, json.Unmarshal(got, &gotTree), json.Unmarshal(want, &wantTree))
			pruneNulls(wantTree) // which the library forgets where a list replaces an object
			if err != nil || !reflect.DeepEqual(gotTree, wantTree) {
				t.Fatalf("%s as %s turns %s into %s, %v, want %s", body, text, document, got, err, want)
			}
		}
	}
	if fitOthers < 500 {
		t.Errorf("only %d patches fit another object", fitOthers)
	}
}

func FuzzFit(f *testing.F) {
	f.Add([]byte(`{"metadata":{"finalizers":["b"],"labels":null},"spec":{"l":[1]}}`), []byte(`{"metadata":{"finalizers":["a"],"labels":{"a":"b"}}}`))
	f.Fuzz(func(t *testing.T, body, stored []byte) {
		goType := reflect.TypeFor[*metav1.PartialObjectMetadata]()
		fitted, err := Patch{Body: body, Edited: body, Base: stored, Type: goType}.Fit(Source{Stored: stored, Type: goType})
		if err != nil {
			return
		}
		if text, _, err := fitted.JSONPatch("uid"); err != nil || !json.Valid(text) {
			t.Errorf("got %s, %v", text, err)
		}
	})
}
