package webhook_test

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	goruntime "runtime"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/webhook"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	// The tests mostly wait for the API server, which holds back a new CRD's first objects for 2 s.
	utilruntime.Must(flag.Set("test.parallel", "8"))
	testenv.Main(m)
}

const loopback = "127.0.0.1"

var must = testenv.Must

func freePort(t *testing.T) int {
	t.Helper()
	port, err := controlplane.ReservePort(loopback)
	must(t, err)
	t.Cleanup(func() { goruntime.KeepAlive(port) })
	return port.Number
}

func urlOf(port int, path string) string { return fmt.Sprintf("https://%s:%d%s", loopback, port, path) }

func newCA(t *testing.T) *pki.CA {
	t.Helper()
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	must(t, err)
	return ca
}

// writeServingPair puts a certificate of a new CA into dir.
func writeServingPair(t *testing.T, dir string) *pki.CA {
	t.Helper()
	ca := newCA(t)
	pair, err := ca.IssueServing([]string{loopback}, pki.ValidFor(time.Hour))
	must(t, err)
	must(t, pair.WriteFiles(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")))
	return ca
}

// optionsWithFiles returns the options of a server on loopback, and the CA to trust it by.
func optionsWithFiles(t *testing.T) (webhook.Options, *pki.CA) {
	t.Helper()
	options := webhook.Options{Host: loopback, Port: freePort(t), CertDir: t.TempDir()}
	return options, writeServingPair(t, options.CertDir)
}

func newManager(t *testing.T, config *rest.Config, scheme *runtime.Scheme, server webhook.Server) manager.Manager {
	t.Helper()
	mgr, err := manager.New(config, manager.Options{
		Scheme:        scheme,
		Metrics:       metricsserver.Options{BindAddress: "0"},
		WebhookServer: server,
	})
	must(t, err)
	mgr.GetWebhookServer() // which makes the manager run it
	return mgr
}

// run starts a server or a manager. It is stopped by the result, or when the test ends.
func run(t *testing.T, runnable manager.Runnable) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := runnable.Start(ctx); err != nil {
			t.Errorf("Start: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func awaitServing(t *testing.T, server webhook.Server) {
	t.Helper()
	testenv.Eventually(t, "the webhook server", func() bool { return t.Failed() || server.StartedChecker()(nil) == nil })
}

func clientset(t *testing.T) *kubernetes.Clientset {
	t.Helper()
	client, err := kubernetes.NewForConfig(testenv.Config(t))
	must(t, err)
	return client
}

// validatingHook describes a webhook for all writes of a resource in one namespace.
func validatingHook(namespace, group, resource string, at admissionregistrationv1.WebhookClientConfig) admissionregistrationv1.ValidatingWebhook {
	return admissionregistrationv1.ValidatingWebhook{
		Name:                    "hook.example.com",
		ClientConfig:            at,
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
		TimeoutSeconds:          new(int32(30)),
		NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": namespace}},
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.OperationAll},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}},
	}
}

// installValidating creates a configuration, which like installMutating's is named after the namespace.
func installValidating(t *testing.T, namespace string, hooks ...admissionregistrationv1.ValidatingWebhook) {
	t.Helper()
	_, err := clientset(t).AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(),
		&admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Webhooks: hooks},
		metav1.CreateOptions{})
	must(t, err)
}

func installMutating(t *testing.T, namespace string, like admissionregistrationv1.ValidatingWebhook) {
	t.Helper()
	hook := admissionregistrationv1.MutatingWebhook{
		Name: like.Name, ClientConfig: like.ClientConfig, SideEffects: like.SideEffects, TimeoutSeconds: like.TimeoutSeconds,
		AdmissionReviewVersions: like.AdmissionReviewVersions, NamespaceSelector: like.NamespaceSelector, Rules: like.Rules,
	}
	_, err := clientset(t).AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(),
		&admissionregistrationv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: namespace},
			Webhooks:   []admissionregistrationv1.MutatingWebhook{hook},
		}, metav1.CreateOptions{})
	must(t, err)
}
