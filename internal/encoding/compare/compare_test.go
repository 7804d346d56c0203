package compare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand"
	"reflect"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"github.com/vane/vane/internal/encoding/jsonedit"
)

// edits calls check with seeded objects, each beside a copy in which up to two values at any depth were replaced or cleared.
func edits(t *testing.T, check func(before, after runtime.Object)) {
	for seed := range int64(200) {
		r := rand.New(rand.NewSource(seed))
		filler := fuzzer.FuzzerFor(metafuzzer.Funcs, r, scheme.Codecs).NilChance(0.3).NumElements(0, 2)
		filler.Funcs(func(f *metav1.FieldsV1, c randfill.Continue) {
			f.SetRawString(fmt.Sprintf(`{"f:b":{},"f:%d":{}}`, c.Intn(3)))
		})
		before := []runtime.Object{&appsv1.Deployment{}, &corev1.Service{}, &corev1.Secret{}, &corev1.Node{}}[seed%4]
		filler.Fill(before)
		after := before.DeepCopyObject()
		for range r.Intn(3) {
			change(r, filler, reflect.ValueOf(after).Elem())
		}
		check(before, after)
		check(asUnstructured(t, before), asUnstructured(t, after))
	}
}

func change(r *rand.Rand, filler *randfill.Filler, v reflect.Value) {
	inner := v
	switch {
	case v.Kind() == reflect.Struct && v.NumField() > 0:
		inner = v.Field(r.Intn(v.NumField()))
	case v.Kind() == reflect.Slice && v.Len() > 0:
		inner = v.Index(r.Intn(v.Len()))
	case v.Kind() == reflect.Pointer && !v.IsNil():
		inner = v.Elem()
	}
	switch _, opaque := v.Interface().(json.Marshaler); {
	case !opaque && inner.Type() != v.Type() && inner.CanSet() && r.Intn(8) > 0:
		change(r, filler, inner)
	case r.Intn(3) == 0:
		v.SetZero()
	default:
		filler.Fill(v.Addr().Interface())
	}
}

func asUnstructured(t *testing.T, obj runtime.Object) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	if err := json.Unmarshal(encoded(t, obj), &u.Object); err != nil {
		t.Fatal(err)
	}
	return u
}

func encoded(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatalf("encode a %T: %v", value, err)
	}
	return data
}

func TestComparisonsAgreeWithTheLibraries(t *testing.T) {
	seen := map[bool]int{}
	edits(t, func(before, after runtime.Object) {
		got := Identical(before, after)
		if seen[got]++; got != reflect.DeepEqual(before, after) || Semantically(before, after) != equality.Semantic.DeepEqual(before, after) {
			t.Fatalf("got %v for %s and %s", got, encoded(t, before), encoded(t, after))
		}
	})
	if min(seen[true], seen[false]) < 100 {
		t.Errorf("the answers were one-sided: %v", seen)
	}
}

func TestIdenticalEndsOnValuesThatContainThemselves(t *testing.T) {
	type ring struct{ next, previous *ring }
	a, b := &ring{}, &ring{}
	*a, *b = ring{a, a}, ring{b, b}
	if Identical(a, b) || !Identical(a, a) || !Semantically(a, b) {
		t.Error("two rings are equal, and only the same one is known to be identical")
	}
}

func TestOtherSpellingsAreEqualButNotIdentical(t *testing.T) {
	limits := func(cpu string) *corev1.ResourceRequirements {
		return &corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}
	}
	now := metav1.Now()
	for _, pair := range [][2]any{
		{limits("1"), limits("1000m")},
		{&metav1.ObjectMeta{Labels: map[string]string{}}, &metav1.ObjectMeta{}},
		{&metav1.ObjectMeta{Finalizers: []string{}}, &metav1.ObjectMeta{}},
		{&metav1.ObjectMeta{DeletionTimestamp: &now}, &metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now.UTC()}}},
		{map[string]any{"a": []any{}}, map[string]any{"a": []any(nil)}},
	} {
		if Identical(pair[0], pair[1]) || !Semantically(pair[0], pair[1]) {
			t.Errorf("misjudged %v and %v", pair[0], pair[1])
		}
	}
}

// checkPatch compares the patch between two values with the library's for their whole encodings.
func checkPatch(t *testing.T, base, edited any) (wholeBytes, trimmedBytes int) {
	t.Helper()
	wholeBefore, wholeAfter := encoded(t, base), encoded(t, edited)
	want, wantErr := jsonpatch.CreateMergePatch(wholeBefore, wholeAfter)
	before, after, err := EncodePair(base, edited)
	got, diffErr := jsonedit.MergePatch(before, after)
	if err := errors.Join(wantErr, err, diffErr); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the patch is %s, %v, want %s", got, err, want)
	}
	if !bytes.Equal(encoded(t, base), wholeBefore) || !bytes.Equal(encoded(t, edited), wholeAfter) {
		t.Fatal("an argument was changed")
	}
	return len(wholeAfter), len(after)
}

func TestAPairDiffersAsTheWholeObjectsDo(t *testing.T) {
	var wholeBytes, trimmedBytes int
	edits(t, func(before, after runtime.Object) {
		whole, trimmed := checkPatch(t, before, after)
		wholeBytes, trimmedBytes = wholeBytes+whole, trimmedBytes+trimmed
	})
	if trimmedBytes > wholeBytes*2/3 {
		t.Errorf("%d of %d bytes are left", trimmedBytes, wholeBytes)
	}
}

type terse struct {
	metav1.ObjectMeta `json:"metadata,omitzero"`
}

// sum has a member that depends on two fields.
type sum struct{ A, B []int }

func (s *sum) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int{"n": len(s.A) + len(s.B)})
}

// digit has no encoding for its zero value.
type digit int

func (d digit) MarshalJSON() ([]byte, error) { return []byte("123456789"[:d]), nil }

func TestAPairKeepsWhatItsEncodingDependsOn(t *testing.T) {
	labels := map[string]string{"a": "b"}
	for _, pair := range [][2]any{
		{&terse{metav1.ObjectMeta{Labels: labels, Annotations: labels}}, &terse{metav1.ObjectMeta{Labels: labels}}},
		{&sum{A: []int{1}}, &sum{A: []int{1}, B: []int{1}}},
		{&terse{metav1.ObjectMeta{Labels: labels}}, &metav1.PartialObjectMetadata{}},
		{nil, &terse{}},
		{&struct{ A, B digit }{1, 2}, &struct{ A, B digit }{1, 3}},
	} {
		checkPatch(t, pair[0], pair[1])
	}
}
