package fake

import (
	"cmp"
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
)

func (c *fakeClient) Status() client.SubResourceWriter { return c.SubResource(subStatus) }

func (c *fakeClient) SubResource(name string) client.SubResourceClient {
	if name == "approval" { // which is part of a signing request's status
		name = subStatus
	}
	return subResource{c, name}
}

type subResource struct {
	c    *fakeClient
	name string
}

func (s subResource) unsupported(verb string) error {
	return fmt.Errorf("the fake client cannot %s subresource %q: supply it with interceptor.Funcs", verb, s.name)
}

func (s subResource) Get(_ context.Context, obj, body client.Object, _ ...client.SubResourceGetOption) error {
	switch s.name {
	case subScale:
		return s.c.getScale(obj, body)
	case subStatus:
		return s.c.getStatus(obj, body)
	default:
		return s.unsupported("get")
	}
}

func (s subResource) Create(_ context.Context, obj, body client.Object, opts ...client.SubResourceCreateOption) error {
	o := new(client.SubResourceCreateOptions).ApplyOptions(opts).AsCreateOptions()
	if err := invalidOptions("CreateOptions", validation.ValidateCreateOptions(o)); len(o.DryRun) > 0 && err != nil {
		return err
	}
	switch s.name {
	case "eviction":
		return s.evict(obj, body, o)
	case "token":
		return s.issueToken(obj, body)
	default:
		return s.unsupported("create")
	}
}

func (s subResource) Update(_ context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	o := new(client.SubResourceUpdateOptions).ApplyOptions(opts)
	body := cmp.Or(o.SubResourceBody, obj)
	switch s.name {
	case subScale:
		if !isScale(body) {
			return wrongBody(body, "Scale")
		}
		return s.c.update(obj, body, subScale, o.AsUpdateOptions())
	case "ephemeralcontainers", "finalize", "resize": // these write parts of the spec
		return s.c.update(obj, body, s.name, o.AsUpdateOptions())
	default:
		return s.c.update(obj, body, subStatus, o.AsUpdateOptions())
	}
}

func (s subResource) Patch(_ context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	o := new(client.SubResourcePatchOptions).ApplyOptions(opts)
	return s.c.patch(obj, cmp.Or(o.SubResourceBody, obj), s.name, patch, o.AsPatchOptions())
}

func (s subResource) Apply(_ context.Context, obj runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	o := new(client.SubResourceApplyOptions).ApplyOpts(opts)
	return s.c.applyConfiguration(obj, cmp.Or(o.SubResourceBody, obj), s.name, o.AsPatchOptions())
}

func (c *fakeClient) getStatus(obj, body client.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(obj, subStatus, "", "")
	if err != nil {
		return err
	}
	live, err := c.store.get(req.gvk, req.key)
	if err != nil {
		return err
	}
	if err := c.requireSubresource(req); err != nil {
		return err
	}
	return c.respond(body, live)
}

// requireSubresource refuses a request for the status of a kind that doesn't keep it apart.
func (c *fakeClient) requireSubresource(req request) error {
	if req.sub != subStatus || c.withStatus.Has(req.gvk) {
		return nil
	}
	cause := fmt.Sprintf("the kind %s of %s has no status subresource: give it one with the fake client's WithStatusSubresource",
		req.gvk.Kind, req.gvk.GroupVersion())
	if !c.warned.Has(req.gvk) {
		c.warned.Insert(req.gvk)
		log.Log.Info("Warning: requests for a subresource get NotFound, also for objects that exist", "cause", cause)
	}
	err := req.notFound()
	err.ErrStatus.Message += ": " + cause
	return err
}

// requireParent returns NotFound unless obj is a stored object of the given core kind.
func (s subResource) requireParent(obj client.Object, kind string) error {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	req, err := s.c.newRequest(obj, s.name, "", "")
	if err != nil {
		return err
	}
	if req.gvk.GroupKind() != (schema.GroupKind{Kind: kind}) {
		return req.notFound()
	}
	_, _, err = s.c.target(req)
	return err
}

// evict deletes a Pod, whatever its disruption budget says.
func (s subResource) evict(pod, body client.Object, o *metav1.CreateOptions) error {
	var wanted *metav1.DeleteOptions
	switch eviction := body.(type) {
	case *policyv1.Eviction:
		wanted = eviction.DeleteOptions
	case *policyv1beta1.Eviction:
		wanted = eviction.DeleteOptions
	default:
		return wrongBody(body, "Eviction")
	}
	if err := s.requireParent(pod, "Pod"); err != nil {
		return err
	}
	options := cmp.Or(wanted.DeepCopy(), &metav1.DeleteOptions{})
	options.DryRun = append(options.DryRun, o.DryRun...)
	return s.c.delete(pod, options)
}

func (s subResource) issueToken(account, body client.Object) error {
	tokenRequest, ok := body.(*authenticationv1.TokenRequest)
	if !ok {
		return wrongBody(body, "TokenRequest")
	}
	if err := s.requireParent(account, "ServiceAccount"); err != nil {
		return err
	}
	// Tests compare against these very values.
	tokenRequest.Status = authenticationv1.TokenRequestStatus{
		Token:               "fake-token",
		ExpirationTimestamp: metav1.Date(6041, time.January, 1, 0, 0, 0, 0, time.UTC),
	}
	return nil
}

func wrongBody(body client.Object, kind string) error {
	return apierrors.NewBadRequest(fmt.Sprintf("the subresource's body must be of kind %s, not %T", kind, body))
}
