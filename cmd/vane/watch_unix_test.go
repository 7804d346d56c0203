//go:build unix

package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/testing/testenv"
)

// watchKubeconfig writes a kubeconfig for the test's server. Its current context has the
// given namespace, and its context "system" has kube-system.
func watchKubeconfig(t *testing.T, namespace string) string {
	t.Helper()
	config, err := clientcmd.Load(testenv.KubeConfig(t))
	if err != nil {
		t.Fatal(err)
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.Contexts["system"] = &clientcmdapi.Context{Cluster: current.Cluster, AuthInfo: current.AuthInfo, Namespace: "kube-system"}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		t.Fatal(err)
	}
	return file
}

func vaneWatch(t *testing.T, kubeconfig string, args ...string) *exec.Cmd {
	return vane(t, kubeconfig, append([]string{"watch"}, args...)...)
}

// startWatch returns the first notice.
func startWatch(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	notices, err := cmd.StderrPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return readLine(t, notices)
}

func readLine(t *testing.T, from io.Reader) string {
	t.Helper()
	line, err := bufio.NewReader(from).ReadString('\n')
	if err != nil {
		t.Fatalf("%v after %q", err, line)
	}
	return strings.TrimSpace(line)
}

func createConfigMap(t *testing.T, namespace, name, app string) {
	t.Helper()
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}}}
	_, err := kubernetes.NewForConfigOrDie(testenv.Config(t)).CoreV1().ConfigMaps(namespace).Create(t.Context(), cm, metav1.CreateOptions{FieldManager: "helm"})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWatchPrintsToAPipeWithoutColorAndEndsCleanly(t *testing.T) {
	ns := testenv.Namespace(t)
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"text": {[]string{"cm"}, " created ConfigMap " + ns + "/text by helm"},
		"json": {[]string{"cm", "-o", "json", "-A", "-n", "default", "-l", "app=json"}, `"namespace":"` + ns + `","name":"json"`},
	} {
		cmd := vaneWatch(t, watchKubeconfig(t, ns), c.args...)
		events, err := cmd.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		startWatch(t, cmd)
		createConfigMap(t, "default", name, "other")
		createConfigMap(t, ns, name, name)
		if line := readLine(t, events); !strings.Contains(line, c.want) || strings.Contains(line, "\x1b") {
			t.Errorf("got %q, want %q", line, c.want)
		}
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
			t.Error(err)
		}
	}
}

func TestWatchFindsItsNamespaceAsKubectlDoes(t *testing.T) {
	kubeconfig := watchKubeconfig(t, "shop")
	for args, want := range map[string]string{
		"deploy,ns":                     "Watching deployments.apps, namespaces in namespace shop",
		"ns":                            "Watching namespaces",
		"po -n billing":                 "Watching pods in namespace billing",
		"po --context system":           "Watching pods in namespace kube-system",
		"po --kubeconfig " + kubeconfig: "Watching pods in namespace shop",
		"po --all-namespaces":           "Watching pods in all namespaces",
	} {
		cmd := vaneWatch(t, kubeconfig, strings.Fields(args)...)
		if strings.Contains(args, "--kubeconfig") {
			cmd = vaneWatch(t, os.DevNull, strings.Fields(args)...)
		}
		if got := startWatch(t, cmd); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestWatchFailsWithOneClearLine(t *testing.T) {
	kubeconfig := watchKubeconfig(t, "shop")
	closed, err := controlplane.ReservePort(controlplane.Loopback)
	if err != nil {
		t.Fatal(err)
	}
	silent, err := net.Listen("tcp", controlplane.Loopback+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	defer runtime.KeepAlive(closed)
	closedURL, silentURL := "https://"+net.JoinHostPort(controlplane.Loopback, closed.String()), "https://"+silent.Addr().String()

	for args, want := range map[string]string{
		"":                              "name a kind to watch",
		"po,gadgets":                    `the server has no kind "gadgets"`,
		"secrets --as nobody":           `cannot watch secrets: secrets is forbidden: User "nobody" cannot watch`,
		"po --server " + closedURL:      "cannot reach the server at " + closedURL + ": dial tcp",
		"po -o yaml":                    `unknown output format "yaml"`,
		"po -l a=b=c":                   `bad label selector "a=b=c"`,
		"po --field-selector size=3":    "cannot watch pods: field label not supported: size",
		"po --context missing":          `context "missing" does not exist`,
		"po --kubeconfig /missing":      "/missing: no such file",
		"po --kubeconfig " + os.DevNull: "no cluster is configured",

		"po --request-timeout 1s --server " + silentURL: "cannot reach the server at " + silentURL,
	} {
		cmd := vaneWatch(t, kubeconfig, strings.Fields(args)...)
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		stdout, _ := cmd.Output()
		got := stderr.String()
		if cmd.ProcessState.ExitCode() != 1 || len(stdout) > 0 || strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
			t.Errorf("%s: %s, with %q and %q; want %q", args, cmd.ProcessState, stdout, got, want)
		}
	}
}
