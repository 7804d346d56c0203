package fake

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vane/vane/pkg/client"
)

type verb int

const (
	verbUpdate verb = iota // or create
	verbPatch
	verbApply
)

// The subresources that have rules of their own.
const (
	subStatus = "status"
	subScale  = "scale"
)

// request says what one write is aimed at, and with which options.
type request struct {
	verb            verb
	gvk             schema.GroupVersionKind
	key             client.ObjectKey
	uid             types.UID // of the object that the caller has read, if it has one
	sub             string
	manager         string
	fieldValidation string
	force           bool
	dryRun          bool
}

func (c *fakeClient) newRequest(obj client.Object, sub, manager, fieldValidation string) (request, error) {
	gvk, err := c.GroupVersionKindFor(obj)
	return request{
		gvk:             gvk,
		key:             client.ObjectKeyFromObject(obj),
		uid:             obj.GetUID(),
		sub:             sub,
		manager:         manager,
		fieldValidation: fieldValidation,
	}, err
}

func (r request) notFound() *apierrors.StatusError {
	return apierrors.NewNotFound(resourceOf(r.gvk).GroupResource(), r.key.Name)
}

func (r request) conflict(cause error) error {
	return apierrors.NewConflict(resourceOf(r.gvk).GroupResource(), r.key.Name, cause)
}

func (r request) invalid(cause *field.Error) error {
	return apierrors.NewInvalid(r.gvk.GroupKind(), r.key.Name, field.ErrorList{cause})
}

func (r request) requireName() error {
	if r.key.Name == "" {
		return r.invalid(field.Required(field.NewPath("metadata", "name"), "name is required"))
	}
	return nil
}

func (c *fakeClient) Create(_ context.Context, obj client.Object, opts ...client.CreateOption) error {
	o := new(client.CreateOptions).ApplyOptions(opts).AsCreateOptions()
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(obj, "", o.FieldManager, o.FieldValidation)
	if err != nil {
		return err
	}
	if err := req.asDryRun(o.DryRun, "CreateOptions", validation.ValidateCreateOptions(o)); err != nil {
		return err
	}
	doc, err := documentOf(obj, req.gvk)
	if err != nil {
		return err
	}
	if prefix := obj.GetGenerateName(); req.key.Name == "" && prefix != "" {
		req.key.Name = c.freeName(req, prefix)
		doc.SetName(req.key.Name)
	}
	if doc, err = c.insert(req, doc); err != nil {
		return err
	}
	c.acknowledge(obj, doc)
	return nil
}

// freeName extends prefix to an unused name of at most 63 characters.
func (c *fakeClient) freeName(req request, prefix string) string {
	const suffix = 5
	for {
		req.key.Name = prefix[:min(len(prefix), 63-suffix)] + rand.String(suffix)
		if _, err := c.store.get(req.gvk, req.key); err != nil {
			return req.key.Name
		}
	}
}

func (c *fakeClient) Update(_ context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.update(obj, obj, "", new(client.UpdateOptions).ApplyOptions(opts).AsUpdateOptions())
}

// update writes body to obj, or to its subresource, and answers in body.
func (c *fakeClient) update(obj, body client.Object, sub string, o *metav1.UpdateOptions) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newRequest(obj, sub, o.FieldManager, o.FieldValidation)
	if err != nil {
		return err
	}
	if err := req.asDryRun(o.DryRun, "UpdateOptions", validation.ValidateUpdateOptions(o)); err != nil {
		return err
	}
	if err := req.requireName(); err != nil {
		return err
	}
	doc, err := documentOf(body, req.gvk)
	if err != nil {
		return err
	}
	doc.SetName(req.key.Name)
	doc.SetNamespace(req.key.Namespace)
	keepClearing(doc, body.GetManagedFields())

	live, mayCreate, err := c.target(req)
	switch {
	case err == nil && differ(doc.GetUID(), live.GetUID()):
		return req.conflict(fmt.Errorf("the update is for the UID %s, but the object has %s", doc.GetUID(), live.GetUID()))
	case err == nil && sub == subScale:
		return c.rescale(req, live, doc, obj, body)
	case mayCreate && sub != subScale && createdByUpdate.Has(req.gvk.GroupKind()):
		doc, err = c.insert(req, doc)
	case err == nil:
		if doc, err = c.complete(req, body, live, doc); err == nil {
			doc, err = c.replace(req, live, doc)
		}
	}
	if err != nil {
		return err
	}
	if c.withStatus.Has(req.gvk) {
		return c.respond(body, doc)
	}
	c.acknowledge(body, doc)
	return nil
}

// complete returns doc, which was encoded from body, with what body's type can't show of live.
func (c *fakeClient) complete(req request, body client.Object, live, doc *document) (*document, error) {
	if _, partial := body.(*metav1.PartialObjectMetadata); partial {
		whole := live.DeepCopy()
		copyField(whole, doc, "metadata")
		return whole, nil
	}
	if isTyped(body) && c.store.hasUnknownFields(req) {
		return withUnknownFields(c.scheme, doc, live)
	}
	return doc, nil
}

// insert stores a new object and returns it as stored.
func (c *fakeClient) insert(req request, doc *document) (*document, error) {
	if err := req.requireName(); err != nil {
		return nil, err
	}
	if doc.GetResourceVersion() != "" && !req.dryRun { // on a server, it is the storage that refuses it
		return nil, apierrors.NewBadRequest("resourceVersion can not be set for Create requests")
	}
	if req.dryRun && req.key.Namespace == "" {
		if namespaced, known := c.declaredScope(req.gvk); known && namespaced {
			return nil, errors.New("an empty namespace may not be set during creation")
		}
	}
	if _, err := c.store.get(req.gvk, req.key); err == nil {
		return nil, apierrors.NewAlreadyExists(resourceOf(req.gvk).GroupResource(), req.key.Name)
	}
	if req.verb != verbApply { // A server drops it there too, but tests make terminating objects that way.
		doc.SetDeletionTimestamp(nil)
	}
	doc, err := c.conform(nil, doc, req.fieldValidation)
	if err != nil {
		return nil, err
	}
	return c.commit(req, nil, doc)
}

// replace stores doc in the place of live, as far as the request may change
// it, and returns it as stored.
func (c *fakeClient) replace(req request, live, doc *document) (*document, error) {
	if err := c.requireSubresource(req); err != nil {
		return nil, err
	}
	if key := client.ObjectKeyFromObject(doc); key != req.key {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("a write to %s cannot rename it to %s", req.key, key))
	}
	if err := req.requireName(); err != nil {
		return nil, err
	}
	unconditional := doc.GetResourceVersion() == "" && (req.verb != verbUpdate || updatedWithoutVersion.Has(req.gvk.GroupKind()))
	if !unconditional && doc.GetResourceVersion() != live.GetResourceVersion() {
		return nil, req.conflict(errors.New("object was modified"))
	}
	keepClearing(doc, doc.GetManagedFields())
	doc, err := c.conform(live, c.confine(req, live, doc), req.fieldValidation)
	if err != nil {
		return nil, err
	}
	if differ(doc.GetUID(), live.GetUID()) {
		return nil, req.invalid(field.Invalid(field.NewPath("metadata", "uid"), doc.GetUID(), "field is immutable"))
	}
	if !doc.GetDeletionTimestamp().Equal(live.GetDeletionTimestamp()) {
		return nil, req.invalid(field.Invalid(field.NewPath("metadata", "deletionTimestamp"), doc.GetDeletionTimestamp(), "field is immutable"))
	}
	return c.commit(req, live, doc)
}

// confine keeps status writes to the status, and other writes away from it.
func (c *fakeClient) confine(req request, live, doc *document) *document {
	switch {
	case !c.withStatus.Has(req.gvk):
		return doc
	case req.sub != subStatus:
		copyField(doc, live, "status")
		return doc
	}
	confined := live.DeepCopy()
	copyField(confined, doc, "status")
	if req.verb == verbApply {
		confined.SetManagedFields(doc.GetManagedFields())
	}
	return confined
}

// commit records doc's field owners and version, and stores it. Live is nil
// for a new object. One whose last finalizer has gone is removed instead.
func (c *fakeClient) commit(req request, live, doc *document) (*document, error) {
	if req.verb != verbApply {
		if err := c.recordOwners(req, live, doc); err != nil {
			return nil, err
		}
	}
	current := ""
	if live != nil {
		current = live.GetResourceVersion()
	}
	if req.dryRun {
		doc.SetResourceVersion(current)
		return doc, req.validateMetadata(live, doc)
	}
	version, err := c.store.nextVersion(current)
	if err != nil {
		return nil, err
	}
	doc.SetResourceVersion(version)
	if live != nil && doc.GetDeletionTimestamp() != nil && len(doc.GetFinalizers()) == 0 {
		return doc, c.store.remove(live)
	}
	return doc, c.store.put(req, doc, live == nil)
}
