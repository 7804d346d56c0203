package merge

import (
	"bytes"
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

// level has no valid zero value.
type level int

func (l level) MarshalJSON() ([]byte, error) {
	if l == 0 {
		return nil, errors.New("no level")
	}
	return json.Marshal(int(l))
}

// link panics if its zero value is encoded.
type link struct{ To *string }

func (l link) MarshalJSON() ([]byte, error) { return json.Marshal(struct{ To string }{*l.To}) }

type required[T any] struct {
	metav1.PartialObjectMetadata
	Spec   T            `json:"spec"`
	Status []narrowPart `json:"status"`
}

func TestUnknownFieldsStayBesideAMemberWithoutAZeroValue(t *testing.T) {
	for spec, goType := range map[string]reflect.Type{`1`: reflect.TypeFor[*required[level]](), `{"To":"a"}`: reflect.TypeFor[*required[link]]()} {
		document := func(status string) []byte {
			return []byte(`{"metadata":{"uid":"u"},"spec":` + spec + `,"status":` + status + `}`)
		}
		source, edited := Source{Stored: document(`[{"b":1,"unknown":1}]`), Type: goType}, document(`[{"b":1},{"b":2}]`)
		if got, err := source.Restore(edited, true); err != nil || !bytes.Contains(got, []byte("unknown")) {
			t.Errorf("an update of %s is %s, %v", goType, got, err)
		}
		fitted, err := Patch{Body: []byte(`{"status":[{"b":1},{"b":2}]}`), Base: document(`[{"b":1}]`), Edited: edited, Type: goType}.Fit(source)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := fitted.MergePatch(); err != nil || !bytes.Contains(got, []byte("unknown")) {
			t.Errorf("a patch of %s is %s, %v", goType, got, err)
		}
	}
}
