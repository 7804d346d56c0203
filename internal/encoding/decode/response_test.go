package decode

import (
	"math/rand"
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
)

func TestUnmarshalGivesWhatKubernetesDecodes(t *testing.T) {
	for seed := range int64(20) {
		filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(seed), scheme.Codecs).NilChance(0.3).NumElements(0, 2)
		for _, sent := range []protokinds.Message{
			&appsv1.Deployment{}, &corev1.PodList{}, &corev1.SecretList{}, &autoscalingv1.Scale{},
			&metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{},
		} {
			filler.Fill(sent)
			check := func(object raw.Object, goType reflect.Type, plain func(into any) error) {
				got, want := reflect.New(goType).Interface(), reflect.New(goType).Interface()
				if err, wantErr := Unmarshal(object, got), plain(want); err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("seed %d, %s: got %+v, %v, want %+v, %v", seed, goType, got, err, want, wantErr)
				}
			}
			own := reflect.TypeOf(sent).Elem()
			message, _ := sent.Marshal()
			check(raw.Object{Encoding: raw.Protobuf, Data: message}, own, func(into any) error { return into.(protokinds.Message).Unmarshal(message) })
			text, _ := json.Marshal(sent)
			targets := []reflect.Type{own, reflect.TypeFor[map[string]any]()}
			if own == reflect.TypeFor[appsv1.Deployment]() {
				targets = append(targets, reflect.TypeFor[appsv1ac.DeploymentApplyConfiguration]())
			}
			for _, goType := range targets {
				check(raw.Object{Data: text}, goType, func(into any) error { return json.Unmarshal(text, into) })
			}
		}
	}
}
