package decode

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// extended inherits a DeepCopyInto that takes another type.
type extended struct{ corev1.ConfigMap }

func TestACopierReplacesItsTargetAndTakesNoOtherType(t *testing.T) {
	source := &corev1.ConfigMap{Data: map[string]string{"a": "b"}}
	copyInto, _ := Copier(source)
	target := &corev1.ConfigMap{Immutable: new(true)}
	if copyInto(target); !reflect.DeepEqual(target, source) {
		t.Errorf("the copy is %v", target)
	}
	if inherited, _ := Copier(&extended{*source}); inherited != nil {
		t.Error("an embedded type's method copies the whole")
	}
	defer func() {
		if recover() == nil {
			t.Error("a ConfigMap was copied into a Namespace")
		}
	}()
	copyInto(&corev1.Namespace{})
}
