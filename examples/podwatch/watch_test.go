package main

import (
	"context"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var must = testenv.Must

// transcript collects the lines of a log.Logger.
type transcript struct {
	mu    sync.Mutex
	lines []string
}

func (s *transcript) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, strings.TrimSpace(string(line)))
	return len(line), nil
}

// await returns the position of the first line that ends with text.
func (s *transcript) await(t *testing.T, text string) (position int) {
	t.Helper()
	testenv.Eventually(t, "the line "+text, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		position = slices.IndexFunc(s.lines, func(line string) bool { return strings.HasSuffix(line, text) })
		return position >= 0
	})
	return position
}

func TestFollowsPodsAndRetriesUntilTheirNodeExists(t *testing.T) {
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	ns := testenv.Namespace(t)
	createPod := func(name, node string) *corev1.Pod {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}
		must(t, c.Create(t.Context(), pod))
		return pod
	}
	createPod("early", "")

	var out transcript
	config := testenv.Config(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- watchPods(ctx, config, ns, log.New(&out, "", 0)) }()

	added, synced, reported := out.await(t, "add "+ns+"/early"), out.await(t, "synced"), out.await(t, "early is waiting for a node")
	if added > synced || synced > reported {
		t.Errorf("want the add, the sync and the work in that order, got lines %d, %d and %d", added, synced, reported)
	}

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: ns, Labels: map[string]string{corev1.LabelTopologyZone: "north"}}}
	pod := createPod("web", node.Name)
	out.await(t, "not found; retry 3")
	must(t, c.Create(t.Context(), node))
	out.await(t, "web is Pending on "+node.Name+" in north")

	pod.Status.Phase = corev1.PodRunning
	must(t, c.Status().Update(t.Context(), pod))
	out.await(t, "update "+ns+"/web")
	out.await(t, "web is Running on "+node.Name+" in north")

	must(t, c.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	out.await(t, "delete "+ns+"/web")
	out.await(t, "web is gone")

	stop()
	must(t, <-done)
}

func TestFailsWithoutPermission(t *testing.T) {
	err := watchPods(t.Context(), testenv.User(t, "nobody"), "", log.New(t.Output(), "", 0))
	if !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want Forbidden", err)
	}
}
