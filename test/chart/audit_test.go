package chart

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/testing/testenv"
)

const account = "system:serviceaccount:" + namespace + ":" + operator

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, users: ["` + account + `"]}
`

// requests returns what the operator's account has asked for, each as "verb resource".
// So a permission is missed even where the operator would carry on without it.
func (c *cluster) requests(t *testing.T) (allowed, refused sets.Set[string]) {
	log, err := os.ReadFile(c.file("audit.log"))
	must(t, err)
	allowed, refused = sets.New[string](), sets.New[string]()
	// The server may be in the middle of the last line.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event struct {
			Verb           string
			ObjectRef      struct{ Resource, Subresource string }
			ResponseStatus struct{ Code int }
		}
		must(t, json.Unmarshal(line, &event))
		request := event.Verb + " " + path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource)
		if event.ResponseStatus.Code == http.StatusForbidden {
			refused.Insert(request)
		} else {
			allowed.Insert(request)
		}
	}
	return allowed, refused
}

// granted returns what the installed roles allow, in the form of requests.
func (c *cluster) granted(t *testing.T) sets.Set[string] {
	var everywhere rbacv1.ClusterRole
	var atHome rbacv1.Role
	c.get(t, &everywhere)
	c.get(t, &atHome)
	granted := sets.New[string]()
	for _, rule := range append(everywhere.Rules, atHome.Rules...) {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				granted.Insert(verb + " " + resource)
			}
		}
	}
	return granted
}

// awaitDenial waits until the API server has learned that a permission is gone.
func (c *cluster) awaitDenial(t *testing.T, verb, resource, name string) {
	testenv.Eventually(t, "the permission to go", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               account,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: resource, Name: name},
		}}
		must(t, c.Create(t.Context(), review))
		return !review.Status.Allowed
	})
}
