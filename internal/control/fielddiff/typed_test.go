package fielddiff

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"
)

func TestTypedObjectsHaveThePathsOfTheirWholeContents(t *testing.T) {
	fill := randfill.NewWithSeed(1).NilChance(0.5).NumElements(0, 2).MaxDepth(6).
		Funcs(func(f *metav1.FieldsV1, _ randfill.Continue) { _ = f.UnmarshalJSON([]byte(`{}`)) })
	for i := range 200 {
		before := &corev1.Service{}
		fill.Fill(before)
		after := before.DeepCopy()
		for bit, part := range []any{&after.ObjectMeta, &after.Spec, &after.Status, &after.ManagedFields} {
			if i>>bit&1 == 1 {
				fill.Fill(part)
			}
		}
		was, is := before.DeepCopy(), after.DeepCopy()
		var plain Diff
		if err := plain.take(before, after); err != nil {
			t.Fatal(err)
		}
		plain.compare(nil, plain.before, plain.after)
		if d, err := Between(before, after); err != nil || fmt.Sprint(d.Paths) != fmt.Sprint(plain.Paths) {
			t.Fatalf("case %d: got %v and %v, want %v", i, d, err, plain.Paths)
		}
		if !reflect.DeepEqual(was, before) || !reflect.DeepEqual(is, after) {
			t.Fatalf("case %d: an object was changed", i)
		}
	}
}

// counting counts how often it is marshaled. The zero value panics.
type counting struct{ calls *int }

func (c counting) MarshalJSON() ([]byte, error) {
	*c.calls++
	return json.Marshal("value")
}

type withSpec[Spec any] struct {
	metav1.PartialObjectMetadata `json:",inline"`

	Spec   Spec   `json:"spec"`
	Status string `json:"status"`
}

func statusChange[Spec any](t *testing.T, spec Spec) {
	t.Helper()
	d, err := Between(&withSpec[Spec]{Spec: spec, Status: "a"}, &withSpec[Spec]{Spec: spec, Status: "b"})
	if err != nil || fmt.Sprint(d.Paths) != "[status]" {
		t.Errorf("got %v and %v", d, err)
	}
}

func TestAnUnchangedSpecIsNotConverted(t *testing.T) {
	calls := 0
	if statusChange(t, []counting{{&calls}}); calls != 0 {
		t.Errorf("it was converted %d times", calls)
	}
}

func TestASpecWhoseZeroValuePanicsIsComparedWhole(t *testing.T) { statusChange(t, counting{new(int)}) }
