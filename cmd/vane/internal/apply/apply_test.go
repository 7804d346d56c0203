package apply_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/cmd/vane/internal/apply"
	"github.com/vane/vane/cmd/vane/internal/devcluster"
	"github.com/vane/vane/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A project has files of manifests, in which NS stands for its namespace.
type project struct {
	*testing.T
	*apply.Applier
	client    *kubernetes.Clientset
	namespace string
	files     string
	store     *devcluster.Dir
	said      []string
}

func newProject(t *testing.T) *project {
	p := &project{T: t, client: kubernetes.NewForConfigOrDie(testenv.Config(t)), namespace: testenv.Namespace(t), files: t.TempDir()}
	var err error
	p.store, err = devcluster.OpenDir(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = p.store.Close() })
	p.nextRun(apply.Account{})
	return p
}

func (p *project) nextRun(as apply.Account) {
	var err error
	p.Applier, err = apply.New(p.Context(), apply.Options{Admin: testenv.Config(p), Store: p.store, Account: as,
		Say: func(format string, args ...any) { p.said = append(p.said, fmt.Sprintf(format, args...)) }})
	testenv.Must(p, err)
}

// apply saves documents as one file, applies that alone, and returns what was said.
func (p *project) apply(file string, documents ...string) (string, error) {
	path := filepath.Join(p.files, file)
	testenv.Must(p, os.WriteFile(path, []byte("---\n"+strings.ReplaceAll(strings.Join(documents, "\n---\n"), "NS", p.namespace)), 0o600))
	sources, err := apply.Open([]string{path}, nil)
	testenv.Must(p, err)
	p.said = nil
	_, err = p.Apply(p.Context(), sources)
	return strings.ReplaceAll(strings.Join(p.said, "\n"), p.namespace, "NS"), err
}

func (p *project) expect(want, file string, documents ...string) {
	p.Helper()
	if said, err := p.apply(file, documents...); said != want || err != nil {
		p.Fatalf("got %q and %v, want %q", said, err, want)
	}
}

func configMap(name, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: NS, " + name + "}, data: {" + data + "}}"
}

func role(kind, metadata string) string {
	return "{apiVersion: rbac.authorization.k8s.io/v1, kind: " + kind + ", metadata: {" + metadata + "}}"
}

func TestAnEditStaysUntilTheManifestChanges(t *testing.T) {
	p := newProject(t)
	configMaps := p.client.CoreV1().ConfigMaps(p.namespace)
	has := func(want string) {
		t.Helper()
		if got, err := configMaps.Get(t.Context(), "a", metav1.GetOptions{}); err != nil || fmt.Sprint(got.Data) != want {
			t.Errorf("got %v and %v, want %s", got.Data, err, want)
		}
	}
	first, second := configMap("name: a", "k: one, old: x"), configMap("name: a", "k: two")
	p.expect("applied ConfigMap NS/a", "f", first)
	_, err := configMaps.Patch(t.Context(), "a", types.MergePatchType, []byte(`{"data": {"k": "mine"}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	p.expect("", "f", "# a comment\n"+first)
	p.nextRun(apply.Account{})
	p.expect("", "f", first)
	has("map[k:mine old:x]")

	p.expect("applied ConfigMap NS/a", "f", first, second)
	p.expect("", "f", first, second)
	has("map[k:two]")

	testenv.Must(t, configMaps.Delete(t.Context(), "a", metav1.DeleteOptions{}))
	p.expect("", "f", second)
	p.nextRun(apply.Account{})
	p.expect("applied ConfigMap NS/a", "f", second)
}

// A file is empty for a while during `helm template . > file`.
func TestAnEditStaysWhenTheManifestLeavesAndReturns(t *testing.T) {
	p := newProject(t)
	a, b, c := configMap("name: a", ""), configMap("name: b", ""), configMap("name: c", "")
	_, err := p.apply("f", a, b, c)
	testenv.Must(t, err)
	_, err = p.apply("f", c)
	testenv.Must(t, errors.Join(err, p.client.CoreV1().ConfigMaps(p.namespace).Delete(t.Context(), "b", metav1.DeleteOptions{})))
	p.expect("", "f", c)
	p.expect("applied ConfigMap NS/b", "f", a, b, c)
}

func TestACRDThatIsMadeAgainGetsItsObjectsBack(t *testing.T) {
	p := newProject(t)
	crd := func(title string) string {
		return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: carts.NS.test}, spec: {group: NS.test, scope: Cluster, " +
			"names: {kind: Cart, plural: carts}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, title: " + title + "}}}]}}"
	}
	const cart, both = "{apiVersion: NS.test/v1, kind: Cart, metadata: {name: c}}", "applied CustomResourceDefinition carts.NS.test\napplied Cart c"
	p.expect(both, "f", crd("first"), cart)
	testenv.Eventually(t, "the CRD to go", func() bool {
		return apierrors.IsNotFound(p.client.RESTClient().Delete().
			AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "carts."+p.namespace+".test").Do(t.Context()).Error())
	})
	p.expect(both, "f", crd("second"), cart)
}

func TestANamespaceThatWasDeletedIsCreatedAgain(t *testing.T) {
	p := newProject(t)
	p.namespace += "-new"
	namespaces := p.client.CoreV1().Namespaces()
	const both = "created Namespace NS\napplied ConfigMap NS/"
	p.expect(both+"a", "f", configMap("name: a", ""))
	testenv.Must(t, namespaces.Delete(t.Context(), p.namespace, metav1.DeleteOptions{}))
	testenv.Eventually(t, "the namespace to go", func() bool {
		namespace, err := namespaces.Get(t.Context(), p.namespace, metav1.GetOptions{})
		if err == nil {
			namespace.Spec.Finalizers = nil
			_, _ = namespaces.Finalize(t.Context(), namespace, metav1.UpdateOptions{})
		}
		return apierrors.IsNotFound(err)
	})
	p.expect(both+"b", "other", configMap("name: b", ""))
}

func TestEachManifestWithAGeneratedNameIsOneObject(t *testing.T) {
	p := newProject(t)
	for _, value := range []string{"one", "two"} {
		_, err := p.apply("f", configMap("generateName: g-", "k: "+value), configMap("generateName: g-", "k: "+value))
		list, listErr := p.client.CoreV1().ConfigMaps(p.namespace).List(t.Context(), metav1.ListOptions{})
		testenv.Must(t, errors.Join(err, listErr))
		if len(list.Items) != 2 || list.Items[0].Data["k"] != value || list.Items[1].Data["k"] != value {
			t.Errorf("%s: got %v", value, list.Items)
		}
		p.nextRun(apply.Account{})
	}
}

func TestOnlyRulesAreDeletedAndOnlyWhenTheirOwnSourceDropsThem(t *testing.T) {
	p := newProject(t)
	reader, anchor := role("Role", "namespace: NS, name: reader"), role("ClusterRole", "name: NS")
	p.expect("applied Role NS/reader\napplied ClusterRole NS\napplied ConfigMap NS/a", "f", configMap("name: a", ""), reader, anchor)
	p.nextRun(apply.Account{})
	p.expect("applied ConfigMap NS/b", "other", configMap("name: b", ""))
	if said, err := p.apply("f", role("Rolle", "namespace: NS, name: reader"), anchor); said != "" || err == nil {
		t.Errorf("a mistyped kind gave %q and %v", said, err)
	}

	// The namespace of a cluster's object means nothing, so this is the same role.
	p.expect("kept ConfigMap NS/a, which is no longer in the manifests; only RBAC and admission rules are deleted\n"+
		"deleted Role NS/reader, which is no longer in the manifests", "f", role("ClusterRole", "namespace: NS, name: NS"))
	_, kept := p.client.CoreV1().ConfigMaps(p.namespace).Get(t.Context(), "a", metav1.GetOptions{})
	_, deleted := p.client.RbacV1().Roles(p.namespace).Get(t.Context(), "reader", metav1.GetOptions{})
	if kept != nil || !apierrors.IsNotFound(deleted) {
		t.Errorf("the ConfigMap: %v; the Role: %v", kept, deleted)
	}
}

func TestAnObjectThatFailsIsNamedAndStopsNoOther(t *testing.T) {
	p := newProject(t)
	said, err := p.apply("f", "{apiVersion: shop.test/v1, kind: Cart, metadata: {name: c}}", configMap("name: Bad_Name", ""), configMap("name: good", ""))
	for _, want := range []string{`Cart "c"`, "apply its CRD too", `ConfigMap "Bad_Name"`, p.files} {
		if !strings.Contains(fmt.Sprint(err), want) || said != "applied ConfigMap NS/good" {
			t.Errorf("got %q and %v, want %q in the error", said, err, want)
		}
	}
}

func TestAnAccountMustExistAndBeBound(t *testing.T) {
	p := newProject(t)
	p.nextRun(apply.Account{Namespace: p.namespace, Name: "operator"})
	account := func(name string) string {
		return "{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}"
	}
	binding := func(kind, subject string) string {
		return "{apiVersion: rbac.authorization.k8s.io/v1, kind: " + kind + ", metadata: {name: NS}, roleRef: {kind: ClusterRole, name: view}, subjects: [" + subject + "]}"
	}
	for _, c := range []struct{ want, manifest string }{
		{"no such ServiceAccount; the manifests define " + p.namespace + "/operater", account("operater")},
		{"no RoleBinding or ClusterRoleBinding", account("operator")},
		{"no RoleBinding or ClusterRoleBinding", binding("RoleBinding", "{kind: ServiceAccount, name: operator, namespace: other}")},
		{"<nil>", binding("RoleBinding", "{kind: ServiceAccount, name: operator}")},
		{"<nil>", binding("ClusterRoleBinding", "{kind: Group, name: 'system:serviceaccounts:NS'}")},
	} {
		_, err := p.apply("f", c.manifest)
		testenv.Must(t, err)
		if err := p.CheckAccount(t.Context()); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("after %s: got %v, want %q", c.manifest, err, c.want)
		}
	}
}

func FuzzParseAccountTakesOnlyWhatItCanPrint(f *testing.F) {
	for _, seed := range []string{"system/controller-manager", "a/b/c", "/a", "system:serviceaccount:a:b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if account, err := apply.ParseAccount(text); err == nil && (account.String() != text || strings.Count(account.User(), ":") != 3) {
			t.Errorf("%q became %#v", text, account)
		}
	})
}
