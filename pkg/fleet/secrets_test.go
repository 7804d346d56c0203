package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/manager"
)

const clusterNameLabel = "cluster.x-k8s.io/cluster-name"

// secretsRig is a rig whose fleet comes from Secrets.
type secretsRig struct {
	*rig
	home client.Client // an administrator of the manager's cluster
}

// newSecretsRig returns one whose manager uses config. By default it looks in the rig's namespace.
func newSecretsRig(t *testing.T, config *rest.Config, secrets fleet.Secrets, managers manager.Options) secretsRig {
	t.Helper()
	namespace := testenv.Namespace(t)
	if secrets.Selector == nil || secrets.Namespaces != nil {
		secrets.Namespaces = append(secrets.Namespaces, namespace)
	}
	home, err := client.New(testenv.Config(t), client.Options{})
	testenv.Must(t, err)
	return secretsRig{newReplicaAt(t, config, namespace, fleet.Options{Secrets: &secrets, Timeout: time.Minute}, managers), home}
}

// kubeconfigOf returns config as Cluster API writes one.
func kubeconfigOf(t *testing.T, config *rest.Config) string {
	t.Helper()
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"c": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"c-admin": {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
		Contexts:       map[string]*clientcmdapi.Context{"c-admin@c": {Cluster: "c", AuthInfo: "c-admin"}},
		CurrentContext: "c-admin@c",
	})
	testenv.Must(t, err)
	return string(text)
}

// ofCluster returns a Secret with Cluster API's label.
func (r secretsRig) ofCluster(cluster, suffix, value string) *corev1.Secret {
	secret := r.secret(cluster+suffix, value)
	secret.Labels = map[string]string{clusterNameLabel: cluster}
	return secret
}

func (r secretsRig) kubeconfigSecret(cluster string, config *rest.Config) *corev1.Secret {
	return r.ofCluster(cluster, "-kubeconfig", kubeconfigOf(r.t, config))
}

func (r secretsRig) setValue(secret *corev1.Secret, value string) {
	r.t.Helper()
	secret.Data["value"] = []byte(value)
	testenv.Must(r.t, r.home.Update(r.t.Context(), secret))
}

func (r secretsRig) names() (all []string) {
	for _, s := range r.Status() {
		all = append(all, s.Name)
	}
	return all
}

func (r secretsRig) awaitNames(want ...string) {
	r.t.Helper()
	slices.Sort(want)
	testenv.Eventually(r.t, "a status of just "+strings.Join(want, ", "), func() bool { return slices.Equal(r.names(), want) })
}

// settle returns when the fleet has handled all earlier changes to the Secrets of the rig's namespace.
func (r secretsRig) settle() {
	r.t.Helper()
	marker, name := r.kubeconfigSecret("marker", testenv.Config(r.t)), r.namespace+"/marker"
	r.create(r.home, marker)
	testenv.Eventually(r.t, "the marker", func() bool { return slices.Contains(r.names(), name) })
	testenv.Must(r.t, r.home.Delete(r.t.Context(), marker))
	testenv.Eventually(r.t, "the marker's removal", func() bool { return !slices.Contains(r.names(), name) })
}

// userIn returns as whom the fleet acts in a cluster.
func (r secretsRig) userIn(cluster string) string {
	r.t.Helper()
	var review authenticationv1.SelfSubjectReview
	testenv.Must(r.t, r.ClientFor(cluster).Create(r.t.Context(), &review))
	return review.Status.UserInfo.Username
}

func TestClusterAPIsKubeconfigsFillTheFleetAndItsOtherSecretsDont(t *testing.T) {
	t.Parallel()
	elsewhere, second := testenv.Namespace(t), testenv.SecondServer(t)
	// Neither of these may matter.
	managers := manager.Options{Cache: cache.Options{
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"no": "such"}),
		DefaultTransform:     func(any) (any, error) { return nil, errors.New("the manager's transform") },
	}}
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{Namespaces: []string{elsewhere}}, managers)
	near, far := r.kubeconfigSecret("prod", testenv.Config(t)), r.kubeconfigSecret("prod", second)
	far.Namespace = elsewhere
	impostor := r.ofCluster("other", "-kubeconfig", kubeconfigOf(t, second))
	impostor.Labels[clusterNameLabel] = "prod"
	r.create(r.home, near, far, impostor, r.secret("unlabelled-kubeconfig", kubeconfigOf(t, second)),
		r.ofCluster("prod", "-user-kubeconfig", kubeconfigOf(t, second)), r.ofCluster("prod", "-ca", ""), r.ofCluster("prod", "-md-0-x7k2p", "#cloud-config"))
	r.create(r.home, r.configMap("near", ""))
	r.create(r.admin(second), r.configMap("far", ""))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	r.start()

	r.awaitRuns(r.namespace+"/prod/near", 1)
	r.awaitRuns(elsewhere+"/prod/far", 1)
	r.awaitNames(r.namespace+"/prod", elsewhere+"/prod")
	testenv.Must(t, r.home.Delete(t.Context(), impostor))
	testenv.Must(t, r.home.Delete(t.Context(), far))
	r.settle()
	r.awaitNames(r.namespace + "/prod")
	if lines := r.logged("A Secret can't be used"); len(lines) > 0 || r.count(r.namespace+"/prod/far") > 0 {
		t.Errorf("another Secret was read: %q, %q", lines, r.allRuns())
	}
}

func TestASelectorThatNarrowsClusterAPIsKeepsItsRules(t *testing.T) {
	t.Parallel()
	selector, err := labels.Parse(clusterNameLabel + " in (a, b)")
	testenv.Must(t, err)
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{Selector: selector, Namespaces: []string{}}, manager.Options{})
	r.create(r.home, r.kubeconfigSecret("a", testenv.Config(t)), r.ofCluster("a", "-ca", ""), r.kubeconfigSecret("c", testenv.Config(t)))
	r.start()
	r.awaitNames(r.namespace + "/a")
}

func TestALabelAndAKeyOfOnesOwnInAllNamespaces(t *testing.T) {
	t.Parallel()
	elsewhere := testenv.Namespace(t)
	own := labels.Set{"example.com/fleet": elsewhere}
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{Selector: own.AsSelector(), Key: "config"}, manager.Options{})
	r.start()
	good, misfiled := r.secret("eu-kubeconfig", ""), r.secret("us", kubeconfigOf(t, testenv.Config(t)))
	good.Namespace, good.Labels, misfiled.Labels = elsewhere, own, own
	good.Data["config"] = misfiled.Data["value"]
	r.create(r.home, good, misfiled)
	r.awaitStatus(elsewhere+"/eu-kubeconfig", "")
	r.awaitStatus(r.namespace+"/us", `there is none under the key "config"`)
}

func TestOnlyAChangedKubeconfigChangesItsCluster(t *testing.T) {
	t.Parallel()
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{}, manager.Options{})
	secret, name := r.kubeconfigSecret("a", testenv.User(t, "before")), r.namespace+"/a"
	r.create(r.home, secret)
	r.start()
	r.awaitStatus(name, "")
	first, err := r.Cluster(name)
	testenv.Must(t, err)
	config := first.GetConfig()

	secret.Labels["other"], secret.Data["other"] = "label", []byte("key")
	testenv.Must(t, r.home.Update(t.Context(), secret))
	if r.settle(); first.GetConfig() != config || r.userIn(name) != "before" {
		t.Error("the credentials were replaced, though the kubeconfig is the same")
	}

	r.setValue(secret, kubeconfigOf(t, testenv.User(t, "after")))
	r.settle()
	if now, _ := r.Cluster(name); now != first || r.userIn(name) != "after" {
		t.Errorf("after a rotation the user is %q, and the cluster was kept: %t", r.userIn(name), now == first)
	}

	moved := newRelay(t, testenv.User(t, "moved"))
	r.setValue(secret, kubeconfigOf(t, moved.Config))
	r.settle()
	if now, _ := r.Cluster(name); now == first || r.userIn(name) != "moved" || moved.open() == 0 {
		t.Error("a new address has not replaced the cluster")
	}
}

func TestARefusedKubeconfigIsReportedAndKeepsTheWorkingOne(t *testing.T) {
	t.Parallel()
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{}, manager.Options{})
	good, name := kubeconfigOf(t, testenv.User(t, "working")), r.namespace+"/a"
	secret := r.ofCluster("a", "-kubeconfig", good+"    tokenFile: /hush\n")
	r.create(r.home, secret)
	r.start()
	r.awaitStatus(name, "the kubeconfig in the Secret "+name+"-kubeconfig is refused: its tokenFile names a local file")
	testenv.Eventually(t, "the metric", func() bool {
		ready, series := metrictest.Sum(t, "vane_fleet_cluster_ready", "cluster="+name)
		return ready == 0 && series == 1
	})
	if _, err := r.Cluster(name); !errors.Is(err, fleet.ErrUnknownCluster) {
		t.Errorf("the cluster of a refused Secret: %v", err)
	}

	for broken, cause := range map[string]string{
		good + "    exec: {command: hush}\n":         "would run a program",
		good + "    token: !!int hush\n":             "not valid YAML",
		good + "    token: hush\n    username: me\n": "but not both", // which only Add finds
		"": "there is none",
	} {
		r.setValue(secret, good)
		r.awaitStatus(name, "")
		metrictest.Expect(t, 1, "vane_fleet_cluster_ready", "cluster="+name)
		r.setValue(secret, broken)
		r.awaitStatus(name, cause)
		metrictest.Expect(t, 0, "vane_fleet_cluster_ready", "cluster="+name)
		if user, lines := r.userIn(name), r.logged("goes on with its last kubeconfig", cause); user != "working" || len(lines) != 1 {
			t.Errorf("%s: the user is %q, and the log has %q", cause, user, lines)
		}
	}
	if lines := r.logged("hush"); len(lines) > 0 {
		t.Errorf("the log quotes the Secret: %q", lines)
	}
	testenv.Must(t, r.home.Delete(t.Context(), secret))
	r.awaitNames()
	if _, series := metrictest.Sum(t, "vane_fleet_cluster_ready", "cluster="+name); series > 0 {
		t.Error("its metric is left")
	}
}

func TestAClusterLeavesWithItsSecretOrItsLabel(t *testing.T) {
	t.Parallel()
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{}, manager.Options{})
	secret, name := r.kubeconfigSecret("a", testenv.Config(t)), r.namespace+"/a"
	r.create(r.home, secret)
	r.start()
	for _, other := range []labels.Set{nil, {clusterNameLabel: "b"}} {
		r.awaitNames(name)
		secret.Labels = other
		testenv.Must(t, r.home.Update(t.Context(), secret))
		r.awaitNames()
		secret.Labels = labels.Set{clusterNameLabel: "a"}
		testenv.Must(t, r.home.Update(t.Context(), secret))
	}
	r.awaitNames(name)
}

func TestAMissedDeleteRemovesTheCluster(t *testing.T) {
	t.Parallel()
	config := testenv.Config(t)
	tap := faultproxy.New(config)
	r := newSecretsRig(t, config, fleet.Secrets{}, manager.Options{})
	gone, replaced := r.kubeconfigSecret("gone", testenv.Config(t)), r.kubeconfigSecret("replaced", testenv.Config(t))
	r.create(r.home, gone, replaced)
	r.start()
	r.awaitNames(r.namespace+"/gone", r.namespace+"/replaced")

	defer tap.Hold("secrets")()
	testenv.Must(t, errors.Join(r.home.Delete(t.Context(), gone), r.home.Delete(t.Context(), replaced)))
	r.create(r.home, r.ofCluster("replaced", "-kubeconfig", ""))
	tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) {
			tap.Handle(nil)
			return faultproxy.Refuse(req, metav1.Status{Code: http.StatusGone, Reason: metav1.StatusReasonExpired})
		}
		return server.RoundTrip(req)
	})
	tap.Cut("secrets")
	r.awaitStatus(r.namespace+"/replaced", "there is none")
	r.awaitNames(r.namespace + "/replaced")
	if _, err := r.Cluster(r.namespace + "/replaced"); err == nil {
		t.Error("a new Secret goes on with the credentials of a deleted one")
	}
}

func TestTheProgramAndTheSecretsHaveNamesOfTheirOwn(t *testing.T) {
	t.Parallel()
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{}, manager.Options{})
	const arn = "arn:aws:eks:eu-west-1:1:cluster/a"
	name, programs := r.namespace+"/a", testenv.User(t, "program")
	testenv.Must(t, errors.Join(r.Add("a", programs), r.Add(arn, programs)))
	before := r.Add(name, programs)
	secret := r.kubeconfigSecret("a", testenv.User(t, "secret"))
	r.create(r.home, secret)
	r.start()
	r.awaitNames("a", arn, name)
	for _, err := range []error{before, r.Add(name, programs)} {
		if err == nil || !strings.Contains(err.Error(), "belongs to a Secret") {
			t.Errorf("Add of a Secret's name: %v", err)
		}
	}
	r.Remove(name)
	if len(r.logged("Remove has no effect", name)) != 1 || r.userIn(name) != "secret" || r.userIn("a") != "program" {
		t.Error("Remove was not reported, or one has taken the other's cluster")
	}
	testenv.Must(t, r.home.Delete(t.Context(), secret))
	r.Remove(arn)
	r.awaitNames("a")
}

func TestAForbiddenNamespaceIsReportedWithItsRuleAndHeals(t *testing.T) {
	t.Parallel()
	late := testenv.Namespace(t)
	r := newSecretsRig(t, testenv.User(t, late), fleet.Secrets{Namespaces: []string{late}}, manager.Options{})
	grant := func(namespace string) {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: "fleet"}
		r.create(r.home,
			&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}}}},
			&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "fleet"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: late}}})
	}
	hidden := r.kubeconfigSecret("b", testenv.Config(t))
	hidden.Namespace = late
	r.create(r.home, r.kubeconfigSecret("a", testenv.Config(t)), hidden)
	grant(r.namespace)
	r.start()

	<-r.mgr.Elected()
	const rule = `in a Role there: {apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"]}`
	r.awaitStatus("*/*", rule)
	r.awaitNames("*/*", r.namespace+"/a")
	testenv.Eventually(t, "the log", func() bool { return len(r.logged("grant this rule", late)) > 0 })
	if len(r.logged("have yet to be listed")) > 0 {
		t.Error("the start has waited for a list that had failed")
	}
	grant(late)
	r.awaitNames(r.namespace+"/a", late+"/b")
}

func TestTheStartWaitsForTheSecretsAlsoOnAStandby(t *testing.T) {
	t.Parallel()
	managers := manager.Options{LeaderElection: true, LeaderElectionID: "none", LeaderElectionNamespace: "absent"} // so it is never elected
	r := newSecretsRig(t, testenv.Config(t), fleet.Secrets{}, managers)
	r.create(r.home, r.kubeconfigSecret("a", testenv.Config(t)))
	found := make(chan error, 1)
	testenv.Must(t, r.mgr.Add(onEveryReplica(func(context.Context) error {
		_, err := r.Cluster(r.namespace + "/a")
		found <- err
		return nil
	})))
	r.start()
	testenv.Must(t, <-found)
}

type onEveryReplica func(context.Context) error

func (r onEveryReplica) Start(ctx context.Context) error { return r(ctx) }
func (onEveryReplica) NeedLeaderElection() bool          { return false }

func TestTheStartGoesOnWithoutAListThatHangs(t *testing.T) {
	t.Parallel()
	network := newRelay(t, testenv.Config(t))
	network.set(swallowing)
	options := fleet.Options{Timeout: time.Millisecond, Secrets: &fleet.Secrets{Namespaces: []string{testenv.Namespace(t)}}}
	r := secretsRig{rig: newReplicaAt(t, network.Config, testenv.Namespace(t), options, manager.Options{})}
	r.start()
	<-r.mgr.Elected()
	if !slices.Equal(r.names(), []string{"*/*"}) || len(r.logged("their clusters will join later")) != 1 {
		t.Error("the missing list is not reported")
	}
	network.set(passing)
	r.awaitNames()
}

func TestSecretsAreCheckedByNewAndNeedNoScheme(t *testing.T) {
	t.Parallel()
	mgr, err := manager.New(testenv.Config(t), manager.Options{Scheme: runtime.NewScheme()})
	testenv.Must(t, err)
	for cause, secrets := range map[string]fleet.Secrets{
		"Selector is empty":   {Selector: labels.Everything()},
		"nothing":             {Selector: labels.Nothing()},
		`"" in Namespaces`:    {Namespaces: []string{"a", ""}},
		`"a,b" in Namespaces`: {Namespaces: []string{"a,b"}},
		`the Key "a/b"`:       {Key: "a/b"},
	} {
		if _, err := fleet.New(mgr, fleet.Options{Secrets: &secrets}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	_, err = fleet.New(mgr, fleet.Options{Secrets: &fleet.Secrets{}})
	testenv.Must(t, err)
}
