package webhook_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/vane/vane/internal/testing/testenv"
	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/webhook"
)

// pod is a replica as a balancer sees it.
type pod struct {
	hooks, probes string // addresses
	terminate     context.CancelFunc
	exited        chan struct{}
	failedProbes  int // guarded by the balancer's mu
}

func (p *pod) ready() bool {
	c := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := c.Get("http://" + p.probes + "/readyz")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// lateness is how many connections a lateBalancer still gives to a pod that is not ready.
const lateness = 4

// lateBalancer is a Service at its worst. It sends every connection to the oldest pod, which
// is the next to stop, and it learns late that this is not ready. Like kube-proxy, it never
// moves or ends a connection.
type lateBalancer struct {
	mu   sync.Mutex
	pods []*pod
}

func (b *lateBalancer) dial() (net.Conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pods) == 0 {
		return nil, errors.New("there is no pod")
	}
	p := b.pods[0]
	if !p.ready() {
		if p.failedProbes++; p.failedProbes == lateness {
			b.pods = b.pods[1:]
		}
	}
	return net.Dial("tcp", p.hooks)
}

func (b *lateBalancer) has(p *pod) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Contains(b.pods, p)
}

// startPod starts a replica that speaks only protocol, and gives it to b once it is ready.
func (d *deployment) startPod(t *testing.T, b *lateBalancer, protocol string, drain time.Duration) *pod {
	t.Helper()
	port := freePort(t)
	p := &pod{hooks: fmt.Sprint(loopback, ":", port), probes: fmt.Sprint(loopback, ":", freePort(t)), exited: make(chan struct{})}
	mgr, err := manager.New(d.account, manager.Options{
		Scheme: gizmo.Scheme(d.group), Metrics: metricsserver.Options{BindAddress: "0"},
		HealthProbeBindAddress: p.probes, DrainTimeout: drain,
		WebhookServer: webhook.NewServer(webhook.Options{
			Host: loopback, Port: port, SelfManaged: &d.selfManaged,
			TLSOpts: []func(*tls.Config){func(c *tls.Config) {
				c.NextProtos = []string{protocol}
				c.VerifyConnection = func(s tls.ConnectionState) error {
					if s.NegotiatedProtocol != protocol {
						t.Errorf("the API server speaks %q", s.NegotiatedProtocol)
					}
					return nil
				}
			}},
		}),
	})
	must(t, err)
	must(t, builder.WebhookManagedBy(mgr, &gizmo.V1{}).WithDefaulter(gizmoHooks{}).WithValidator(gizmoHooks{}).Complete())
	must(t, mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()))

	var ctx context.Context
	ctx, p.terminate = context.WithCancel(t.Context())
	go func() {
		defer close(p.exited)
		if err := mgr.Start(ctx); err != nil {
			t.Errorf("Start: %v", err)
		}
	}()
	t.Cleanup(func() { <-p.exited })
	testenv.Eventually(t, "the pod to be ready", p.ready)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pods = append(b.pods, p)
	return p
}

// rollUnderLoad replaces both replicas of a deployment, while the API server calls their conversion,
// mutating and validating webhooks without a pause. It returns the failures of those calls.
func rollUnderLoad(t *testing.T, protocol string, drain time.Duration) (failures []error) {
	d, b := newDeploymentWithoutService(t), &lateBalancer{}
	d.balance(t, b.dial)
	at := func(path string) admissionregistrationv1.ValidatingWebhook {
		hook := d.hook(admissionregistrationv1.WebhookClientConfig{URL: new(urlOf(d.servicePort, path))})
		hook.FailurePolicy = new(admissionregistrationv1.Fail)
		return hook
	}
	testenv.InstallCRD(t, gizmo.CRD(d.group, &apiextensionsv1.WebhookClientConfig{URL: new(urlOf(d.servicePort, "/convert"))}))
	installMutating(t, d.namespace, at(d.path("mutate")))
	installValidating(t, d.namespace, at(d.path("validate")))
	old := []*pod{d.startPod(t, b, protocol, drain), d.startPod(t, b, protocol, drain)}
	d.awaitWorking(t)
	d.awaitSteady(t)

	var calls atomic.Int64
	var mu sync.Mutex
	var load sync.WaitGroup
	loading, endLoad := context.WithCancel(t.Context())
	defer load.Wait()
	defer endLoad()
	for range 3 {
		load.Go(func() {
			for ; loading.Err() == nil; calls.Add(1) {
				if err := d.callAll(t); err != nil {
					mu.Lock()
					failures = append(failures, err)
					mu.Unlock()
				}
			}
		})
	}
	awaitCalls := func() {
		enough := calls.Load() + 20
		testenv.Eventually(t, "more calls", func() bool { return calls.Load() >= enough })
	}

	for _, p := range old {
		d.startPod(t, b, protocol, drain)
		awaitCalls()
		p.terminate()
		testenv.Eventually(t, "the balancer to drop the pod", func() bool { return !b.has(p) })
	}
	for _, p := range old {
		<-p.exited
	}
	awaitCalls()
	endLoad()
	load.Wait()
	t.Logf("%d of %d requests failed", len(failures), calls.Load())
	return failures
}

func TestARollingUpdateFailsCallsUnlessTheReplicasDrain(t *testing.T) {
	t.Parallel()
	// The API server calls a Service over HTTP/1.1, and a URL on its own host over HTTP/2.
	for name, protocol := range map[string]string{"HTTP1": "http/1.1", "HTTP2": "h2"} {
		t.Run(name+" with a DrainTimeout", func(t *testing.T) {
			t.Parallel()
			if failures := rollUnderLoad(t, protocol, 20*time.Second); len(failures) > 0 {
				t.Errorf("the first failure: %v", failures[0])
			}
		})
		t.Run(name+" without", func(t *testing.T) {
			t.Parallel()
			if len(rollUnderLoad(t, protocol, 0)) == 0 {
				t.Error("no call failed, so the other test shows nothing")
			}
		})
	}
}
