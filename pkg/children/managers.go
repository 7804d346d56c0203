package children

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vane/vane/pkg/client"
)

// unknownManager is who the server says has written an object that had no managedFields when it was applied.
const unknownManager = "before-first-apply"

var (
	recordPath     = fieldpath.MakePathOrDie("metadata", "annotations", recordAnnotation)
	ownerLabelPath = fieldpath.MakePathOrDie("metadata", "labels", ownerLabel)
	// Many operators write under the one name "manager", and these are what they add to others' objects.
	neverInherited = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "finalizers"), fieldpath.MakePathOrDie("metadata", "ownerReferences"))
)

// entry is one of an object's managedFields.
type entry struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

func (e entry) applied() bool {
	return e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

func parseEntries(managedFields []metav1.ManagedFieldsEntry) (entries []entry, _ error) {
	for _, m := range managedFields {
		e := entry{m, &fieldpath.Set{}}
		if m.FieldsV1 != nil {
			if err := e.fields.FromJSON(bytes.NewReader(m.FieldsV1.GetRawBytes())); err != nil {
				return nil, fmt.Errorf("reading the managedFields of %q: %w", m.Manager, err)
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// takeOver prepares live's managedFields for an apply, if they need that.
func (c *child) takeOver(ctx context.Context, live client.Object, last record, entries []entry) error {
	managedFields, err := c.inherit(last, entries)
	if err != nil || managedFields == nil {
		return err
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {ResourceVersion: live.GetResourceVersion(), ManagedFields: managedFields}})
	if err != nil {
		return err
	}
	return c.set.client.Patch(ctx, live, client.RawPatch(types.MergePatchType, patch), c.fieldOwner())
}

// inherit returns managedFields in which our entry has all that this owner has written in other ways.
// Otherwise those fields would count as someone else's, and stay when we stop setting them. It returns nil
// if there is nothing to change.
func (c *child) inherit(last record, entries []entry) (managedFields []metav1.ManagedFieldsEntry, _ error) {
	ours, changed := entry{fields: &fieldpath.Set{}}, false
	for _, e := range entries {
		own := e.applied() && e.Manager == c.record.Manager
		switch {
		case e.Manager == unknownManager:
			changed = true // It shares all that we had set then. Its other fields stay without it.
		case (own || c.isPredecessor(e, last)) && (ours.APIVersion == "" || ours.APIVersion == e.APIVersion):
			if !own {
				e.fields, changed = e.fields.RecursiveDifference(neverInherited), true
			}
			ours = entry{e.ManagedFieldsEntry, ours.fields.Union(e.fields)}
		case own:
			return nil, nil // in another API version than a predecessor, so that the two can't be joined
		default:
			managedFields = append(managedFields, e.ManagedFieldsEntry)
		}
	}
	if !changed || ours.APIVersion == "" {
		return nil, nil
	}
	fields, err := ours.fields.ToJSON()
	ours.Manager, ours.Operation, ours.FieldsV1 = c.record.Manager, metav1.ManagedFieldsOperationApply, metav1.NewFieldsV1(string(fields))
	return append(managedFields, ours.ManagedFieldsEntry), err
}

// isPredecessor reports whether e is that of whoever made the object this owner's child, if that was
// not our Apply: CreateOrUpdate, CreateOnce, or an apply under another name.
func (c *child) isPredecessor(e entry, last record) bool {
	if e.Subresource != "" || last.Digest != "" && last.Manager == c.record.Manager {
		return false
	}
	reference := fieldpath.MakePathOrDie("metadata", "ownerReferences", fieldpath.KeyByFields("uid", string(c.set.owner.GetUID())))
	return e.fields.Has(reference) || e.fields.Has(ownerLabelPath) && (e.applied() || e.Manager == last.Manager)
}
