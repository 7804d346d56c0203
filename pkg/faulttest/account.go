package faulttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
)

// account is the user that the operator's requests impersonate, so that the server's own
// authorizer judges them.
//
// The rules of each namespace become a ClusterRole, which is bound to a group, and only a request
// in that namespace claims that group. So a Role's namespace need not exist, a run's namespace
// can stand in for it, and nothing is made for each run.
type account struct {
	rights
	user    string
	reviews authorizationclient.SubjectAccessReviewInterface
}

// canary is a right that each of the ClusterRoles has, and no other. It shows when they are in effect.
var canary = authorizationv1.ResourceAttributes{Verb: "use", Group: "faulttest.vane.dev", Resource: "roles"}

// newAccount installs the rights that the files give, until the cleanup.
func newAccount(s *suite, files *rbacFiles, cleanup func(func())) (*account, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	rbac, rbacErr := rbacclient.NewForConfigAndClient(s.server.config, s.server.http)
	authorization, err := authorizationclient.NewForConfigAndClient(s.server.config, s.server.http)
	if err := errors.Join(rbacErr, err); err != nil {
		return nil, err
	}
	a := &account{user: namespacePrefix + rand.String(10), reviews: authorization.SubjectAccessReviews()}
	if allowed, err := a.may(ctx, canary); err != nil {
		return nil, err
	} else if allowed {
		return nil, errors.New("the cluster of Config allows everyone everything: start its API server with --authorization-mode=RBAC")
	}
	installed, err := rbac.ClusterRoles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	if a.rights, err = files.rights(installed.Items, s.home()); err != nil {
		return nil, err
	}

	for namespace, rules := range a.rules {
		name := metav1.ObjectMeta{Name: a.group(namespace)}
		cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
			defer cancel()
			// What stays gives rights to a group that nobody is in.
			_ = rbac.ClusterRoleBindings().Delete(ctx, name.Name, metav1.DeleteOptions{})
			_ = rbac.ClusterRoles().Delete(ctx, name.Name, metav1.DeleteOptions{})
		})
		role := &rbacv1.ClusterRole{ObjectMeta: name, Rules: append(slices.Clip(rules),
			rbacv1.PolicyRule{Verbs: []string{canary.Verb}, APIGroups: []string{canary.Group}, Resources: []string{canary.Resource}})}
		if _, err := rbac.ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
		binding := &rbacv1.ClusterRoleBinding{
			ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: clusterRoleKind, Name: name.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: name.Name}},
		}
		if _, err := rbac.ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
		if err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return a.may(ctx, canary, name.Name)
		}); err != nil {
			return nil, fmt.Errorf("waiting for the roles to take effect: %w", err)
		}
	}
	return a, nil
}

func (a *account) group(namespace string) string {
	if namespace == "" {
		return a.user
	}
	return a.user + "." + namespace
}

// may asks the server whether the user has a right, as a member of groups.
func (a *account) may(ctx context.Context, right authorizationv1.ResourceAttributes, groups ...string) (bool, error) {
	review, err := a.reviews.Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: a.user, Groups: groups, ResourceAttributes: &right},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking whether the operator may %s %s: %w", right.Verb, right.Resource, err)
	}
	return review.Status.Allowed, nil
}

// groupsIn returns the groups of a request in a namespace, or at the cluster's scope.
func (r *run) groupsIn(namespace string) []string {
	groups := []string{"system:authenticated", r.account.group("")}
	if namespace == r.namespace {
		namespace = r.home()
	}
	if namespace != "" {
		groups = append(groups, r.account.group(namespace))
	}
	return groups
}
