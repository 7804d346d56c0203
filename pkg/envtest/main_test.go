package envtest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

func TestMain(m *testing.M) { testenv.Main(stoppingShared{m}) }

var (
	shared = &envtest.Environment{
		UseExistingCluster: new(false), BuiltInControllers: true, ControlPlaneStartTimeout: 4 * time.Minute, ControlPlaneStopTimeout: 2 * time.Minute,
	}
	startShared = sync.OnceValues(shared.Start)
)

// sharedEnvironment is a running one, with the built-in controllers.
func sharedEnvironment(t *testing.T) *envtest.Environment {
	t.Helper()
	testenv.SkipIfShort(t)
	_, err := startShared()
	check(t, err)
	return shared
}

// stoppingShared stops it after the tests, and before the search for leaked goroutines.
type stoppingShared struct{ *testing.M }

func (m stoppingShared) Run() int {
	code := m.M.Run()
	if err := shared.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// start starts env, as a local cluster unless it says otherwise, until the test ends.
func start(t *testing.T, env *envtest.Environment) *kubernetes.Clientset {
	t.Helper()
	testenv.SkipIfShort(t)
	if env.UseExistingCluster == nil {
		env.UseExistingCluster = new(false)
	}
	env.ControlPlaneStartTimeout = 4 * time.Minute
	config, err := env.Start()
	check(t, err)
	t.Cleanup(func() { check(t, env.Stop()) })
	return clientFor(t, config)
}

// onSharedServer makes env use the package's server, which is quicker than its own.
func onSharedServer(t *testing.T, env *envtest.Environment) *envtest.Environment {
	env.UseExistingCluster, env.Config = new(true), testenv.Config(t)
	return env
}

func clientFor(t *testing.T, config *rest.Config) *kubernetes.Clientset {
	t.Helper()
	client, err := kubernetes.NewForConfig(config)
	check(t, err)
	return client
}

func configIn(t *testing.T, kubeconfig []byte) *rest.Config {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	check(t, err)
	return config
}

var check = testenv.Must

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// newCRD defines the kind Thing in group. The first version is stored.
func newCRD(group string, versions ...string) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "things." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "things", Kind: "Thing"},
		},
	}
	for i, name := range versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: name, Served: true, Storage: i == 0,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
		})
	}
	return crd
}
