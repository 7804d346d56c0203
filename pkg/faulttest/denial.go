package faulttest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
)

// expectedDenial starts an entry of Scenario.Ignore such as "403 list nodes".
const expectedDenial = "403 "

// These tell the 403s of RBAC from those of a quota, a webhook or a namespace that is being deleted.
var (
	resourceDenial = regexp.MustCompile(`User "([^"]*)" cannot (\w+) resource "([^"/]*)/?([^"]*)" in API group "([^"]*)"(?: in the namespace "([^"]*)")?`)
	pathDenial     = regexp.MustCompile(`User "([^"]*)" cannot (\w+) path "([^"]*)"`)
	grantDenial    = regexp.MustCompile(`(?s)user "([^"]*)" .* is attempting to grant RBAC permissions not currently held:\s*(.*)`)
	ownerDenial    = regexp.MustCompile(`cannot set an ownerRef on a resource|cannot set blockOwnerDeletion if`)
)

// denial is the failure of a run in which the operator has lacked a right.
type denial struct {
	right   string   // as in "create configmaps"; "list" also stands for a cache's watch
	cached  bool     // a cache needs it
	request string   // what needed it, as in `create ConfigMap "a"`
	reason  string   // why, if that is not plain
	remedy  []string // lines
}

func (d *denial) Error() string {
	text := fmt.Sprintf("its role doesn't let it %s. It needs that to %s.\n", d.words(), d.request)
	if d.reason != "" {
		text += d.reason + "\n"
	}
	return fmt.Sprintf("%s\n%s\n\n    If the operator is meant to do without, add %q to the Scenario's Ignore.", text, indent(d.remedy), expectedDenial+d.right)
}

func (d *denial) words() string {
	if d.cached {
		return "list and watch" + strings.TrimPrefix(d.right, "list")
	}
	return d.right
}

// deny ends the run, unless the scenario expects that denial.
func (r *run) deny(d *denial) {
	r.timeline.add(byOperator, "may not %s", d.words())
	if slices.Contains(r.Ignore, expectedDenial+d.right) {
		return
	}
	r.denied.CompareAndSwap(nil, d)
	r.abort(d)
}

// parseDenial takes the message of a 403. It returns false unless a right of the account's is missing.
func (tr *restricted) parseDenial(call apiCall, message string) (*denial, bool) {
	if m := resourceDenial.FindStringSubmatch(message); m != nil && m[1] == tr.account.user {
		request := tr.describe(call)
		if call.verb == list || call.verb == watch {
			request = string(call.verb) + " the kind " + tr.server.kind(call.resource).name
		}
		return tr.denialOf(authorizationv1.ResourceAttributes{Verb: m[2], Resource: m[3], Subresource: m[4], Group: m[5], Namespace: m[6]}, request), true
	}
	if m := pathDenial.FindStringSubmatch(message); m != nil && m[1] == tr.account.user {
		return &denial{right: m[2] + " " + m[3], request: "send a request", remedy: []string{
			"Add this rule to a ClusterRole:", fmt.Sprintf("    {nonResourceURLs: [%q], verbs: [%q]}", m[3], m[2]),
		}}, true
	}
	if m := grantDenial.FindStringSubmatch(message); m != nil && m[1] == tr.account.user {
		return &denial{
			right: "grant " + call.resource.String(), request: tr.describe(call), reason: "Only who has a right can grant it.",
			remedy: []string{"Add these rules to its own role:", "    " + strings.ReplaceAll(m[2], "\n", "\n        ")},
		}, true
	}
	return nil, false
}

// denialOf says which rule gives a right, and where it belongs.
func (tr *restricted) denialOf(right authorizationv1.ResourceAttributes, request string) *denial {
	resource := schema.GroupResource{Group: right.Group, Resource: right.Resource}
	subresource := strings.TrimSuffix("/"+right.Subresource, "/")
	verbs := []string{right.Verb}
	cached := (right.Verb == "list" || right.Verb == "watch") &&
		slices.ContainsFunc(tr.sender.informers(), func(inf *informer.Informer) bool { return inf.Resource() == resource })
	switch {
	case cached:
		verbs, request = []string{"list", "watch"}, "cache the kind "+tr.server.kind(resource).name
	case right.Resource == "events" && right.Verb == "create":
		verbs = []string{"create", "patch"} // A recorder patches an Event that repeats.
	}

	where, marker := "a ClusterRole", ""
	namespace := right.Namespace
	if namespace == tr.namespace {
		namespace = tr.home()
	}
	if namespace != "" && !strings.Contains(namespace, tr.namespace) {
		where, marker = fmt.Sprintf("a Role in the namespace %q", namespace), ",namespace="+namespace
	}
	remedy := []string{
		fmt.Sprintf("Add this rule to %s:", where),
		fmt.Sprintf(`    {apiGroups: [%q], resources: [%q], verbs: ["%s"]}`, right.Group, right.Resource+subresource, strings.Join(verbs, `", "`)),
		"or, for controller-gen, this marker:",
		fmt.Sprintf("    // +kubebuilder:rbac:groups=%s%s,resources=%s,verbs=%s", cmp.Or(right.Group, `""`), marker, right.Resource+subresource, strings.Join(verbs, ";")),
	}
	elsewhere := slices.DeleteFunc(slices.Sorted(maps.Keys(tr.account.rules)), func(ns string) bool {
		return ns == "" || !slices.ContainsFunc(tr.account.rules[ns], func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, right.Resource+subresource) || slices.Contains(rule.Resources, rbacv1.ResourceAll)
		})
	})
	if marker == "" && len(elsewhere) > 0 {
		remedy = append(remedy, fmt.Sprintf("Its Roles count only in their namespaces, %q. If it watches just one, name that in Options.Cache.DefaultNamespaces.", elsewhere))
	}
	if len(tr.account.unbound) > 0 {
		remedy = append(remedy, "No binding in RBACPaths gives it "+clip(strings.Join(tr.account.unbound, ", "), 200)+".")
	}
	return &denial{right: verbs[0] + " " + resource.String() + subresource, cached: cached, request: request, remedy: remedy}
}
