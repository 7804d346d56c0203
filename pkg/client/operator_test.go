package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
)

// Vault is a custom resource whose schema keeps any field, so that it can have more than its Go type.
type Vault struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   VaultSpec   `json:"spec,omitzero"`
	Status VaultStatus `json:"status,omitempty"`
}

type VaultSpec struct {
	Owner  string            `json:"owner,omitempty"`
	Copies int               `json:"copies"`
	Locked bool              `json:"locked,omitempty"`
	Every  *metav1.Duration  `json:"every,omitempty"`
	Keys   map[string]string `json:"keys,omitempty"`
	Doors  []Door            `json:"doors,omitempty"`
	Back   *Door             `json:"back,omitempty"`
}

type VaultStatus struct {
	Ready bool              `json:"ready"`
	Phase string            `json:"phase,omitempty"`
	Nodes map[string]string `json:"nodes,omitempty"`
	Doors []Door            `json:"doors,omitempty"`
}

type Door struct {
	Name string `json:"name"`
	Code string `json:"code,omitempty"`
	Note string `json:"note,omitempty"`
}

type VaultList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Vault `json:"items"`
}

func (v *Vault) DeepCopy() *Vault {
	out := &Vault{TypeMeta: v.TypeMeta, ObjectMeta: *v.ObjectMeta.DeepCopy()}
	transcode(v.Spec, &out.Spec)
	transcode(v.Status, &out.Status)
	return out
}

func (v *Vault) DeepCopyObject() runtime.Object { return v.DeepCopy() }

func (l *VaultList) DeepCopyObject() runtime.Object {
	out := &VaultList{TypeMeta: l.TypeMeta, ListMeta: l.ListMeta}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopy())
	}
	return out
}

func mustJSON[T any](value T) string {
	data, err := json.Marshal(value)
	utilruntime.Must(err)
	return string(data)
}

func transcode[From, To any](from From, to *To) {
	utilruntime.Must(json.Unmarshal([]byte(mustJSON(from)), to))
}

var (
	vaultKind     = schema.GroupVersionKind{Group: "vaults.vane.dev", Version: "v1", Kind: "Vault"}
	installVaults sync.Once
)

func vaultCRD(group string, spec apiextensionsv1.JSONSchemaProps) *apiextensionsv1.CustomResourceDefinition {
	crd := testapi.CRD()
	crd.Name, crd.Spec.Group = "vaults."+group, group
	crd.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Kind: "Vault", Plural: "vaults"}
	version := &crd.Spec.Versions[0]
	version.SelectableFields = nil
	version.Subresources.Scale.SpecReplicasPath = ".spec.copies"
	spec.Type, spec.XPreserveUnknownFields = "object", new(true)
	version.Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{
		"spec": spec, "status": {Type: "object", XPreserveUnknownFields: new(true)},
	}
	return crd
}

// operator is a cluster as a manager has it, in a namespace of its own, under an account with few permissions.
type operator struct {
	*testing.T
	cluster.Cluster
	client.Client
	namespace string
	kind      schema.GroupVersionKind // of its Vaults
	config    *rest.Config
	tap       *faultproxy.Tap
	other     client.Client // someone else, who may do anything
}

type operatorOptions struct {
	// verbs are what the account may do beside list and watch.
	verbs     []string
	transform func(client.Object)
	uncached  []client.Object
	group     string
}

func newOperator(t *testing.T, options operatorOptions) *operator {
	o := &operator{T: t, namespace: testenv.Namespace(t), kind: vaultKind}
	installVaults.Do(func() { testenv.InstallCRD(t, vaultCRD(vaultKind.Group, apiextensionsv1.JSONSchemaProps{})) })
	if options.group != "" {
		o.kind.Group = options.group
	}
	scheme := testapi.Scheme()
	scheme.AddKnownTypes(o.kind.GroupVersion(), &Vault{}, &VaultList{})
	metav1.AddToGroupVersion(scheme, o.kind.GroupVersion())
	o.other = connect(t, testenv.Config(t), client.Options{Scheme: scheme})

	name := named(o.namespace, o.namespace)
	must(t, o.other.Create(t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: append([]string{"list", "watch"}, options.verbs...)},
	}}))
	must(t, o.other.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: name, Subjects: []rbacv1.Subject{{Kind: "User", Name: o.namespace}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: o.namespace},
	}))
	o.config = testenv.User(t, o.namespace)
	o.config.QPS = -1
	o.tap = faultproxy.New(o.config)

	var err error
	o.Cluster, err = cluster.New(o.config, func(c *cluster.Options) {
		c.Scheme = scheme
		c.Client.Cache = &client.CacheOptions{DisableFor: options.uncached, Unstructured: true}
		c.Cache.DefaultNamespaces = map[string]cache.Config{o.namespace: {}}
		if options.transform != nil {
			c.Cache.DefaultTransform = func(obj any) (any, error) {
				options.transform(obj.(client.Object))
				return obj, nil
			}
		}
	})
	must(t, err)
	o.Client = o.GetClient()
	testenv.Eventually(t, "the Role", func() bool {
		return o.GetAPIReader().List(t.Context(), &VaultList{}, client.InNamespace(o.namespace)) == nil
	})
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- o.Start(ctx) }()
	t.Cleanup(func() {
		stop()
		must(t, <-stopped)
	})
	o.GetCache().WaitForCacheSync(ctx)
	return o
}

func (o *operator) must(err error) {
	o.Helper()
	must(o.T, err)
}

func (o *operator) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: o.namespace, Name: name}
}

// store has someone else create a Vault with these members, in JSON without the outer braces.
func (o *operator) store(name, members string) {
	o.Helper()
	u := &unstructured.Unstructured{}
	o.must(json.Unmarshal([]byte("{"+members+"}"), &u.Object))
	u.SetGroupVersionKind(o.kind)
	u.SetNamespace(o.namespace)
	u.SetName(name)
	status := u.Object["status"]
	o.must(o.other.Create(o.Context(), u))
	if u.Object["status"] = status; status != nil {
		o.must(o.other.Status().Update(o.Context(), u))
	}
}

// edit has someone else send a merge patch to a Vault, or to its status if the patch begins with that.
func (o *operator) edit(name, patch string) {
	o.Helper()
	u, raw := untyped(o.kind, o.namespace, name), client.RawPatch(types.MergePatchType, []byte(patch))
	if strings.HasPrefix(patch, `{"status"`) {
		o.must(o.other.Status().Patch(o.Context(), u, raw))
	} else {
		o.must(o.other.Patch(o.Context(), u, raw))
	}
}

// read fills obj through the operator's client, once that shows what the server has.
func read[T client.Object](o *operator, name string, obj T) T {
	o.Helper()
	live := obj.DeepCopyObject().(client.Object)
	o.must(o.other.Get(o.Context(), o.key(name), live))
	testenv.Eventually(o, "the cache to show "+name, func() bool {
		return o.Get(o.Context(), o.key(name), obj) == nil && obj.GetResourceVersion() == live.GetResourceVersion()
	})
	return obj
}

func (o *operator) live(name string) *unstructured.Unstructured {
	o.Helper()
	u := untyped(o.kind, o.namespace, name)
	o.must(o.other.Get(o.Context(), o.key(name), u))
	return u
}

// want compares what the server has at a dotted path of a Vault with JSON whose keys are sorted.
func (o *operator) want(name, path, want string) {
	o.Helper()
	value, _, _ := unstructured.NestedFieldNoCopy(o.live(name).Object, strings.Split(path, ".")...)
	if got := mustJSON(value); got != want {
		o.Errorf("%s of %s is\n%s, want\n%s", path, name, got, want)
	}
}

// costs runs a step, and compares the methods of its requests. It doesn't count watches.
func (o *operator) costs(want string, step func() error) {
	o.Helper()
	before := len(o.tap.Requests())
	o.must(step())
	var methods []string
	for _, r := range o.tap.Requests()[before:] {
		switch {
		case r.Method == http.MethodGet && strings.HasPrefix(r.Query.Get("fieldSelector"), "metadata.name=vane-"), r.Query.Has("watch"):
		case r.Method != http.MethodGet || strings.Contains(r.Path, o.namespace):
			methods = append(methods, r.Method)
		}
	}
	equal(o.T, "the requests", fmt.Sprint(methods), "["+want+"]")
}
