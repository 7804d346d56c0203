package admission_test

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/pkg/webhook/admission"
)

type priorityDefaulter struct{}

func (priorityDefaulter) Default(_ context.Context, pod *corev1.Pod) error {
	if pod.Spec.PriorityClassName == "" {
		pod.Spec.PriorityClassName = "batch"
	}
	return nil
}

// The patch leaves alone both the spelling of the quantity and the unknown field.
func ExampleWithDefaulter() {
	hook := admission.WithDefaulter(scheme.Scheme, priorityDefaulter{})

	var req admission.Request
	req.Operation = admissionv1.Create
	req.Object.Raw = []byte(`{"spec": {"overhead": {"cpu": "4000m"}, "fromANewerKubernetes": true}}`)
	fmt.Println(string(hook.Handle(context.Background(), req).Patch))
	// Output: [{"op":"add","path":"/spec/priorityClassName","value":"batch"}]
}
