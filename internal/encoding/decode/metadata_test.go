package decode

import (
	"math/rand"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/internal/encoding/raw"
)

// A field that ObjectMeta gains in a later Kubernetes must not be passed over with them.
func TestMetadataLacksOnlyTheManagedFieldsAndDoesntDecodeThem(t *testing.T) {
	pods, pod := For(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{}), &corev1.Pod{}
	fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0).NumElements(1, 1).Fill(&pod.ObjectMeta)
	pod.ManagedFields = make([]metav1.ManagedFieldsEntry, 200)
	for i := range pod.ManagedFields {
		pod.ManagedFields[i].FieldsV1 = metav1.NewFieldsV1(`{"f:spec":{}}`)
	}
	for encoding, encode := range map[raw.Encoding]func() ([]byte, error){
		raw.Protobuf: pod.Marshal,
		raw.JSON:     func() ([]byte, error) { return json.Marshal(pod) },
	} {
		data, err := encode()
		object, want := raw.Object{Encoding: encoding, Data: data}, &corev1.Pod{}
		if err != nil || pods.Decode(object, want) != nil {
			t.Fatalf("encoding %v: %v", encoding, err)
		}
		want.ManagedFields = nil
		if got, err := pods.Metadata(object); err != nil {
			t.Error(err)
		} else {
			mustEqual(t, "metadata", want, got)
		}
		if allocations := testing.AllocsPerRun(10, func() { _, _ = pods.Metadata(object) }); allocations > 100 {
			t.Errorf("encoding %v: %v allocations", encoding, allocations)
		}
	}
}
