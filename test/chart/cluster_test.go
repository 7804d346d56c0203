package chart

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest"
)

// Neither the release nor its namespace has a name that the chart mentions.
const (
	release   = "1.trial"
	namespace = "platform"
	operator  = "website-operator" // the name of the chart's objects
)

// cluster is the local control plane, with the test as the kubelet and
// kube-proxy of the operator's Pods.
type cluster struct {
	client.Client // an administrator's
	env           *envtest.Environment
	helmPath      string
	binary        string
	dir           string
	scraperToken  string

	mu       sync.Mutex
	replicas map[string]*replica // by the name of the Pod; only the test's goroutine writes it
}

func startCluster(t *testing.T) *cluster {
	helm, err := exec.LookPath(cmp.Or(os.Getenv("HELM"), "helm"))
	if err != nil {
		t.Fatalf("this test needs Helm on the PATH, or in $HELM: %v", err)
	}
	c := &cluster{
		env:      &envtest.Environment{BuiltInControllers: true, UseExistingCluster: new(false)},
		helmPath: helm, binary: build(t, runtime.GOOS), dir: t.TempDir(), replicas: map[string]*replica{},
	}
	c.env.ControlPlane.GetAPIServer().Configure().
		Set("egress-selector-config-file", c.startProxy(t)).
		Set("audit-policy-file", write(t, c.file("audit.yaml"), auditPolicy)).
		Set("audit-log-path", c.file("audit.log")).
		// With it, as on OpenShift, an owner reference takes a permission.
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	config, err := c.env.Start()
	must(t, err)
	t.Cleanup(func() {
		for _, r := range c.replicas {
			r.kill(t)
		}
		must(t, c.env.Stop())
	})
	write(t, c.file("kubeconfig"), string(c.env.KubeConfig))

	must(t, websitev1.AddToScheme(clientgoscheme.Scheme))
	c.Client, err = client.New(config, client.Options{})
	must(t, err)
	restricted := map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	must(t, errors.Join(
		c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: restricted}}),
		c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sites, Labels: restricted}}),
	))
	c.scraperToken = c.newAccount(t, scraper)
	return c
}

func (c *cluster) file(name string) string { return filepath.Join(c.dir, name) }

// helm inherits no variable, so none can point it at another cluster or at the user's files.
func (c *cluster) helm(t *testing.T, args ...string) error {
	cmd := exec.CommandContext(t.Context(), c.helmPath, append([]string{"--namespace", namespace}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "KUBECONFIG=" + c.file("kubeconfig")}
	for _, home := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
		cmd.Env = append(cmd.Env, home+"="+c.file(home))
	}
	if text, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("helm %s: %w\n%s", strings.Join(args, " "), err, text)
	}
	return nil
}

// get reads one of the chart's objects.
func (c *cluster) get(t *testing.T, obj client.Object) {
	t.Helper()
	must(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: operator}, obj))
}

var must = testenv.Must

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	return path
}
