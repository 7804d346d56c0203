package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"weak"

	"go.uber.org/goleak"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
)

// token returns that of a new account, which may do anything in the rig's namespace.
func (r *rig) token() string {
	r.t.Helper()
	admin := r.admin(testenv.Config(r.t))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, GenerateName: "fleet-"}}
	r.create(admin, account)
	r.create(admin, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: account.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: r.namespace, Name: account.Name}},
	})
	var request authenticationv1.TokenRequest
	testenv.Must(r.t, admin.SubResource("token").Create(r.t.Context(), account, &request))
	return request.Status.Token
}

func fileWith(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "credential")
	testenv.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

// pluginFor returns a credential plugin that runs the script, and then gives the token.
func pluginFor(token, script string) *clientcmdapi.ExecConfig {
	const version = "client.authentication.k8s.io/v1"
	answer := fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, version, token)
	return &clientcmdapi.ExecConfig{
		APIVersion: version, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "sh", Args: []string{"-c", script + `; echo "$0"`, answer},
	}
}

// leftovers has a check for each thing that must be freed.
type leftovers map[string]func() bool

func mustGo[T any](l leftovers, what string, thing *T) {
	handle := weak.Make(thing)
	l[what] = func() bool { return handle.Value() != nil }
}

// credentials are the ways to replace a config's certificate.
var credentials = map[string]func(*rig, *rest.Config){
	"certificate": func(*rig, *rest.Config) {},
	"certificate-files": func(r *rig, c *rest.Config) {
		c.CertFile, c.KeyFile, c.CertData, c.KeyData = fileWith(r.t, c.CertData), fileWith(r.t, c.KeyData), nil, nil
	},
	"token": func(r *rig, c *rest.Config) { c.CertData, c.KeyData, c.BearerToken = nil, nil, r.token() },
	"token-file": func(r *rig, c *rest.Config) {
		c.CertData, c.KeyData, c.BearerTokenFile = nil, nil, fileWith(r.t, []byte(r.token()))
	},
	"plugin": func(r *rig, c *rest.Config) {
		c.CertData, c.KeyData, c.ExecProvider = nil, nil, pluginFor(r.token(), "true")
	},
}

// It isn't parallel, since it looks at all goroutines of the process.
func TestClustersThatComeAndGoLeaveNothing(t *testing.T) {
	r := newRig(t, fleet.Options{})
	r.create(r.join("stays", testenv.Config(t)), r.configMap("db", ""))
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		return r.Client().Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
	})))
	r.start()
	r.awaitRuns("stays/db", 1)
	networks := map[string]*relay{}
	for way := range credentials {
		networks[way] = newRelay(t, testenv.Config(t))
	}
	before := goleak.IgnoreCurrent()

	left, labels := leftovers{}, []string{}
	for way, network := range networks {
		if strings.Contains(way, "file") {
			network.Config.CAFile, network.Config.CAData = fileWith(t, network.Config.CAData), nil
		}
		left["a connection with "+way] = func() bool { return network.open() > 0 }
		for round := range 3 {
			name := fmt.Sprint(r.name, "/", way, round)
			labels = append(labels, name, strings.TrimPrefix(network.Config.Host, "https://"))
			r.visit(name, network.Config, credentials[way], left)
		}
	}

	var remains []string
	defer func() { t.Logf("remains: %q", remains) }()
	testenv.Eventually(t, "all of the visitors to go", func() bool {
		runtime.GC()
		remains = seriesWith(t, labels...)
		for what, lives := range left {
			if lives() {
				remains = append(remains, what)
			}
		}
		if err := goleak.Find(before); err != nil {
			remains = append(remains, err.Error())
		}
		return len(remains) == 0
	})
}

// visit adds a cluster, works in it before and after its credentials have rotated, and removes it.
func (r *rig) visit(name string, server *rest.Config, authenticate func(*rig, *rest.Config), left leftovers) {
	r.t.Helper()
	for _, step := range []string{"first", "rotated"} {
		config := rest.CopyConfig(server)
		authenticate(r, config)
		config.Wrap(func(transport http.RoundTripper) http.RoundTripper {
			wrapper := &struct{ http.RoundTripper }{transport}
			mustGo(left, "the "+step+" transport of "+name, wrapper)
			return wrapper
		})
		testenv.Must(r.t, r.Add(name, config))
		r.awaitRuns(name+"/db", 1)
		secret := r.secret("", "")
		secret.GenerateName = step
		testenv.Eventually(r.t, "a write with the "+step+" credentials", func() bool {
			return r.Client().Create(fleet.WithClusterName(r.t.Context(), name), secret) == nil
		})
	}
	c, err := r.Cluster(name)
	testenv.Must(r.t, err)
	c.GetEventRecorder("test").Eventf(r.configMap("db", ""), nil, corev1.EventTypeNormal, "Visited", "Visit", "by %s", name)
	mustGo(left, "the config of "+name, c.GetConfig())
	mustGo(left, "the informer of "+name, c.GetCache().(hooks.Cache).Informers()[0])
	if len(seriesWith(r.t, name)) == 0 {
		r.t.Errorf("%s has no series, so their removal shows nothing", name)
	}
	r.Remove(name)
}
