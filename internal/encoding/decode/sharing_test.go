package decode

import (
	"errors"
	"math/rand"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// The members of a family differ in strings of any length, so that the runs they
// have from their base begin and end anywhere.
func TestSiblingsThatShareStringsReadAsKubernetesDecodesThem(t *testing.T) {
	pods := For(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{})
	for _, encoding := range []raw.Encoding{raw.Protobuf, raw.CompactJSON} {
		var compressor compress.Compressor
		shared := 0
		for seed := range int64(12) {
			rng := rand.New(rand.NewSource(seed))
			filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rng, scheme.Codecs).NilChance(0.6).NumElements(0, 2)
			pod, last := &corev1.Pod{}, &corev1.Pod{}
			filler.Fill(pod)
			pod.Spec.SchedulerName = "what-all-siblings-have"
			for member := range byte(40) {
				pod.Name = "pod-" + strings.Repeat("x", rng.Intn(9))
				pod.Spec.NodeName = "a-long-name-of-a-node"[:rng.Intn(20)] + "!"
				pod.Status.Message = "restarted" + strings.Repeat(" again", rng.Intn(30))
				filler.Fill(&pod.Status.Reason)

				object, want := raw.Object{Encoding: encoding}, &corev1.Pod{}
				data, err := pod.Marshal()
				if encoding == raw.Protobuf {
					err = errors.Join(err, want.Unmarshal(data))
				} else {
					data, err = json.Marshal(pod)
					err = errors.Join(err, json.Unmarshal(data, want))
					data, object.Symbols = compressor.Vocabulary.Append(nil, data, uint64(seed))
				}
				pods.SetKind(want)

				buf, got := compress.NewBuffer(), &corev1.Pod{}
				object.Data = compressor.Compress(&compress.Object{Family: uint64(seed), Key: []byte{member}, Data: data}, nil).Decompress(buf)
				_, failure := pods.DecodeSharing(object, buf.Origin(), got)
				if err := errors.Join(err, failure); err != nil {
					t.Fatal(err)
				}
				clear(buf.Origin().Object) // the result must not point into it
				buf.Release()
				mustEqual(t, "a sibling", want, got)
				if reflect.ValueOf(got.Spec.SchedulerName).Pointer() == reflect.ValueOf(last.Spec.SchedulerName).Pointer() {
					shared++
				}
				last = got
			}
		}
		if sharesStrings && shared < 40 {
			t.Errorf("encoding %v: only %d reads shared a string, so the comparison tested little of that", encoding, shared)
		}
	}
}

func TestAGoTypeIsCompiledOnceForAllItsCaches(t *testing.T) {
	compileAgain := func() { For(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{}).plan() }
	if allocations := testing.AllocsPerRun(10, compileAgain); allocations > 20 {
		t.Errorf("another Type of Pods takes %v allocations", allocations)
	}
}

// A symbol's number means something else in each table.
func TestOneTypeReadsObjectsOfManyTables(t *testing.T) {
	maps := For(corev1.SchemeGroupVersion.WithKind("ConfigMap"), &corev1.ConfigMap{})
	texts := []string{`{"metadata":{"name":"a","namespace":"b"}}`, `{"metadata":{"namespace":"b","name":"a"}}`}
	var compressors [2]compress.Compressor
	for round := range 40 {
		object, got := raw.Object{Encoding: raw.CompactJSON}, &corev1.ConfigMap{}
		object.Data, object.Symbols = compressors[round%2].Vocabulary.Append(nil, []byte(texts[round%2]), uint64(round))
		if err := maps.Decode(object, got); err != nil || got.Name != "a" || got.Namespace != "b" {
			t.Fatalf("round %d: got %s/%s, %v", round, got.Namespace, got.Name, err)
		}
	}
}
