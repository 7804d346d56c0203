package generate

import (
	"cmp"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const dataKey = "payload"

// Secrets hold random bytes, which nothing can compress, or else Text.
type Secrets struct {
	// Size is that of each value. Without one, the sizes spread evenly over the
	// orders of magnitude from 1 KiB to the API server's limit of 1 MiB.
	Size int
	Text bool
}

// Draft implements [Kind].
func (Secrets) Draft(s Source, w Workload) Object {
	return &corev1.Secret{
		ObjectMeta: s.plainMeta(w),
		Data:       map[string][]byte{dataKey: s.bytes(1)},
	}
}

// Report implements [Kind].
func (Secrets) Report(Source, Object) string { return "" }

// Member implements [Kind].
func (k Secrets) Member(s Source, obj Object) {
	secret := obj.(*corev1.Secret)
	s.renew(&secret.ObjectMeta)
	secret.Data[dataKey] = k.value(s, cmp.Or(k.Size, int(math.Exp2(10+10*s.Float64()))))
}

// Change implements [Kind]: the contents are rotated.
func (k Secrets) Change(s Source, obj Object) {
	secret := obj.(*corev1.Secret)
	s.nextWrite(&secret.ObjectMeta, "")
	secret.Data[dataKey] = k.value(s, len(secret.Data[dataKey]))
}

func (k Secrets) value(s Source, n int) []byte {
	if k.Text {
		return s.settings(n)
	}
	return s.bytes(n)
}

// ConfigMaps hold a file of settings.
type ConfigMaps struct{ Size int }

// Draft implements [Kind].
func (ConfigMaps) Draft(s Source, w Workload) Object {
	return &corev1.ConfigMap{ObjectMeta: s.plainMeta(w), Data: map[string]string{dataKey: "\n"}}
}

// Report implements [Kind].
func (ConfigMaps) Report(Source, Object) string { return "" }

// Member implements [Kind].
func (k ConfigMaps) Member(s Source, obj Object) {
	s.renew(&obj.(*corev1.ConfigMap).ObjectMeta)
	k.Change(s, obj)
}

// Change implements [Kind]: the file is replaced.
func (k ConfigMaps) Change(s Source, obj Object) {
	configMap := obj.(*corev1.ConfigMap)
	s.nextWrite(&configMap.ObjectMeta, "")
	configMap.Data[dataKey] = string(s.settings(k.Size))
}

func (s Source) plainMeta(w Workload) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: w.Namespace, Name: w.Name + "-" + s.suffix(5), GenerateName: w.Name + "-",
		Labels: map[string]string{WorkloadLabel: w.Name},
	}
}

// settings returns n bytes of a configuration file.
func (s Source) settings(n int) []byte {
	var b []byte
	for len(b) < n {
		b = fmt.Appendf(b, "%s.%s = %s\n", s.word(), s.word(), s.value())
	}
	return b[:n]
}

func (s Source) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(s.Uint32())
	}
	return b
}
