//go:build unix

package main

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/testing/testenv"
)

func vaneDev(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], append([]string{"dev"}, args...)...)
	cmd.Env = append(os.Environ(), beVane+"=1", "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=4m")
	return cmd
}

// startDev returns the rest of the first line of output that begins with prefix.
func startDev(t *testing.T, cmd *exec.Cmd, prefix string) string {
	t.Helper()
	output, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		t.Log(lines.Text())
		if rest, found := strings.CutPrefix(strings.TrimSpace(lines.Text()), prefix); found {
			return rest
		}
	}
	t.Fatalf("no line began with %q", prefix)
	return ""
}

func connect(t *testing.T, kubeconfig string) *kubernetes.Clientset {
	t.Helper()
	data, err := os.ReadFile(kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		t.Fatal(err)
	}
	return kubernetes.NewForConfigOrDie(config)
}

func TestDevAppliesManifestsRunsTheCommandAndPassesOnItsSignalAndStatus(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cmd := vaneDev("--apply", "testdata/dev", "--", "sh", "-c", `trap 'exit 7' TERM; echo "got $KUBECONFIG"; while :; do sleep 0.1; done`)
	kubeconfig := startDev(t, cmd, "got ")
	client := connect(t, kubeconfig)
	if err := client.RESTClient().Get().AbsPath("/apis/dev.test/v1/namespaces/shop/things/first").Do(t.Context()).Error(); err != nil {
		t.Error(err)
	}
	testenv.Eventually(t, "the Pod to run", func() bool {
		pod, err := client.CoreV1().Pods("default").Get(t.Context(), "web", metav1.GetOptions{})
		return err == nil && pod.Status.Phase == corev1.PodRunning
	})

	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("vane ended with %v, want the command's status 7", err)
	}
	if _, err := os.Stat(kubeconfig); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the kubeconfig is left: %v", err)
	}
}

func TestDevClusterDiesWithVane(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cmd, temp := vaneDev(), t.TempDir()
	cmd.Env = append(cmd.Env, "TMPDIR="+temp)
	kubeconfig := strings.Trim(startDev(t, cmd, "export KUBECONFIG="), "'")
	client := connect(t, kubeconfig)
	if _, err := client.ServerVersion(); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	testenv.Eventually(t, "the server and its files to go", func() bool {
		_, statErr := os.Stat(kubeconfig)
		left, _ := os.ReadDir(temp)
		_, err := client.ServerVersion()
		return errors.Is(err, syscall.ECONNREFUSED) && errors.Is(statErr, fs.ErrNotExist) && len(left) == 0
	})
}

func TestDevPreparePrintsADirectoryOfAssets(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	dir, err := vaneDev("--prepare").Output()
	if err != nil {
		t.Fatal(err)
	}
	version, err := exec.Command(filepath.Join(strings.TrimSpace(string(dir)), "kube-apiserver"), "--version").Output()
	if want := "Kubernetes " + controlplane.KubernetesVersion + "\n"; string(version) != want {
		t.Errorf("got %q (%v), want %q", version, err, want)
	}
}

func TestDevNamesMistakesBeforeItStartsACluster(t *testing.T) {
	for want, args := range map[string][]string{
		"goes after --":         {"ls"},
		"--prepare only builds": {"--prepare", "--", "ls"},
		"vane dev --help":       {"--aply"},
		"no-such-command":       {"--", "no-such-command"},
		"no-such.yaml":          {"--apply", "no-such.yaml"},
		"holds no objects":      {"--apply", t.TempDir()},
		"kustomize build":       {"--apply", "testdata/kustomization.yaml"},
	} {
		output, err := vaneDev(args...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) || strings.Count(string(output), "\n") != 1 {
			t.Errorf("%v: got %v and %q, want one line with %q", args, err, output, want)
		}
	}
}
