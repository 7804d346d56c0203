package generate

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const secretKey = "payload"

// Secrets hold random bytes, which nothing can compress.
type Secrets struct {
	// Size is that of each value. Without one, the sizes spread evenly over the
	// orders of magnitude from 1 KiB to the API server's limit of 1 MiB.
	Size int
}

// Draft implements [Kind].
func (Secrets) Draft(s Source, w Workload) Object {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace, Name: w.Name + "-" + s.suffix(5), GenerateName: w.Name + "-",
			Labels: map[string]string{WorkloadLabel: w.Name},
		},
		Data: map[string][]byte{secretKey: s.bytes(1)},
	}
}

// Report implements [Kind].
func (Secrets) Report(Source, Object) string { return "" }

// Member implements [Kind].
func (k Secrets) Member(s Source, obj Object) {
	secret := obj.(*corev1.Secret)
	s.renew(&secret.ObjectMeta)
	secret.Data[secretKey] = s.bytes(cmp.Or(k.Size, int(math.Exp2(10+10*s.Float64()))))
}

// Change implements [Kind]: the contents are rotated.
func (Secrets) Change(s Source, obj Object) {
	secret := obj.(*corev1.Secret)
	s.nextWrite(&secret.ObjectMeta, "")
	secret.Data[secretKey] = s.bytes(len(secret.Data[secretKey]))
}

func (s Source) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(s.Uint32())
	}
	return b
}
