package apply

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	accountKind   = schema.GroupKind{Kind: "ServiceAccount"}
)

// addOnGroups are those that kubebuilder's and most charts' output uses, and an operator runs without.
var addOnGroups = []string{"cert-manager.io", "monitoring.coreos.com"}

// A stage is a place in the order in which objects are sent.
type stage int

const (
	definitions stage = iota // CRDs
	namespaces
	access   // accounts, roles, bindings, and the webhooks that the operator serves
	ordinary // what the operator's webhooks may see
	policies // other admission rules, which could refuse all of these
)

// A ref names an object in the cluster.
type ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (r ref) kind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

func (r ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// isRule reports whether the object only says what is allowed. It then holds no data that
// a delete could lose, and would hide a mistake if it stayed after its manifest was gone.
func (r ref) isRule() bool { return r.Group == rbacv1.GroupName || r.Group == admissionv1.GroupName }

// An entry notes that an object was applied. It is stored in a data directory.
type entry struct {
	ref
	Source string `json:"source"` // empty once it has left the manifests
	Digest string `json:"digest"` // of its manifest
}

// An item is an object that is ready to be sent.
type item struct {
	entry
	object   *unstructured.Unstructured
	origin   string
	resource schema.GroupVersionResource
	stage    stage
	local    bool // it calls the operator's webhooks
}

// A planner turns manifests into items.
type planner struct {
	mapper   meta.RESTMapper
	webhooks Webhooks
	account  Account

	items   []item
	skipped []ref
	errs    []error

	index     map[ref]int // into items
	generated map[ref]int // how many objects have had each generateName
}

// plan takes the documents whose kinds it is told to. Of two for one object, the later counts.
func (a *Applier) plan(sources []*Source, takes func(schema.GroupKind) bool) *planner {
	p := &planner{mapper: a.mapper, webhooks: a.Webhooks, account: a.Account, index: map[ref]int{}, generated: map[ref]int{}}
	for _, source := range sources {
		for _, document := range source.documents {
			if !takes(document.GroupVersionKind().GroupKind()) {
				continue
			}
			if err := p.add(item{entry: entry{Source: source.id}, object: document.DeepCopy(), origin: document.Origin}); err != nil {
				p.errs = append(p.errs, fmt.Errorf("%s: apply %s %q: %w", document.Origin, document.GetKind(), document.GetName(), err))
			}
		}
	}
	slices.SortStableFunc(p.items, func(a, b item) int { return cmp.Compare(a.stage, b.stage) })
	return p
}

func (p *planner) add(it item) error {
	object, gvk := it.object, it.object.GroupVersionKind()
	it.ref = ref{Group: gvk.Group, Kind: gvk.Kind, Name: object.GetName()}
	mapping, err := p.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	switch {
	case meta.IsNoMatchError(err) && slices.Contains(addOnGroups, gvk.Group):
		p.skipped = append(p.skipped, it.ref)
		return nil
	case meta.IsNoMatchError(err):
		return fmt.Errorf("%w; if it is a custom resource, apply its CRD too", err)
	case err != nil:
		return err
	}
	it.resource = mapping.Resource
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		it.Namespace = cmp.Or(object.GetNamespace(), p.defaultNamespace(it.kind()))
	}
	if it.Name == "" {
		it.Name = p.generateName(it.ref, object.GetGenerateName())
	}
	object.SetNamespace(it.Namespace)
	object.SetName(it.Name)
	// It may have been saved from another cluster.
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	// Kubebuilder's new samples have only a comment there, which YAML takes for null.
	if spec, present := object.Object["spec"]; present && spec == nil {
		object.Object["spec"] = map[string]any{}
	}

	content, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	it.Digest = fmt.Sprintf("%x", sha256.Sum256(content))
	it.local = p.webhooks.redirect(object)
	it.stage = stageOf(it)
	if i, repeated := p.index[it.ref]; repeated {
		p.items[i] = it
	} else {
		p.index[it.ref], p.items = len(p.items), append(p.items, it)
	}
	return nil
}

// defaultNamespace puts an account's roles where kustomize or Helm would: beside the account.
func (p *planner) defaultNamespace(kind schema.GroupKind) string {
	if kind == accountKind || kind.Group == rbacv1.GroupName {
		return cmp.Or(p.account.Namespace, metav1.NamespaceDefault)
	}
	return metav1.NamespaceDefault
}

// generateName gives the same name each time, so that applying again makes no second object.
func (p *planner) generateName(r ref, prefix string) string {
	r.Name = prefix
	p.generated[r]++
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", r, p.generated[r]))
	return fmt.Sprintf("%.55s%x", prefix, sum[:4])
}

func stageOf(it item) stage {
	switch kind := it.kind(); {
	case kind == crdKind:
		return definitions
	case kind == namespaceKind:
		return namespaces
	case kind == accountKind, kind.Group == rbacv1.GroupName, it.local:
		return access
	case kind.Group == admissionv1.GroupName:
		return policies
	default:
		return ordinary
	}
}
