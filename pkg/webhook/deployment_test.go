package webhook_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook"
)

// deployment is a Gizmo operator with self-managed certificates. Its replicas stand
// behind one port, as behind a Service, and have only the documented permissions.
type deployment struct {
	*gizmoClient
	admin       *kubernetes.Clientset
	account     *rest.Config
	selfManaged webhook.SelfManaged
	servicePort int

	mu       sync.Mutex
	replicas []replica
	turn     int
}

type replica struct {
	manager.Manager
	port int
}

func newDeployment(t *testing.T) *deployment {
	t.Helper()
	d := newDeploymentWithoutService(t)
	d.balance(t, d.dialNext)
	return d
}

func newDeploymentWithoutService(t *testing.T) *deployment {
	t.Helper()
	d := &deployment{gizmoClient: newGizmoClient(t), admin: clientset(t)}
	d.selfManaged = webhook.SelfManaged{
		Secret:                          types.NamespacedName{Namespace: d.namespace, Name: "certs"},
		MutatingWebhookConfigurations:   []string{d.namespace},
		ValidatingWebhookConfigurations: []string{d.namespace},
		CRDs:                            []string{"gizmos." + d.group},
	}
	d.account = testenv.User(t, d.namespace)
	d.grant(t)
	return d
}

func (d *deployment) grant(t *testing.T) {
	t.Helper()
	rule := func(group string, resources, names []string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, ResourceNames: names, Verbs: verbs}
	}
	rbac, meta := d.admin.RbacV1(), metav1.ObjectMeta{Name: d.namespace}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: d.namespace}}

	_, err := rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		rule("admissionregistration.k8s.io", []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"}, []string{d.namespace}, "get", "watch", "patch"),
		rule("apiextensions.k8s.io", []string{"customresourcedefinitions"}, d.selfManaged.CRDs, "get", "watch", "patch"),
	}}, metav1.CreateOptions{})
	must(t, err)
	_, err = rbac.ClusterRoleBindings().Create(t.Context(),
		&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: d.namespace}}, metav1.CreateOptions{})
	must(t, err)
	_, err = rbac.Roles(d.namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		rule("", []string{"secrets"}, nil, "create"),
		rule("", []string{"secrets"}, []string{"certs"}, "get", "watch", "update"),
	}}, metav1.CreateOptions{})
	must(t, err)
	_, err = rbac.RoleBindings(d.namespace).Create(t.Context(),
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: d.namespace}}, metav1.CreateOptions{})
	must(t, err)

	own, err := kubernetes.NewForConfig(d.account)
	must(t, err)
	testenv.Eventually(t, "the permissions to apply", func() bool {
		_, secretErr := own.CoreV1().Secrets(d.namespace).Get(t.Context(), "certs", metav1.GetOptions{})
		_, hookErr := own.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), d.namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(secretErr) && apierrors.IsNotFound(hookErr)
	})
}

// balance passes each connection to the replica that dial chooses.
func (d *deployment) balance(t *testing.T, dial func() (net.Conn, error)) {
	t.Helper()
	listener, err := net.Listen("tcp", loopback+":0")
	must(t, err)
	d.servicePort = listener.Addr().(*net.TCPAddr).Port
	var running sync.WaitGroup
	running.Go(func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			running.Go(func() {
				defer caller.Close()
				backend, err := dial()
				if err != nil {
					return
				}
				running.Go(func() {
					defer backend.Close()
					_, _ = io.Copy(backend, caller)
				})
				_, _ = io.Copy(caller, backend)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
}

// dialNext reaches the next replica that is ready.
func (d *deployment) dialNext() (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for range d.replicas {
		d.turn++
		if r := d.replicas[d.turn%len(d.replicas)]; r.GetWebhookServer().StartedChecker()(nil) == nil {
			return net.Dial("tcp", fmt.Sprint(loopback, ":", r.port))
		}
	}
	return nil, errors.New("no replica is ready")
}

// install creates the CRD and both configurations, without a CA bundle.
func (d *deployment) install(t *testing.T) {
	t.Helper()
	d.installTrusting(t, nil)
}

func (d *deployment) installTrusting(t *testing.T, bundle []byte) {
	t.Helper()
	at := func(path string) admissionregistrationv1.WebhookClientConfig {
		return admissionregistrationv1.WebhookClientConfig{URL: new(urlOf(d.servicePort, path)), CABundle: bundle}
	}
	testenv.InstallCRD(t, gizmo.CRD(d.group, &apiextensionsv1.WebhookClientConfig{URL: at("/convert").URL, CABundle: bundle}))
	installMutating(t, d.namespace, d.hook(at(d.path("mutate"))))
	second := d.hook(at(d.path("validate")))
	second.Name = "second." + second.Name
	installValidating(t, d.namespace, d.hook(at(d.path("validate"))), second)
}

// closing ends each connection after one request, so that every call checks a certificate.
type closing struct{ webhook.Server }

func (s closing) Register(path string, hook http.Handler) {
	s.Server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		hook.ServeHTTP(w, r)
	}))
}

func (d *deployment) newReplica(t *testing.T) replica {
	t.Helper()
	return d.replicaWith(t, webhook.Options{SelfManaged: &d.selfManaged})
}

func (d *deployment) replicaWith(t *testing.T, options webhook.Options) replica {
	t.Helper()
	options.Host, options.Port = loopback, freePort(t)
	options.TLSOpts = append(options.TLSOpts, func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} })
	mgr := newManager(t, d.account, gizmo.Scheme(d.group), closing{webhook.NewServer(options)})
	must(t, builder.WebhookManagedBy(mgr, &gizmo.V1{}).WithDefaulter(gizmoHooks{}).WithValidator(gizmoHooks{}).Complete())
	return replica{Manager: mgr, port: options.Port}
}

// start starts n replicas together, and waits until they are ready.
func (d *deployment) start(t *testing.T, n int) (replicas []replica, stop func()) {
	t.Helper()
	for range n {
		replicas = append(replicas, d.newReplica(t))
	}
	return replicas, d.launch(t, replicas...)
}

func (d *deployment) launch(t *testing.T, replicas ...replica) (stop func()) {
	t.Helper()
	var stops []func()
	for _, r := range replicas {
		stops = append(stops, run(t, r))
	}
	for _, r := range replicas {
		awaitServing(t, r.GetWebhookServer())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replicas = append(d.replicas, replicas...)
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// callAll makes the API server call the mutating, validating and conversion webhooks.
func (d *deployment) callAll(t *testing.T) error {
	got, err := d.create(t, "v2", "probe", `"minutes":1`, dryRun)
	if err == nil && len(got.GetLabels()) == 0 {
		return errors.New("the defaulter wasn't called")
	}
	return err
}

func (d *deployment) awaitWorking(t *testing.T) {
	t.Helper()
	d.awaitHooks(t)
	testenv.Eventually(t, "conversion to work", func() bool { return d.callAll(t) == nil })
}

// keepCalling fails the test if any call fails before the result is called.
func (d *deployment) keepCalling(t *testing.T) (stop func()) {
	return run(t, manager.RunnableFunc(func(ctx context.Context) error {
		for calls := 1; ; calls++ {
			if err := d.callAll(t); err != nil {
				return fmt.Errorf("call %d: %w", calls, err)
			}
			select {
			case <-ctx.Done():
				t.Logf("%d calls succeeded", calls)
				return nil
			case <-time.After(25 * time.Millisecond):
			}
		}
	}))
}

func (d *deployment) secret(t *testing.T) *corev1.Secret {
	t.Helper()
	secret, err := d.admin.CoreV1().Secrets(d.namespace).Get(t.Context(), "certs", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{}
	}
	must(t, err)
	return secret
}

// certificate returns what the replica serves, if bundle makes it valid for host.
func (r replica) certificate(bundle []byte, host string) (*x509.Certificate, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	conn, err := tls.Dial("tcp", fmt.Sprint(loopback, ":", r.port), &tls.Config{RootCAs: roots, ServerName: host})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}
