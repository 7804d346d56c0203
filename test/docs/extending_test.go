package docs

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestTheGuideToExtendingShowsTheCodeThatIsRunHere(t *testing.T) {
	guide, guideErr := os.ReadFile("../../docs/guides/wrapping-and-extending.md")
	samples, samplesErr := os.ReadFile("samples_test.go")
	if err := errors.Join(guideErr, samplesErr); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"func watchPods", "type everyPod"} {
		if !slices.ContainsFunc(fenced.FindAllSubmatch(guide, -1), func(block [][]byte) bool {
			return bytes.Contains(block[1], []byte(name)) && bytes.Contains(samples, block[1])
		}) {
			t.Errorf("the guide lacks the %s of samples_test.go", name)
		}
	}
}

// newPod creates a Pod, and returns it with a client for its namespace.
func newPod(t *testing.T) (*corev1.Pod, client.Client) {
	c, err := client.New(testenv.Config(t), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: testenv.Namespace(t), Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}
	if err := c.Create(t.Context(), pod); err != nil {
		t.Fatal(err)
	}
	return pod, client.NewNamespacedClient(c, pod.Namespace)
}

func TestHandWrittenControllerRetriesAFailedKey(t *testing.T) {
	pod, _ := newPod(t)
	config := testenv.Config(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var attempts atomic.Int32
	done := make(chan error, 1)
	go func() {
		done <- watchPods(ctx, config, pod.Namespace, func(got *corev1.Pod) error {
			if got.UID != pod.UID || attempts.Add(1) < 3 {
				return errors.New("not yet")
			}
			return nil
		})
	}()
	testenv.Eventually(t, "the third attempt", func() bool { return attempts.Load() >= 3 })
	cancel()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestCustomSourceFillsTheQueue(t *testing.T) {
	pod, c := newPod(t)
	keys := queue.New[reconcile.Request]("every-pod")
	defer keys.ShutDown()
	var src source.Source = everyPod{reader: c}
	if err := src.Start(t.Context(), keys); err != nil {
		t.Fatal(err)
	}
	if n := keys.Len(); n != 1 {
		t.Fatalf("got %d keys, want 1", n)
	}
	if key, _ := keys.Get(); key.NamespacedName != client.ObjectKeyFromObject(pod) {
		t.Errorf("got %v, want the Pod's key", key)
	}
}
