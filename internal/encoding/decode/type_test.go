package decode

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"math/rand"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"github.com/vane/vane/internal/encoding/compactjson"
	"github.com/vane/vane/internal/encoding/raw"
)

var awkwardKind = schema.GroupVersionKind{Group: "test.example", Version: "v1", Kind: "Awkward"}

func mustEqual(t *testing.T, what string, want, got runtime.Object) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("%s: %s", what, diff.Diff(want, got))
	}
}

func TestEveryBuiltInKindReadsAsKubernetesDecodesIt(t *testing.T) {
	kinds := 0
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if _, ok := reflect.New(goType).Interface().(metav1.ObjectMetaAccessor); !ok {
			continue
		}
		kinds++
		typed := For(kind, reflect.New(goType).Interface().(runtime.Object))
		if typed.Form() != raw.AsProtobuf {
			t.Errorf("%s would not be watched as protobuf", kind)
		}
		// The target keeps its last content, which a read must replace.
		target := typed.New()
		for seed := range int64(5) {
			filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(seed), scheme.Codecs).NilChance(0.3).NumElements(0, 2)
			obj := typed.New()
			filler.Funcs(func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"a":1}`) }).Fill(obj)
			typed.SetKind(obj)
			for _, info := range scheme.Codecs.SupportedMediaTypes() {
				if info.MediaType != runtime.ContentTypeYAML {
					checkAgainst(t, info.Serializer, typed, obj, target)
				}
			}
		}
	}
	if kinds < 100 {
		t.Errorf("only %d kinds were checked", kinds)
	}
}

// checkAgainst compares every way to read obj with what the serializer decodes.
func checkAgainst(t *testing.T, serializer runtime.Serializer, typed *Type, obj, target runtime.Object) {
	body, err := runtime.Encode(serializer, obj)
	want := typed.New()
	if err == nil {
		_, _, err = serializer.Decode(body, nil, want)
	}
	object, openErr := raw.Unwrap(body)
	if err := errors.Join(err, openErr, typed.Decode(object, target)); err != nil {
		t.Fatalf("%s: %v", typed.Kind(), err)
	}
	typed.SetKind(want)
	mustEqual(t, typed.Kind().String(), want, target)

	wantPartial := &metav1.PartialObjectMetadata{TypeMeta: typed.declared}
	wantPartial.ObjectMeta = *want.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
	partial := &metav1.PartialObjectMetadata{}
	if err := For(typed.Kind(), partial).Decode(object.OnlyMetadata(), partial); err != nil {
		t.Fatal(err)
	}
	mustEqual(t, "as metadata", wantPartial, partial)

	bare, err := typed.Metadata(object)
	wantBare := typed.New()
	typed.SetKind(wantBare)
	wantPartial.ManagedFields = nil
	*wantBare.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) = wantPartial.ObjectMeta
	if err != nil {
		t.Fatal(err)
	}
	mustEqual(t, "with only metadata", wantBare, bare)

	if object.Encoding == raw.Protobuf {
		if !new(decoder).message(typed.protoPlan, object.Data, refTo(reflect.ValueOf(typed.New()))) {
			t.Fatalf("%s: the plan gave up, so the comparison tested only the fallback", typed.Kind())
		}
	} else {
		if d := newDecoder(object); !typed.plan()(d, refTo(reflect.ValueOf(typed.New()))) {
			t.Fatalf("%s: the plan gave up at %v, so the comparison tested only the fallback", typed.Kind(), d.path)
		}
		wantLoose, loose := &unstructured.Unstructured{}, &unstructured.Unstructured{}
		if err := errors.Join(wantLoose.UnmarshalJSON(body), For(typed.Kind(), loose).Decode(object, loose)); err != nil {
			t.Fatal(err)
		}
		mustEqual(t, "unstructured", wantLoose, loose)
	}
}

func FuzzJSONReadsAsKubernetesDecodesIt(f *testing.F) {
	for _, sample := range awkwardSamples {
		f.Add([]byte(sample))
	}
	f.Add([]byte(`{"metadata":{"managedFields":[{"fieldsV1":{"f:spec":{"f:replicas":{}},"k:{\"a\":1}":{".":{}}}}]},"fieldsV1":{"a":{"number":1.5,"text":"\u00e9"}}}`))
	typed := For(awkwardKind, &awkward{})
	var vocabulary compactjson.Vocabulary
	var family uint64
	f.Fuzz(func(t *testing.T, data []byte) {
		var scratch []byte
		got := &awkward{hidden: "stale"}
		// Strings and parts of field sets become symbols, until the table is full.
		object := raw.Object{Encoding: raw.CompactJSON}
		for range 7 {
			family++
			scratch, object.Symbols = vocabulary.Append(nil, data, family)
		}
		object.Data = scratch
		err := typed.Decode(object, got)
		gotLoose, looseErr := decodeUnstructured(object)
		if !stdjson.Valid(data) || bytes.Contains(data, []byte("panic")) {
			return
		}
		clear(scratch) // the results must not point into it

		want := &awkward{}
		wantErr := json.Unmarshal(data, want)
		if typed.SetKind(want); wantErr != nil {
			want = &awkward{}
		}
		if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(want, got) {
			t.Errorf("%s:\ngot  %+v, %v\nwant %+v, %v", data, got, err, want, wantErr)
		}
		var wantLoose map[string]any
		if wantErr := json.Unmarshal(data, &wantLoose); (looseErr == nil) != (wantErr == nil) || wantErr == nil && !reflect.DeepEqual(wantLoose, gotLoose) {
			t.Errorf("%s, unstructured:\ngot  %v, %v\nwant %v, %v", data, gotLoose, looseErr, wantLoose, wantErr)
		}
	})
}

func TestAnErrorNamesTheField(t *testing.T) {
	typed := For(awkwardKind, &awkward{})
	for data, want := range map[string]string{
		`{"children":[{},{"sizes":{"cpu":"plenty"}}]}`: "field children[1].sizes.cpu: quantities must match",
		`{"small":"one"}`:    "field small: ",
		`{"keeper":"panic"}`: "panicked: as asked",
	} {
		if err := typed.Decode(raw.Object{Data: []byte(data)}, &awkward{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", data, err, want)
		}
	}
}

func TestMetadataSurvivesABadSpec(t *testing.T) {
	got, err := For(awkwardKind, &awkward{}).Metadata(raw.Object{Data: []byte(`{"metadata":{"name":"a"},"size":"plenty"}`)})
	if err != nil || got.(*awkward).Name != "a" || got.(*awkward).Kind != "Awkward" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEncodeSaysWhenBytesLoseSomething(t *testing.T) {
	pods := For(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{})
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	pods.SetKind(pod)
	if encoded, err := pods.Encode(pod); err != nil || !pods.Gives(encoded, pod) {
		t.Errorf("a plain Pod: %v", err)
	}
	pod.CreationTimestamp = metav1.Unix(1, 500)
	if encoded, err := pods.Encode(pod); err != nil || pods.Gives(encoded, pod) {
		t.Errorf("a time with nanoseconds: %v", err)
	}
}

func FuzzProtobufReadsAsGeneratedCodeDecodesIt(f *testing.F) {
	for seed := range int64(8) {
		pod := &corev1.Pod{}
		fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(seed), scheme.Codecs).NilChance(0.6).NumElements(0, 2).Fill(pod)
		data, err := pod.Marshal()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
		f.Add(append(data, data...)) // a repeated message is merged into the first
		f.Add(append(data, "\xa2\x06\x03new"...))
		f.Add(data[:len(data)/2])
	}
	pods := For(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{})
	f.Fuzz(func(t *testing.T, data []byte) {
		scratch, got, want := bytes.Clone(data), &corev1.Pod{}, &corev1.Pod{}
		err, wantErr := pods.Decode(raw.Object{Encoding: raw.Protobuf, Data: scratch}, got), want.Unmarshal(data)
		clear(scratch)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, want %v", err, wantErr)
		}
		if pods.SetKind(want); err == nil {
			mustEqual(t, "Pod", want, got)
		}
	})
}
