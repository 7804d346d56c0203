package children

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/pkg/client"
)

// noVersion is a resourceVersion that no object has. An apply that states it can only create:
// the server compares it with that of an object that exists, and otherwise ignores it.
const noVersion = "9223372036854775807"

// snapshot is a stored child, taken apart for comparing.
type snapshot struct {
	client.Object
	// content lacks the server's metadata, and a status that is neither wanted nor ours.
	content jsontree.Value
	owners  place
	// setsStatus says that someone owns a part of the status, and not by way of its subresource.
	setsStatus bool
}

func (c *child) snapshotOf(obj client.Object) (*snapshot, error) {
	s := &snapshot{Object: obj}
	for _, e := range obj.GetManagedFields() {
		if e.FieldsV1 == nil {
			continue
		}
		fields, err := c.trees.Parse(e.FieldsV1.GetRawBytes())
		if err != nil {
			return nil, fmt.Errorf("reading the managedFields of %q: %w", e.Manager, err)
		}
		owner := node{&fields}
		if c.applied(e) {
			s.owners.ours = owner
		} else {
			s.owners.others = append(s.owners.others, owner)
		}
		s.setsStatus = s.setsStatus || e.Subresource == "" && owner.field("status").hasParts()
	}
	withStatus := c.want.Field("status") != jsontree.None || s.owners.ours.field("status").owns()
	content, err := c.trees.FieldsOf(contentOf(obj), jsontree.All, func(name string) bool { return name != "metadata" && (withStatus || name != "status") })
	if err != nil {
		return nil, err
	}
	s.content, err = c.withMetadata(content, metadataOf(obj))
	return s, err
}

func (c *child) applyNew(ctx context.Context) (client.Object, error) {
	return c.apply(ctx, "", noVersion)
}

func (c *child) applyChanges(ctx context.Context, obj client.Object, last record) (_ client.Object, err error) {
	// An apply would add our reference beside that of the owner's namesake.
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && !c.set.owner.is(*ref) {
		if obj, err = c.keepTied(ctx, obj, last); err != nil {
			return nil, err
		}
	}
	live, err := c.snapshotOf(obj)
	if err != nil {
		return nil, err
	}
	if last == c.record && c.intact(live) || c.isAnswer(live) {
		return obj, nil
	}
	stored, err := c.applyOver(ctx, live, last, &fieldpath.Set{})
	if obstacles := c.obstacles(err, live); !obstacles.Empty() {
		stored, err = c.applyOver(ctx, live, last, obstacles)
	}
	return stored, c.explainImmutable(err, live)
}

// applyOver applies to that version of the child alone, since a later one may no longer be ours.
// It also removes the fields in unwanted.
func (c *child) applyOver(ctx context.Context, live *snapshot, last record, unwanted *fieldpath.Set) (client.Object, error) {
	if err := c.takeOver(ctx, live, last, unwanted); err != nil {
		return nil, err
	}
	if err := c.emptyFirst(ctx, live); err != nil {
		return nil, err
	}
	return c.apply(ctx, live.GetUID(), live.GetResourceVersion())
}

// patch leaves the result in live.
func (c *child) patch(ctx context.Context, live *snapshot, patch client.Patch) error {
	if err := c.set.client.Patch(ctx, live.Object, patch, c.fieldOwner()); err != nil {
		return err
	}
	result, err := c.snapshotOf(live.Object)
	if err == nil {
		*live = *result
	}
	return err
}

// apply is a Patch, which unlike the client's Apply takes finished bytes, and answers in the child's own Go type.
func (c *child) apply(ctx context.Context, uid types.UID, version string) (client.Object, error) {
	conditions := []jsontree.Value{jsontree.Text("resourceVersion", version)}
	if uid != "" {
		conditions = append(conditions, jsontree.Text("uid", string(uid)))
	}
	stored := blank(c.obj, c.gvk)
	stored.SetNamespace(c.key.Namespace)
	stored.SetName(c.key.Name)
	stored.SetUID(uid)
	if err := c.set.client.Patch(ctx, stored, client.RawPatch(types.ApplyPatchType, c.signed(conditions...)), c.fieldOwner(), client.ForceOwnership); err != nil {
		return nil, err
	}
	result, err := c.snapshotOf(stored)
	if err != nil {
		return nil, err
	}
	intact := c.intact(result)
	c.noteAnswer(result, intact)
	// A dry run answers with the version that it was given, and a content that this doesn't have.
	if intact && stored.GetResourceVersion() != version && c.hasOurRecord(stored) && c.checkOurs(stored, c.record) == nil {
		c.noteSettled(stored)
	}
	return stored, nil
}
