package children

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vane/vane/pkg/client"
)

// noVersion is a resourceVersion that no object has. An apply that states it can only create:
// the server compares it with that of an object that exists, and otherwise ignores it.
const noVersion = "9223372036854775807"

// snapshot is a stored child, taken apart for comparing.
type snapshot struct {
	client.Object
	content map[string]any
	entries []entry
}

func snapshotOf(obj client.Object) (s snapshot, err error) {
	s.Object = obj
	if s.content, err = runtime.DefaultUnstructuredConverter.ToUnstructured(obj); err == nil {
		s.entries, err = parseEntries(obj.GetManagedFields())
	}
	return s, err
}

func (c *child) applyNew(ctx context.Context) (client.Object, error) {
	body := c.signed()
	body.SetResourceVersion(noVersion)
	return c.apply(ctx, body)
}

func (c *child) applyChanges(ctx context.Context, obj client.Object, last record) (_ client.Object, err error) {
	// An apply would add our reference beside that of the owner's namesake.
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && !c.set.owner.is(*ref) {
		if obj, err = c.keepTied(ctx, obj, last); err != nil {
			return nil, err
		}
	}
	live, err := snapshotOf(obj)
	if err != nil {
		return nil, err
	}
	if last == c.record && c.intact(live) || c.isAnswer(live) {
		return obj, nil
	}
	stored, err := c.applyOver(ctx, &live, last, &fieldpath.Set{})
	if obstacles := c.obstacles(err, live); !obstacles.Empty() {
		stored, err = c.applyOver(ctx, &live, last, obstacles)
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
	body := c.signed()
	body.SetUID(live.GetUID())
	body.SetResourceVersion(live.GetResourceVersion())
	return c.apply(ctx, body)
}

// patch leaves the result in live.
func (c *child) patch(ctx context.Context, live *snapshot, patch client.Patch) error {
	err := c.set.client.Patch(ctx, live.Object, patch, c.fieldOwner())
	if err == nil {
		*live, err = snapshotOf(live.Object)
	}
	return err
}

func (c *child) apply(ctx context.Context, body *unstructured.Unstructured) (client.Object, error) {
	if err := c.set.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(body), c.fieldOwner(), client.ForceOwnership); err != nil {
		return nil, err
	}
	stored, err := c.convert(body)
	if err != nil {
		return nil, err
	}
	result, err := snapshotOf(stored)
	if err == nil {
		c.noteAnswer(result)
	}
	return stored, err
}
