package faulttest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/localcluster/manifest"
)

const (
	roleKind               = "Role"
	clusterRoleKind        = "ClusterRole"
	roleBindingKind        = "RoleBinding"
	clusterRoleBindingKind = "ClusterRoleBinding"
)

// rbacFiles is the content of Scenario.RBACPaths. The Kind tells a Role from a ClusterRole,
// and a RoleBinding from a ClusterRoleBinding.
type rbacFiles struct {
	roles    []rbacv1.ClusterRole
	bindings []rbacv1.RoleBinding // those of account
	account  rbacv1.Subject       // is empty if the files bind nothing
}

func readRBAC(paths []string) (*rbacFiles, error) {
	files, bindsOthers := &rbacFiles{}, false
	for _, path := range paths {
		documents, err := manifest.Load(path)
		if err != nil {
			return nil, err
		}
		found := false
		for _, d := range documents {
			if d.GroupVersionKind().Group != rbacv1.GroupName {
				continue
			}
			switch d.GetKind() {
			case roleKind, clusterRoleKind:
				found, err = true, files.addRole(d)
			case roleBindingKind, clusterRoleBindingKind:
				found, bindsOthers, err = true, true, files.addBinding(d)
			}
			if err != nil {
				return nil, err
			}
		}
		if !found {
			return nil, fmt.Errorf("%s has no Role, ClusterRole or binding of %s", path, rbacv1.SchemeGroupVersion)
		}
	}
	if bindsOthers && len(files.bindings) == 0 {
		return nil, errors.New("none of the bindings is for a ServiceAccount: add the operator's, or give only its roles")
	}
	return files, nil
}

func (f *rbacFiles) addRole(d manifest.Document) error {
	role, err := manifest.Decode[rbacv1.ClusterRole](d)
	if err != nil {
		return err
	}
	for i, rule := range role.Rules {
		if len(rule.Verbs) == 0 || len(rule.NonResourceURLs) == 0 && (len(rule.APIGroups) == 0 || len(rule.Resources) == 0) {
			return fmt.Errorf("%s: rule %d of %s %q needs apiGroups, resources and verbs", d.Origin, i+1, role.Kind, role.Name)
		}
	}
	f.roles = append(f.roles, *role)
	return nil
}

func (f *rbacFiles) addBinding(d manifest.Document) error {
	binding, err := manifest.Decode[rbacv1.RoleBinding](d)
	if err != nil {
		return err
	}
	for _, s := range binding.Subjects {
		if s.Kind != rbacv1.ServiceAccountKind {
			continue
		}
		known := f.account
		f.account = rbacv1.Subject{Name: cmp.Or(known.Name, s.Name), Namespace: cmp.Or(known.Namespace, s.Namespace)}
		if s.Name != f.account.Name || s.Namespace != "" && s.Namespace != f.account.Namespace {
			return fmt.Errorf("%s: it binds the ServiceAccount %s/%s, and there is also a binding for %s/%s: give only the operator's manifests",
				d.Origin, s.Namespace, s.Name, known.Namespace, known.Name)
		}
		f.bindings = append(f.bindings, *binding)
	}
	return nil
}

// rights are the rules that the operator has in each namespace, and under "" those that it has everywhere.
type rights struct {
	rules map[string][]rbacv1.PolicyRule
	// unbound names the roles of the files that it doesn't get.
	unbound []string
}

// rights resolves the bindings or, if there are none, grants every role. A binding may also refer to
// one of the installed ClusterRoles. home, if set, is the namespace of what names none.
func (f *rbacFiles) rights(installed []rbacv1.ClusterRole, home string) (rights, error) {
	namespaceOf := func(kind, namespace string) string {
		if kind == clusterRoleKind || kind == clusterRoleBindingKind {
			return ""
		}
		return cmp.Or(namespace, home, f.account.Namespace, metav1.NamespaceDefault)
	}
	all := slices.Clone(f.roles)
	for _, role := range installed {
		role.Kind = clusterRoleKind
		all = append(all, role)
	}

	granted, bound := rights{rules: map[string][]rbacv1.PolicyRule{}}, map[int]bool{}
	grant := func(namespace string, i int) {
		granted.rules[namespace] = append(granted.rules[namespace], rulesOf(all, i, map[int]bool{})...)
		bound[i] = true
	}
	for _, b := range f.bindings {
		namespace := namespaceOf(b.Kind, b.Namespace)
		i := slices.IndexFunc(all, func(role rbacv1.ClusterRole) bool {
			return role.Kind == b.RoleRef.Kind && role.Name == b.RoleRef.Name &&
				(role.Kind == clusterRoleKind || namespaceOf(role.Kind, role.Namespace) == namespace)
		})
		if i < 0 {
			return rights{}, fmt.Errorf("%s %q refers to %s %q, which is not among the manifests, or not in its namespace", b.Kind, b.Name, b.RoleRef.Kind, b.RoleRef.Name)
		}
		grant(namespace, i)
	}
	for i, role := range f.roles {
		if len(f.bindings) == 0 {
			grant(namespaceOf(role.Kind, role.Namespace), i)
		} else if !bound[i] {
			granted.unbound = append(granted.unbound, fmt.Sprintf("%s %q", role.Kind, role.Name))
		}
	}
	return granted, nil
}

// rulesOf returns the rules of all[i]. Those of an aggregated ClusterRole are the ones that it selects.
func rulesOf(all []rbacv1.ClusterRole, i int, seen map[int]bool) (rules []rbacv1.PolicyRule) {
	seen[i] = true
	if all[i].AggregationRule == nil {
		return all[i].Rules
	}
	for _, terms := range all[i].AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&terms)
		for j, part := range all {
			if err == nil && !seen[j] && part.Kind == clusterRoleKind && selector.Matches(labels.Set(part.Labels)) {
				rules = append(rules, rulesOf(all, j, seen)...)
			}
		}
	}
	return rules
}
