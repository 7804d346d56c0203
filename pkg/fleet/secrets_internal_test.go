package fleet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

func TestOfAllSecretsOnlyTheKubeconfigsStayInMemory(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	mgr, err := manager.New(testenv.Config(t), manager.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	testenv.Must(t, err)
	for name, cluster := range map[string]string{"a-kubeconfig": "a", "a-user-kubeconfig": "a", "a-ca": "a", "b-kubeconfig": ""} {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{"last-applied": "all data"}},
			Data:       map[string][]byte{"value": []byte("text"), "tls.key": []byte("key")},
		}
		if cluster != "" {
			secret.Labels = map[string]string{clusterAPILabel: cluster}
		}
		testenv.Must(t, mgr.GetClient().Create(t.Context(), secret))
	}
	f, err := New(mgr, Options{Secrets: &Secrets{Namespaces: []string{namespace}}})
	testenv.Must(t, err)
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { testenv.Must(t, <-stopped) })
	<-mgr.Elected()

	var cached corev1.SecretList
	testenv.Must(t, f.secrets.cache.List(t.Context(), &cached, client.InNamespace(namespace)))
	got := map[string]map[string][]byte{}
	for _, secret := range cached.Items {
		if got[secret.Name] = secret.Data; len(secret.Annotations)+len(secret.ManagedFields) > 0 {
			t.Errorf("%s has kept its metadata", secret.Name)
		}
	}
	want := map[string]map[string][]byte{"a-kubeconfig": {"value": []byte("text")}, "a-user-kubeconfig": nil, "a-ca": nil}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
