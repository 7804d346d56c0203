package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/merge"
	"github.com/vane/vane/internal/hooks"
)

func (c *client) Create(ctx context.Context, obj Object, opts ...CreateOption) error {
	return c.create(ctx, obj, "", obj, new(CreateOptions).ApplyOptions(opts))
}

func (c *client) Update(ctx context.Context, obj Object, opts ...UpdateOption) error {
	return c.update(ctx, obj, "", obj, new(UpdateOptions).ApplyOptions(opts))
}

func (c *client) Patch(ctx context.Context, obj Object, patch Patch, opts ...PatchOption) error {
	return c.patch(ctx, obj, "", obj, patch, new(PatchOptions).ApplyOptions(opts))
}

// In create, update and patch, obj gives the address, and body is sent and takes
// the response. They differ only for a subresource with a kind of its own.

func (c *client) create(ctx context.Context, obj Object, subresource string, body Object, options *CreateOptions) error {
	w, err := c.newWrite(hooks.Create, obj, subresource)
	if err != nil {
		return err
	}
	params := options.AsCreateOptions()
	w.dryRun, w.skipOwnWrites = params.DryRun, options.DisableReadYourWritesConsistency
	if subresource == "" {
		w.request = w.resource.collection(http.MethodPost, w.Key.Namespace, params)
	} else {
		w.request = w.resource.object(http.MethodPost, w.Key, subresource, params)
	}
	if subresource == "" {
		return c.sendWhole(ctx, w, body, "")
	}
	return c.onObject(ctx, w, obj.GetUID(), func(uid types.UID) error { return c.sendWhole(ctx, w, body, uid) })
}

func (c *client) update(ctx context.Context, obj Object, subresource string, body Object, options *UpdateOptions) error {
	w, err := c.newWrite(hooks.Update, obj, subresource)
	if err != nil {
		return err
	}
	params := options.AsUpdateOptions()
	w.dryRun, w.skipOwnWrites = params.DryRun, options.DisableReadYourWritesConsistency
	w.request = w.resource.object(http.MethodPut, w.Key, subresource, params)
	w.SentVersion = body.GetResourceVersion()
	return c.onObject(ctx, w, obj.GetUID(), func(uid types.UID) error {
		switch source, err := c.sourceOfUpdate(ctx, w, body); {
		case err != nil:
			return err
		case source.Stored != nil:
			return c.sendRestored(ctx, w, body, source)
		}
		return c.sendWhole(ctx, w, body, uid)
	})
}

func (c *client) patch(ctx context.Context, obj Object, subresource string, body Object, patch Patch, options *PatchOptions) error {
	w, err := c.newWrite(hooks.Patch, obj, subresource)
	if err != nil {
		return err
	}
	if patch == nil {
		return fmt.Errorf("patch %s %s: the patch is nil", w.resource.kind.Kind, w.Key)
	}
	kind, err := c.bodyKind(body)
	if err != nil {
		return err
	}
	p := patching{client: c, params: options.AsPatchOptions(), read: obj}
	p.exchange = func(w write) error { return c.exchange(ctx, w, kind, body) }
	switch patch := patch.(type) {
	case *diff:
		p.base = patch.base
		if p.edited, err = asWholeAs(patch.base, body); err == nil {
			p.given, err = patch.compute(p.edited)
		}
	case wholeObject:
		p.given.Body, err = patch.Data(body)
		p.edited, p.given.Edited = body, p.given.Body
	default:
		p.given.Body, err = patch.Data(body)
	}
	if err != nil {
		return fmt.Errorf("compute the patch for %s %s: %w", w.resource.kind.Kind, w.Key, err)
	}
	w.PatchType, w.PatchBody, w.skipOwnWrites = patch.Type(), p.given.Body, options.DisableReadYourWritesConsistency
	p.write = w
	return p.run(ctx)
}

func (c *client) Delete(ctx context.Context, obj Object, opts ...DeleteOption) error {
	w, err := c.newWrite(hooks.Delete, obj, "")
	if err != nil {
		return err
	}
	w.request = w.resource.object(http.MethodDelete, w.Key, "", nil)
	options := new(DeleteOptions).ApplyOptions(opts)
	stated := copyOf(options.AsDeleteOptions().Preconditions)
	if stated.UID != nil {
		return c.delete(ctx, w, obj, options)
	}
	return c.onObject(ctx, w, obj.GetUID(), func(uid types.UID) error {
		options := *options
		if uid != "" {
			options.Preconditions = &metav1.Preconditions{UID: &uid, ResourceVersion: stated.ResourceVersion}
		}
		return c.delete(ctx, w, obj, &options)
	})
}

func (c *client) delete(ctx context.Context, w write, obj Object, options *DeleteOptions) error {
	params := options.AsDeleteOptions()
	body, err := json.Marshal(params)
	if err != nil {
		return fmt.Errorf("encode the delete options: %w", err)
	}
	w.dryRun, w.skipOwnWrites = params.DryRun, options.DisableReadYourWritesConsistency
	w.SetsGrace = params.GracePeriodSeconds != nil
	if p := params.Preconditions; p != nil && p.ResourceVersion != nil {
		w.SentVersion = *p.ResourceVersion
	}
	accept := runtime.ContentTypeJSON
	// The caller can't know whether an object, a list or a Status will come back,
	// so it can't ask for metadata alone.
	if _, partial := obj.(*metav1.PartialObjectMetadata); !partial {
		accept = c.accept(w.resource, w.resource.kind, obj)
	}
	w.request.SetHeader("Accept", accept).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	_, err = c.commit(ctx, w)
	return err
}

func (c *client) newWrite(verb hooks.Verb, obj Object, subresource string) (write, error) {
	r, err := c.resourceOf(obj)
	if err != nil {
		return write{}, err
	}
	w := write{Write: hooks.Write{Verb: verb, Cluster: c.cluster.Name(), Kind: r.kind, Key: ObjectKeyFromObject(obj), Subresource: subresource}, resource: r}
	if !r.namespaced() {
		w.Key.Namespace = ""
	}
	return w, nil
}

// bodyKind is like GroupVersionKindFor, but lets an unstructured subresource go without a kind.
func (c *client) bodyKind(body Object) (schema.GroupVersionKind, error) {
	switch body.(type) {
	case nil:
		return schema.GroupVersionKind{}, errors.New("the subresource's object is nil")
	case runtime.Unstructured:
		return body.GetObjectKind().GroupVersionKind(), nil
	}
	return c.GroupVersionKindFor(body)
}

// sendWhole sends all of body, and replaces it with the response. uid, if set, is that of the object meant.
func (c *client) sendWhole(ctx context.Context, w write, body Object, uid types.UID) error {
	kind, err := c.bodyKind(body)
	if err != nil {
		return err
	}
	data, contentType, err := encode(w.resource, kind, withUID(body, w.Subresource, uid))
	if err != nil {
		return fmt.Errorf("%s %s %s: %w", w.Verb, w.resource.kind.Kind, w.Key, err)
	}
	w.request.SetHeader("Content-Type", contentType).Body(data)
	return c.exchange(ctx, w, kind, body)
}

// sendRestored sends the stored object with the program's edits, and replaces obj with the response.
func (c *client) sendRestored(ctx context.Context, w write, obj Object, source merge.Source) (err error) {
	edited, err := encodeJSON(w.Kind, obj)
	if err != nil {
		return fmt.Errorf("update %s %s: %w", w.Kind.Kind, w.Key, err)
	}
	var sent []byte
	// A schema or its rules may need a field that the stored object lacks, and that the type
	// writes. So an invalid object is sent again with the type's zero fields, if there are any.
	for _, fill := range [...]bool{w.Subresource == "status", true} {
		data, failure := source.Restore(edited, fill)
		if failure != nil {
			return fmt.Errorf("update %s %s: %w", w.Kind.Kind, w.Key, failure)
		}
		if len(data) <= len(sent) {
			break
		}
		sent = data
		w.request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(sent)
		if err = c.exchange(ctx, w, w.Kind, obj); !apierrors.IsInvalid(err) {
			break
		}
	}
	return err
}

// exchange commits w, and reads the response into obj unless it is of another
// kind, as is the Status that answers an eviction.
func (c *client) exchange(ctx context.Context, w write, kind schema.GroupVersionKind, obj Object) error {
	w.request.SetHeader("Accept", c.accept(w.resource, kind, obj))
	response, err := c.commit(ctx, w)
	if err != nil || !fits(response, kind, obj) {
		return err
	}
	stated := obj.GetObjectKind().GroupVersionKind()
	if err := decodeInto(response.Object, kind, obj); err != nil {
		return fmt.Errorf("the server accepted the %s of %s %s, but its response doesn't fit %T: %w", w.Verb, w.resource.kind.Kind, w.Key, obj, err)
	}
	if w.Verb != hooks.Create && obj.GetObjectKind().GroupVersionKind().Empty() {
		obj.GetObjectKind().SetGroupVersionKind(stated)
	}
	if kind == w.Kind {
		c.remember(ctx, kind, response.Object, obj)
	}
	return nil
}
