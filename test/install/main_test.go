package main

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vane/vane/pkg/envtest"
)

func TestOperatorMarksAConfigMap(t *testing.T) {
	env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 4 * time.Minute}
	config, err := env.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = env.Stop() })
	ended := make(chan error, 1)
	go func() { ended <- run(t.Context(), config) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})

	configMaps := corev1client.NewForConfigOrDie(config).ConfigMaps("kube-system")
	if _, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "hello"}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	err = wait.PollUntilContextTimeout(t.Context(), 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		cm, err := configMaps.Get(ctx, "hello", metav1.GetOptions{})
		return err == nil && cm.Labels["seen"] == "true", err
	})
	if err != nil {
		t.Fatalf("the ConfigMap was not marked: %v", err)
	}
}
