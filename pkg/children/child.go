package children

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

// child is one object on its way through Apply or CreateOnce.
type child struct {
	set *Set
	address
	gvk schema.GroupVersionKind
	obj client.Object // the program's
	// trees holds want, and all that it is compared with.
	trees *jsontree.Builder
	// want is what the program has set, with our labels and the reference to the owner.
	want jsontree.Value
	// record gets the rest of its writer from the first read, and its Digest only in Apply.
	record record
	// fingerprint is like the Digest, but also stands for a Secret's values. It is never stored.
	fingerprint string
	// cached says that a cache has answered the read.
	cached bool
}

func (s *Set) newChild(ctx context.Context, trees *jsontree.Builder, obj client.Object, how strategy) (*child, error) {
	gvk, err := s.kindOf(obj)
	switch {
	case err != nil:
		return nil, err
	case !s.declares(gvk):
		return nil, fmt.Errorf("the kind %s of %s is not declared: add it to the call of children.For", gvk.Kind, gvk.GroupVersion())
	case obj.GetName() == "":
		return nil, fmt.Errorf("a %s has no name, which it needs to be found again", gvk.Kind)
	case obj.GetResourceVersion() != "":
		return nil, fmt.Errorf("%s %s has a resourceVersion, so it was read or filled, and has fields that you didn't set: build it anew", gvk.Kind, obj.GetName())
	}
	c := &child{set: s, gvk: gvk, obj: obj, trees: trees, address: address{gvk.GroupKind(), client.ObjectKey{Name: obj.GetName()}}}
	if c.key.Namespace, err = s.namespaceOf(ctx, obj); err != nil {
		return nil, fmt.Errorf("%s: %w", c.address, err)
	}
	c.record = record{Version: recordVersion, Child: c.String(), Owner: s.owner.id, writer: writer{Controller: s.controller(ctx)}}
	if err := c.readWish(); err != nil {
		return nil, fmt.Errorf("%s: %w", c.address, err)
	}
	if how.rewrites {
		c.record.Digest, c.fingerprint = c.digests()
	}
	return c, nil
}

// readWish sets want.
func (c *child) readWish() (err error) {
	if c.want, err = fieldsSetIn(c.trees, c.obj, c.gvk); err != nil {
		return err
	}
	m, err := metadataSetIn(c.obj)
	if err != nil {
		return err
	}
	m.Namespace = c.key.Namespace
	if err := c.tie(m); err != nil {
		return err
	}
	c.want, err = c.withMetadata(c.want, m)
	return err
}

func (c *child) withMetadata(object jsontree.Value, m *metav1.ObjectMeta) (jsontree.Value, error) {
	metadata, err := c.trees.Of(m, jsontree.All)
	return c.trees.With(object, metadata.Named("metadata")), err
}

func (s *Set) namespaceOf(ctx context.Context, obj client.Object) (string, error) {
	namespace := cmp.Or(obj.GetNamespace(), s.owner.key.Namespace)
	switch namespaced, err := s.isNamespaced(ctx, obj); {
	case meta.IsNoMatchError(err):
		// A fake client need not know the kind. A real one reports this in the read, which is tracked.
		return namespace, nil
	case err != nil || !namespaced:
		return "", err
	case namespace == "":
		return "", errors.New("it needs a namespace, since its owner has none")
	}
	return namespace, nil
}

// isNamespaced asks only the cluster of ctx, if the client is a fleet's.
func (s *Set) isNamespaced(ctx context.Context, obj client.Object) (bool, error) {
	if routed, ok := s.client.RESTMapper().(hooks.FleetMapper); ok {
		return apiutil.IsObjectNamespaced(obj, s.client.Scheme(), routed.In(ctx))
	}
	return s.client.IsObjectNamespaced(obj)
}

// tie gives obj our labels, and the reference to the owner if it can have one.
func (c *child) tie(obj metav1.Object) error {
	labels := with(with(obj.GetLabels(), ownerLabel, c.set.owner.label), controllerLabel, labelValue(c.record.Controller))
	if c.key.Namespace == c.set.owner.home() {
		delete(labels, hooks.ElsewhereLabel) // The program may have copied it from the owner.
	} else {
		labels[hooks.ElsewhereLabel] = "true"
	}
	obj.SetLabels(labels)
	if !c.set.owner.canBeReferredTo(c.key.Namespace) {
		return nil
	}
	return controllerutil.SetControllerReference(c.set.owner.Object, obj, c.set.client.Scheme())
}

// signed returns the JSON to send, with our record and more of the metadata.
func (c *child) signed(more ...jsontree.Value) []byte {
	metadata := *c.want.Field("metadata")
	annotations := c.trees.With(*metadata.Field("annotations"), jsontree.Text(recordAnnotation, c.record.String()))
	metadata = c.trees.With(metadata, append(more, annotations.Named("annotations"))...)
	return bytes.Clone(c.trees.JSON(c.trees.With(c.want, metadata)))
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// A strategy is how Apply or CreateOnce writes. Both functions return what the server then has.
type strategy struct {
	verb     string
	rewrites bool
	// create fails for an object that exists.
	create func(c *child, ctx context.Context) (client.Object, error)
	// update is given a child of ours, with its record.
	update func(c *child, ctx context.Context, live client.Object, last record) (client.Object, error)
}

var (
	always = strategy{"applying", true, (*child).applyNew, (*child).applyChanges}
	once   = strategy{"creating", false, (*child).create, (*child).keepTied}
)

// put returns the child as the server has it, or nil if there is none and none may be made.
func (c *child) put(ctx context.Context, how strategy) (client.Object, error) {
	if err := c.set.name(c); err != nil {
		return nil, err
	}
	stored, err := c.readAndWrite(ctx, how, false)
	if errors.Is(err, ErrNotOwned) {
		// Our label's watch may not have that object. One of its name wakes the owner when the
		// object goes or is handed over, and spares the next runs their requests.
		return c.readAndWrite(ctx, how, true)
	}
	return stored, err
}

func (c *child) readAndWrite(ctx context.Context, how strategy, byName bool) (stored client.Object, _ error) {
	live, err := c.get(ctx, byName)
	if err != nil {
		return nil, err
	}
	if c.set.owner.collecting() {
		if live == nil || !c.set.owner.owns(live, recordOf(live, c.address)) {
			return nil, nil
		}
		return live, nil
	}
	if c.isSettled(live) {
		return live, nil
	}
	err = c.set.untilCurrent(ctx, kind{c.gvk, c.obj}, c.key, live, func(live client.Object) (err error) {
		stored, err = c.write(ctx, how, live)
		return err
	})
	if err == nil && stored == live {
		c.noteSettled(live)
	}
	return stored, err
}

func (c *child) write(ctx context.Context, how strategy, live client.Object) (client.Object, error) {
	if live == nil {
		return how.create(c, ctx)
	}
	last := c.record
	if !c.hasOurRecord(live) {
		last = recordOf(live, c.address)
	}
	if err := c.checkOurs(live, last); err != nil {
		return nil, err
	}
	return how.update(c, ctx, live, last)
}

func (c *child) hasOurRecord(obj client.Object) bool {
	return obj.GetAnnotations()[recordAnnotation] == c.record.String()
}

// get returns nil if it finds no object.
func (c *child) get(ctx context.Context, byName bool) (client.Object, error) {
	read, live := c.set.newRead(c.record.Controller, c.kind, c.key.Name), blank(c.obj, c.gvk)
	read.ByName = byName
	err := c.set.client.Get(read.Into(ctx), c.key, live)
	c.record.writer, c.cached = newWriter(c.record.Controller, read.FieldOwner), read.Cached
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func (c *child) fieldOwner() client.FieldOwner { return client.FieldOwner(c.record.Manager) }

func (c *child) create(ctx context.Context) (client.Object, error) {
	obj := blank(c.obj, c.gvk)
	if err := json.Unmarshal(c.signed(), obj); err != nil {
		return nil, err
	}
	return obj, c.set.client.Create(ctx, obj, c.fieldOwner())
}

// keepTied repairs only what makes live our child.
func (c *child) keepTied(ctx context.Context, live client.Object, _ record) (client.Object, error) {
	m := copyOfMetadata(live)
	if err := c.tie(m); err != nil {
		return nil, err
	}
	m.Annotations = with(m.Annotations, recordAnnotation, c.record.String())
	if reflect.DeepEqual(m, metadataOf(live)) {
		return live, nil
	}
	tied := live.DeepCopyObject().(client.Object)
	tied.SetLabels(m.Labels)
	tied.SetAnnotations(m.Annotations)
	tied.SetOwnerReferences(m.OwnerReferences)
	return tied, c.set.client.Patch(ctx, tied, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}), c.fieldOwner())
}
