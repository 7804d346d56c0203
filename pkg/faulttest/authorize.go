package faulttest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/hooks"
)

// ownRequest is a key in the context of what faulttest itself asks through the operator's connection.
type ownRequest struct{}

// restricted sends an instance's requests as the account, and notes what it is denied.
type restricted struct {
	*run
	sender *instance
	next   http.RoundTripper // has full rights
}

func (tr *restricted) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Context().Value(ownRequest{}) != nil {
		return tr.next.RoundTrip(req)
	}
	call, stored := parseRequest(req)
	req = req.Clone(req.Context())
	if stored || isReview(call.resource) {
		if err := call.readBody(req); err != nil {
			return nil, err
		}
	}
	if user := req.Header.Get(authenticationv1.ImpersonateUserHeader); user != tr.server.config.Impersonate.UserName {
		// The operator acts as someone else, and a request can't impersonate twice.
		if err := tr.require(req.Context(), impersonation(user), "act as "+user, ""); err != nil {
			return nil, err
		}
		return tr.next.RoundTrip(req)
	}

	setsOwners := stored && maySetOwners(call)
	var before metav1.PartialObjectMetadata
	if setsOwners && call.verb != create && tr.server.kind(call.resource).Version != "" {
		current, err := tr.server.get(req.Context(), call.ref)
		if err != nil {
			return nil, err
		}
		if current != nil {
			before.UID, before.OwnerReferences = current.GetUID(), current.GetOwnerReferences()
		}
	}

	limited := req.Clone(req.Context())
	limited.Header.Set(authenticationv1.ImpersonateUserHeader, tr.account.user)
	limited.Header[authenticationv1.ImpersonateGroupHeader] = tr.groupsIn(namespaceJudged(call))
	resp, err := tr.next.RoundTrip(limited)
	if err != nil || resp.StatusCode != http.StatusForbidden && (!setsOwners || resp.StatusCode/100 != 2) {
		return resp, err
	}
	body, err := takeBody(resp)
	if err != nil {
		return nil, err
	}
	setBody(resp, body)

	if resp.StatusCode == http.StatusForbidden {
		var status metav1.Status
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &status) // Any other body is not the authorizer's.
		if !setsOwners || !ownerDenial.MatchString(status.Message) {
			if d, ok := tr.parseDenial(call, status.Message); ok && !hooks.HasFallback(req.Context()) {
				tr.deny(d)
			}
			return resp, nil
		}
		// The cluster has the admission plugin, whose words name no rule.
		if body, err = tr.dryRun(req, call); err != nil {
			return nil, err
		}
	}
	if err := tr.checkOwners(req.Context(), call, before, body); err != nil {
		return nil, err
	}
	return resp, nil
}

// maySetOwners is false for a patch that names no owners: if they differ after it, someone else has changed them.
func maySetOwners(call apiCall) bool {
	if call.subresource != "" || untracked(call.resource) {
		return false
	}
	if call.verb == patch || call.verb == apply {
		return bytes.Contains(call.body, []byte("ownerReferences"))
	}
	return call.verb == create || call.verb == update
}

// namespaceJudged returns the namespace whose Roles count for a request.
func namespaceJudged(call apiCall) string {
	if call.resource == namespaces && call.verb != create {
		return call.name
	}
	if isReview(call.resource) {
		switch review, _, _ := scheme.Codecs.UniversalDeserializer().Decode(call.body, nil, nil); review := review.(type) {
		case *authorizationv1.SelfSubjectAccessReview:
			return ptr.Deref(review.Spec.ResourceAttributes, authorizationv1.ResourceAttributes{}).Namespace
		case *authorizationv1.SelfSubjectRulesReview:
			return review.Spec.Namespace
		}
	}
	return call.namespace
}

func impersonation(user string) authorizationv1.ResourceAttributes {
	if rest, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		namespace, name, _ := strings.Cut(rest, ":")
		return authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "serviceaccounts", Namespace: namespace, Name: name}
	}
	return authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "users", Name: user}
}

// require notes a denial unless the account has the right.
func (tr *restricted) require(ctx context.Context, right authorizationv1.ResourceAttributes, request, reason string) error {
	allowed, err := tr.account.may(ctx, right, tr.groupsIn(right.Namespace)...)
	if err == nil && !allowed {
		d := tr.denialOf(right, request)
		d.reason = reason
		tr.deny(d)
	}
	return err
}

// checkOwners requires what the admission plugin OwnerReferencesPermissionEnforcement does. Clusters
// such as OpenShift's have it on, and a test's cluster rarely has. written is the object's JSON.
func (tr *restricted) checkOwners(ctx context.Context, call apiCall, before metav1.PartialObjectMetadata, written []byte) error {
	const plugin = "On a cluster with the admission plugin OwnerReferencesPermissionEnforcement, such as OpenShift, "
	var after metav1.PartialObjectMetadata
	_ = json.Unmarshal(written, &after) // The client reports what is malformed.
	if after.UID == "" || reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences) {
		return nil
	}
	if before.UID != "" {
		right := authorizationv1.ResourceAttributes{
			Verb: "delete", Group: call.resource.Group, Resource: call.resource.Resource, Namespace: call.namespace, Name: call.name,
		}
		if err := tr.require(ctx, right, tr.describe(call), plugin+"changing an object's owners needs the right to delete it."); err != nil {
			return err
		}
	}
	blocks := func(owner metav1.OwnerReference) bool { return ptr.Deref(owner.BlockOwnerDeletion, false) }
	for _, owner := range after.OwnerReferences {
		if !blocks(owner) || slices.ContainsFunc(before.OwnerReferences, func(old metav1.OwnerReference) bool { return old.UID == owner.UID && blocks(old) }) {
			continue
		}
		mapping, err := tr.server.mapper.RESTMapping(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
		if err != nil {
			continue // No rule can be named for a kind that the cluster lacks.
		}
		resource := mapping.Resource.GroupResource()
		right := authorizationv1.ResourceAttributes{Verb: "update", Group: resource.Group, Resource: resource.Resource, Subresource: "finalizers", Name: owner.Name}
		if tr.server.learn(mapping.Resource); tr.server.kind(resource).namespaced {
			right.Namespace = call.namespace
		}
		if err := tr.require(ctx, right, tr.describe(call), plugin+"an owner reference with blockOwnerDeletion needs it."); err != nil {
			return err
		}
	}
	return nil
}

// dryRun returns what a write would store if it had full rights.
func (tr *restricted) dryRun(req *http.Request, call apiCall) ([]byte, error) {
	req = req.Clone(req.Context())
	query := req.URL.Query()
	query.Set("dryRun", metav1.DryRunAll)
	req.URL.RawQuery, req.Body = query.Encode(), io.NopCloser(bytes.NewReader(call.body))
	resp, err := tr.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	return takeBody(resp)
}
