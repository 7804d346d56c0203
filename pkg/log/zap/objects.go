package zap

import (
	"reflect"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// KubeAwareEncoder logs a Kubernetes object among an entry's fields as its
// apiVersion, kind, namespace and name, and a NamespacedName as the last two.
type KubeAwareEncoder struct {
	// Encoder does the formatting.
	zapcore.Encoder
	// Verbose logs objects whole.
	Verbose bool
}

// Clone implements zapcore.Encoder.
func (k *KubeAwareEncoder) Clone() zapcore.Encoder {
	return &KubeAwareEncoder{Encoder: k.Encoder.Clone(), Verbose: k.Verbose}
}

// EncodeEntry implements zapcore.Encoder.
func (k *KubeAwareEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	if k.Verbose {
		return k.Encoder.EncodeEntry(entry, fields)
	}
	shortened := fields
	for i, field := range fields {
		ref, ok := referenceIn(field)
		if !ok {
			continue
		}
		if &shortened[0] == &fields[0] {
			shortened = slices.Clone(fields) // other cores may be given the same slice
		}
		shortened[i] = zap.Object(field.Key, ref)
	}
	return k.Encoder.EncodeEntry(entry, shortened)
}

type reference struct {
	apiVersion, kind, namespace, name string
}

func referenceIn(field zapcore.Field) (reference, bool) {
	if field.Type != zapcore.ReflectType && field.Type != zapcore.StringerType {
		return reference{}, false
	}
	switch value := field.Interface.(type) {
	case types.NamespacedName:
		return reference{namespace: value.Namespace, name: value.Name}, true
	case interface {
		runtime.Object
		metav1.Object
	}:
		if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer && v.IsNil() {
			return reference{}, false
		}
		apiVersion, kind := value.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
		return reference{apiVersion, kind, value.GetNamespace(), value.GetName()}, true
	}
	return reference{}, false
}

func (r reference) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	if r.kind != "" {
		enc.AddString("apiVersion", r.apiVersion)
		enc.AddString("kind", r.kind)
	}
	if r.namespace != "" {
		enc.AddString("namespace", r.namespace)
	}
	enc.AddString("name", r.name)
	return nil
}
