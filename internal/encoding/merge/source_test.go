package merge

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// narrow lacks some of a random tree's keys, and always writes others.
type narrow struct {
	metav1.PartialObjectMetadata
	Spec   *narrowPart `json:"spec,omitempty"`
	Status narrowPart  `json:"status"`
}

type narrowPart struct {
	B any `json:"b"`
	A any `json:"a,omitempty"`
}

func TestPassingOverUntouchedMembersChangesNothing(t *testing.T) {
	r, passedOver := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		metadata := tree{"name": "n", "uid": "u", "resourceVersion": "1", "managedFields": []any{tree{"manager": "m"}}}
		document := tree{"apiVersion": "v1", "kind": "Narrow", "metadata": metadata}
		for _, key := range []string{"spec", "status", "unknown"}[:1+r.IntN(3)] {
			document[key] = []tree{randomTree(r, 2, true), {"a": 1, "b": randomTree(r, 1, true)}}[r.IntN(2)]
		}
		if r.IntN(4) == 0 {
			metadata["unknown"] = 1
		}
		source, value := Source{Stored: encoded(t, document), Type: reflect.TypeFor[*narrow]()}, &narrow{}
		err := json.Unmarshal(source.Stored, value)
		[]func(){
			func() {},
			func() { value.Spec = nil },
			func() { value.Spec.A = randomTree(r, 1, false) },
			func() { value.Status.B = randomTree(r, 1, false) },
			func() { value.Labels = map[string]string{"a": "b"} },
			func() { value.ManagedFields = nil },
		}[r.IntN(6)]()
		edited, encodeErr := json.Marshal(value)
		fill := r.IntN(2) == 0
		got, gotErr := source.Restore(edited, fill)
		want, wantErr := source.restore(edited, fill)
		var gotTree, wantTree tree
		err = errors.Join(err, encodeErr, gotErr, wantErr, json.Unmarshal(got, &gotTree), json.Unmarshal(want, &wantTree))
		if err != nil || !reflect.DeepEqual(gotTree, wantTree) {
			t.Fatalf("%s in %s gives %s, %v, want %s", edited, source.Stored, got, err, want)
		}
		if string(got) != string(want) {
			passedOver++ // which shows in the order of the members
		}
	}
	if passedOver < 500 {
		t.Errorf("only %d edits took the short way", passedOver)
	}
}
