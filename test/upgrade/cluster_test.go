//go:build unix

package upgrade

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest"
)

// startOldCluster runs the last release's local cluster.
func startOldCluster(t *testing.T, dataDir string) (_ *rest.Config, stop func() error) {
	cmd := exec.Command(lastRelease(t, "lastrelease"), dataDir)
	// The machine may be busy with compilers.
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT="+startTimeout.String()), t.Output()
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	stop = sync.OnceValue(func() error { return errors.Join(input.Close(), cmd.Wait()) })
	t.Cleanup(func() { must(t, stop()) })

	var kubeconfig string
	must(t, json.NewDecoder(output).Decode(&kubeconfig))
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	must(t, err)
	return config, stop
}

const startTimeout = 4 * time.Minute

// contents returns every object of some kinds, as the server has it.
func contents(t *testing.T, c client.Client) (objects []unstructured.Unstructured) {
	for _, kind := range []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("Namespace"), corev1.SchemeGroupVersion.WithKind("Secret"),
		corev1.SchemeGroupVersion.WithKind("Service"), rbacv1.SchemeGroupVersion.WithKind("Role"),
		apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), testapi.WidgetKind,
	} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		testenv.Eventually(t, kind.Kind+" to be served", func() bool { return c.List(t.Context(), &list) == nil })
		if len(list.Items) == 0 {
			t.Errorf("there is no %s", kind.Kind)
		}
		objects = append(objects, list.Items...)
	}
	return objects
}

func TestALocalClustersDataOpensWhole(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	config, stop := startOldCluster(t, dataDir)
	_, err := envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{testapi.CRD()}, MaxTime: startTimeout})
	must(t, err)
	c, err := client.New(config, client.Options{Scheme: testapi.Scheme()})
	must(t, err)
	kept := metav1.ObjectMeta{Namespace: "shop", Name: "kept"}
	service := &corev1.Service{ObjectMeta: kept, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kept.Namespace}},
		&corev1.Secret{ObjectMeta: kept, Data: map[string][]byte{"key": {0, 1, 255}}},
		&testapi.Widget{ObjectMeta: kept},
		service,
	} {
		must(t, c.Create(t.Context(), obj))
	}
	before := contents(t, c)
	must(t, stop())

	cluster := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: startTimeout}
	cluster.ControlPlane.Etcd = &envtest.Etcd{DataDir: dataDir}
	config, err = cluster.Start()
	must(t, err)
	defer func() { must(t, cluster.Stop()) }()
	c, err = client.New(config, client.Options{Scheme: testapi.Scheme()})
	must(t, err)
	if diff := cmp.Diff(before, contents(t, c)); diff != "" {
		t.Errorf("the data has changed:\n%s", diff)
	}
	// The update names the version that the last release gave.
	service.Labels = map[string]string{"upgraded": "true"}
	must(t, c.Update(t.Context(), service))
}
