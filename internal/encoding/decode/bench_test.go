package decode

import (
	"math/rand"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/internal/encoding/compactjson"
	"github.com/vane/vane/internal/encoding/raw"
)

// BenchmarkDecode reads one Pod with random content. Run it with and without the tag vane_safe.
func BenchmarkDecode(b *testing.B) {
	pods, pod := For(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{}), &corev1.Pod{}
	fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.1).NumElements(1, 1).Fill(pod)
	message, err := pod.Marshal()
	if err != nil {
		b.Fatal(err)
	}
	text, err := json.Marshal(pod)
	if err != nil {
		b.Fatal(err)
	}
	for name, object := range map[string]raw.Object{
		"protobuf": {Encoding: raw.Protobuf, Data: message},
		"json":     {Encoding: raw.CompactJSON, Data: compactjson.Append(nil, text)},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := pods.Decode(object, pod); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
