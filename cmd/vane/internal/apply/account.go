package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// An Account is a ServiceAccount. The zero value stands for none.
type Account struct{ Namespace, Name string }

// ParseAccount reads NAMESPACE/SERVICEACCOUNT.
func ParseAccount(text string) (Account, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Account{}, fmt.Errorf("--as is %q; want NAMESPACE/SERVICEACCOUNT, such as system/controller-manager", text)
	}
	return Account{Namespace: namespace, Name: name}, nil
}

func (a Account) String() string { return a.Namespace + "/" + a.Name }

// User is the name under which the API server knows the account.
func (a Account) User() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// Groups are those of the account's tokens. The API server adds system:authenticated.
func (a Account) Groups() []string {
	return []string{"system:serviceaccounts", "system:serviceaccounts:" + a.Namespace}
}

// isNamedBy reports whether a subject of a binding in that namespace means this account.
func (a Account) isNamedBy(subject rbacv1.Subject, namespace string) bool {
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		return a == Account{Namespace: cmp.Or(subject.Namespace, namespace), Name: subject.Name}
	case rbacv1.GroupKind:
		return slices.Contains(a.Groups(), subject.Name)
	default:
		return subject.Name == a.User()
	}
}

// CheckAccount returns an error if there is an Account, and the cluster lacks it or binds no role to it.
func (a *Applier) CheckAccount(ctx context.Context) error {
	if a.Account == (Account{}) {
		return nil
	}
	accounts, err := a.typed.CoreV1().ServiceAccounts("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name!=default"})
	if err != nil {
		return err
	}
	var defined []string
	for _, account := range accounts.Items {
		defined = append(defined, account.Namespace+"/"+account.Name)
	}
	if a.Account.Name != "default" && !slices.Contains(defined, a.Account.String()) { // each namespace gets a default one
		return fmt.Errorf("--as %s: there is no such ServiceAccount; the manifests define %s", a.Account,
			cmp.Or(strings.Join(defined, ", "), "none, and controller-gen writes only roles: --apply the account and a binding too"))
	}

	bindings, err := a.typed.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	clusterBindings, err := a.typed.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{LabelSelector: "!kubernetes.io/bootstrapping"})
	if err != nil {
		return err
	}
	for _, binding := range clusterBindings.Items {
		bindings.Items = append(bindings.Items, rbacv1.RoleBinding{Subjects: binding.Subjects})
	}
	for _, binding := range bindings.Items {
		if slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return a.Account.isNamedBy(s, binding.Namespace) }) {
			return nil
		}
	}
	return fmt.Errorf("--as %s: no RoleBinding or ClusterRoleBinding names this account, so it may do nothing; --apply one", a.Account)
}
