package controllerutil

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/pkg/client"
)

type renamed struct {
	metav1.PartialObjectMetadata
	Observed string `json:"status,omitempty"`
}

type inlined struct{ corev1.Pod }

type selfEncoding struct {
	metav1.PartialObjectMetadata
	Phase string
}

func (s *selfEncoding) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"status": s.Phase})
}

func TestAStatusIsFoundHoweverItsTypeHoldsIt(t *testing.T) {
	running := corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	for _, obj := range []client.Object{
		&running, &inlined{running}, &renamed{Observed: "ready"}, &selfEncoding{Phase: "ready"},
		&unstructured.Unstructured{Object: map[string]any{"status": "ready"}},
	} {
		if sameStatus(obj, blank(obj)) {
			t.Errorf("the status of a %T was overlooked", obj)
		}
	}
}
