package chart

import (
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// drain is the chart's default drainSeconds.
const drain = 10 * time.Second

// replica is the process that stands for one Pod's container.
type replica struct {
	*process.Process
	pod   corev1.Pod
	ports map[string]*controlplane.Port // by the container's port number
	log   string
}

// syncPods runs a ready replica for each Pod of the Deployment, and then stops those whose Pod is gone.
func (c *cluster) syncPods(t *testing.T) {
	t.Helper()
	var deployment appsv1.Deployment
	c.get(t, &deployment)
	var pods corev1.PodList
	testenv.Eventually(t, "the Deployment's Pods", func() bool {
		must(t, c.List(t.Context(), &pods, client.InNamespace(namespace)))
		return len(pods.Items) == int(*deployment.Spec.Replicas) &&
			!slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	})
	gone, current := maps.Clone(c.replicas), []*replica{}
	for _, pod := range pods.Items {
		r := gone[pod.Name]
		if delete(gone, pod.Name); r == nil {
			r = c.run(t, pod)
		}
		current = append(current, r)
	}
	for _, r := range current {
		testenv.Eventually(t, r.pod.Name+" to be ready", func() bool {
			if r.ended() {
				t.Fatalf("%s ended: %v", r.pod.Name, r.Wait())
			}
			return r.ready()
		})
	}
	for _, r := range gone {
		c.terminate(t, r)
	}
}

// run starts the binary with the Pod's arguments. Only its ports move, to loopback,
// and a kubeconfig takes the place of the mounted token.
func (c *cluster) run(t *testing.T, pod corev1.Pod) *replica {
	r := &replica{pod: pod, ports: map[string]*controlplane.Port{}, log: c.file(pod.Name + ".log")}
	args := slices.Clone(r.container().Args)
	for i, arg := range args {
		if flag, number, listens := strings.Cut(arg, "=:"); listens {
			port, err := controlplane.ReservePort(controlplane.Loopback)
			must(t, err)
			r.ports[number], args[i] = port, flag+"="+net.JoinHostPort(controlplane.Loopback, port.String())
		}
	}
	log, err := os.Create(r.log)
	must(t, err)
	defer log.Close()
	cmd := exec.Command(c.binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"KUBECONFIG=" + c.kubeconfigFor(t, pod)}, log, log
	r.Process, err = process.Start(cmd)
	must(t, err)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.replicas[pod.Name] = r
	return r
}

func (c *cluster) token(t *testing.T, namespace, account string) string {
	var request authenticationv1.TokenRequest
	must(t, c.SubResource("token").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}, &request))
	return request.Status.Token
}

func (c *cluster) kubeconfigFor(t *testing.T, pod corev1.Pod) string {
	path := c.file(pod.Name + ".kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "pod",
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "local", AuthInfo: "account"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: c.env.Config.Host, CertificateAuthorityData: c.env.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"account": {Token: c.token(t, pod.Namespace, pod.Spec.ServiceAccountName)}},
	}, path))
	return path
}

// terminate expects a drain, and a clean exit within the Pod's grace period.
func (c *cluster) terminate(t *testing.T, r *replica) {
	t.Helper()
	signalled := time.Now()
	r.Signal(syscall.SIGTERM)
	select {
	case <-r.Done():
		if must(t, r.Wait()); time.Since(signalled) < drain {
			t.Errorf("%s served its webhooks for only %s more", r.pod.Name, time.Since(signalled))
		}
	case <-time.After(time.Duration(*r.pod.Spec.TerminationGracePeriodSeconds) * time.Second):
		t.Fatalf("%s outlived its grace period", r.pod.Name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.replicas, r.pod.Name)
}

// kill ends a replica that is left when the test does.
func (r *replica) kill(t *testing.T) {
	if r.Kill(); t.Failed() {
		t.Logf("%s logged:\n%s", r.pod.Name, r.output(t))
	}
}

func (r *replica) ended() bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

func (r *replica) output(t *testing.T) string {
	text, err := os.ReadFile(r.log)
	must(t, err)
	return string(text)
}

func (r *replica) container() corev1.Container { return r.pod.Spec.Containers[0] }

// address returns where a port of the Pod has moved to, or "" if no argument names it.
func (r *replica) address(port intstr.IntOrString) string {
	for _, declared := range r.container().Ports {
		if declared.Name == port.String() {
			port = intstr.FromInt32(declared.ContainerPort)
		}
	}
	if moved := r.ports[port.String()]; moved != nil {
		return net.JoinHostPort(controlplane.Loopback, moved.String())
	}
	return ""
}

// fetch returns the body of a successful answer, or "".
func (r *replica) fetch(port intstr.IntOrString, path string) string {
	address := r.address(port)
	if address == "" {
		return ""
	}
	resp, err := http.Get("http://" + address + path)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

func (r *replica) probe(p *corev1.Probe) string {
	return r.fetch(p.HTTPGet.Port, p.HTTPGet.Path+"?verbose")
}

func (r *replica) ready() bool { return r.probe(r.container().ReadinessProbe) != "" }
