//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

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

// A devRun is a running vane dev, with a temporary directory of its own.
type devRun struct {
	*testing.T
	cmd   *exec.Cmd
	temp  string
	log   string
	read  int // how much of the log await has passed
	ended chan struct{}
}

func startDev(t *testing.T, cmd *exec.Cmd) *devRun {
	t.Helper()
	r := &devRun{T: t, cmd: cmd, temp: t.TempDir(), log: filepath.Join(t.TempDir(), "log"), ended: make(chan struct{})}
	log, err := os.Create(r.log)
	testenv.Must(t, err)
	defer log.Close()
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "TMPDIR="+r.temp), log, log
	testenv.Must(t, cmd.Start())
	go func() {
		defer close(r.ended)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		r.stop(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("%s printed:\n%s", cmd, r.output())
		}
	})
	return r
}

func (r *devRun) output() string {
	text, err := os.ReadFile(r.log)
	testenv.Must(r, err)
	return string(text)
}

// await waits for text to be printed after what it last found, and returns the rest of that line.
func (r *devRun) await(text string) string {
	r.Helper()
	limit := time.After(5 * time.Minute)
	for last := false; ; {
		output := r.output()
		_, rest, _ := strings.Cut(output[r.read:], text)
		if line, unread, found := strings.Cut(rest, "\n"); found {
			r.read = len(output) - len(unread)
			return line
		}
		if last {
			r.Fatalf("%q was not printed", text)
		}
		select {
		case <-r.ended:
			last = true
		case <-limit:
			last = true
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (r *devRun) kubeconfig() string { return strings.Trim(r.await("export KUBECONFIG="), "'") }

// stop sends a signal, and returns the exit status.
func (r *devRun) stop(sig os.Signal) int {
	_ = r.cmd.Process.Signal(sig)
	<-r.ended
	return r.cmd.ProcessState.ExitCode()
}

func (r *devRun) interrupt() {
	r.Helper()
	_ = r.cmd.Process.Signal(os.Interrupt)
	r.awaitCleanEnd()
}

// awaitCleanEnd wants the status 0, no complaint, and no file left.
func (r *devRun) awaitCleanEnd() {
	r.Helper()
	<-r.ended
	left, _ := filepath.Glob(filepath.Join(r.temp, "*"))
	if status := r.cmd.ProcessState.ExitCode(); status != 0 || len(left) > 0 {
		r.Errorf("vane ended with status %d, and left %v", status, left)
	}
	if complaint := regexp.MustCompile(`signal|cancel|interrupt|failed|exit status`).FindString(r.output()[r.read:]); complaint != "" {
		r.Errorf("it printed %q", complaint)
	}
}

// writeFiles takes pairs of a path below dir and a content. It saves as editors do, with a rename.
func writeFiles(t *testing.T, dir string, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(dir, pair[0])
		testenv.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+"~", []byte(pair[1]), 0o700), os.Rename(path+"~", path)))
	}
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
	dev := startDev(t, vaneDev("--apply", "testdata/dev", "--", "sh", "-c", `trap 'exit 7' TERM; echo "got $KUBECONFIG"; while :; do sleep 0.1; done`))
	kubeconfig := dev.await("got ")
	client := connect(t, kubeconfig)
	if err := client.RESTClient().Get().AbsPath("/apis/dev.test/v1/namespaces/shop/things/first").Do(t.Context()).Error(); err != nil {
		t.Error(err)
	}
	testenv.Eventually(t, "the Pod to run", func() bool {
		pod, err := client.CoreV1().Pods("default").Get(t.Context(), "web", metav1.GetOptions{})
		return err == nil && pod.Status.Phase == corev1.PodRunning
	})

	if status := dev.stop(syscall.SIGTERM); status != 7 {
		t.Errorf("vane ended with %d, want the command's status 7", status)
	}
	if _, err := os.Stat(kubeconfig); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the kubeconfig is left: %v", err)
	}
}

func TestDevClusterDiesWithVane(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	dev := startDev(t, vaneDev())
	kubeconfig := dev.kubeconfig()
	client := connect(t, kubeconfig)
	if _, err := client.ServerVersion(); err != nil {
		t.Fatal(err)
	}
	dev.stop(os.Kill)
	testenv.Eventually(t, "the server and its files to go", func() bool {
		_, statErr := os.Stat(kubeconfig)
		left, _ := os.ReadDir(dev.temp)
		_, err := client.ServerVersion()
		return errors.Is(err, syscall.ECONNREFUSED) && errors.Is(statErr, fs.ErrNotExist) && len(left) == 0
	})
}

func TestDevEndsCleanlyAfterCtrlCWhileItWaitsForAPipe(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	testenv.Must(t, syscall.Mkfifo(pipe, 0o600))
	dev := startDev(t, vaneDev("--apply", pipe))
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once vane reads
	testenv.Must(t, err)
	defer writer.Close()
	dev.interrupt()
}

func TestDevEndsCleanlyAfterCtrlCWhileItsClusterStarts(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	dev := startDev(t, vaneDev("--", "echo", "too late"))
	testenv.Eventually(t, "etcd to start", func() bool {
		found, _ := filepath.Glob(filepath.Join(dev.temp, "*", "etcd"))
		return len(found) > 0
	})
	dev.interrupt()
	if strings.Contains(dev.output(), "too late") {
		t.Error("the command ran")
	}
}

// In `vane dev 2>&1 | tee log`, Ctrl-C ends tee first.
func TestDevEndsCleanlyAfterCtrlCHasClosedItsOutput(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cmd := vaneDev("--watch", "--", "sh", "-c", `trap 'echo stopping >&2; sleep 1; exit' TERM; echo running >&2; while :; do sleep 0.1; done`)
	cmd.Dir = t.TempDir()
	output, err := cmd.StderrPipe()
	testenv.Must(t, errors.Join(err, cmd.Start()))
	for lines := bufio.NewScanner(output); lines.Scan() && lines.Text() != "running"; {
		t.Log(lines.Text())
	}
	testenv.Must(t, errors.Join(output.Close(), cmd.Process.Signal(os.Interrupt), cmd.Wait()))
}

func TestDevEndsWhenAServerDies(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	etcd, err := controlplane.Etcd.Find(t.Context(), "")
	testenv.Must(t, err)
	dir := t.TempDir()
	writeFiles(t, dir, "etcd", "#!/bin/sh\necho pid $$ > \"$0.log\"\nexec \"$REAL_ETCD\" \"$@\"")
	cmd := vaneDev("--data-dir", filepath.Join(dir, "data"))
	cmd.Env = append(cmd.Env, "TEST_ASSET_ETCD="+filepath.Join(dir, "etcd"), "REAL_ETCD="+etcd)
	dev := startDev(t, cmd)
	dev.await("press Ctrl-C")
	var pid int
	text, err := os.ReadFile(filepath.Join(dir, "etcd.log"))
	testenv.Must(t, err)
	_, err = fmt.Sscanf(string(text), "pid %d", &pid)
	testenv.Must(t, err)
	testenv.Must(t, syscall.Kill(pid, syscall.SIGKILL))

	dev.await("the cluster's etcd has ended (signal: killed)")
	<-dev.ended
	if status := cmd.ProcessState.ExitCode(); status != 1 {
		t.Errorf("vane ended with %d", status)
	}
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
	foreign := t.TempDir()
	writeFiles(t, foreign, "thesis.txt", "")
	overlay := t.TempDir()
	writeFiles(t, overlay, "kustomization.yaml", "resources: [./a.yaml, ../crd]", "a.yaml", configMap("a", "one"), "empty/list.yaml", "kind: List\nitems:")
	for want, args := range map[string][]string{
		"nothing to watch":              {"--watch"},
		"want NAMESPACE/SERVICEACCOUNT": {"--as", "operator"},
		`--as is ""`:                    {"--as="},
		"--data-dir is empty":           {"--data-dir="},
		"such as thesis.txt":            {"--data-dir", foreign},
		"given twice":                   {"--apply", "-", "--apply", "-"},
		"the pipe is empty":             {"--apply", "-"},
		"takes no other flag":           {"--prepare", "--watch"},
		"goes after --":                 {"ls"},
		"--prepare only builds":         {"--prepare", "--", "ls"},
		"vane dev --help":               {"--aply"},
		"no-such-command":               {"--", "no-such-command"},
		"no-such.yaml":                  {"--apply", "no-such.yaml"},
		"holds no objects":              {"--apply", t.TempDir()},
		"takes in ../crd":               {"--apply", overlay, "--", "true"},
		"list.yaml holds no objects\n":  {"--apply", filepath.Join(overlay, "empty/list.yaml")},
		"kustomize build":               {"--apply", "testdata/kustomization.yaml"},
	} {
		output, err := vaneDev(args...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) || strings.Count(string(output), "\n") != 1 {
			t.Errorf("%v: got %v and %q, want one line with %q", args, err, output, want)
		}
	}
}
