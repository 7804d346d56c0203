package children

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vane/vane/pkg/client"
)

// unknownManager is who the server says has written an object that had no managedFields when it was applied.
const unknownManager = "before-first-apply"

var (
	ownerLabelPath = fieldpath.MakePathOrDie("metadata", "labels", ownerLabel)
	// Many operators write under the one name "manager", and these are what they add to others' objects.
	neverInherited = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "finalizers"), fieldpath.MakePathOrDie("metadata", "ownerReferences"))
)

// entry is one of an object's managedFields, in the form that can be edited.
type entry struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

func isApply(e metav1.ManagedFieldsEntry) bool {
	return e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// applied reports whether e is that of our own applies.
func (c *child) applied(e metav1.ManagedFieldsEntry) bool {
	return isApply(e) && e.Manager == c.record.Manager
}

// lastApplied reports whether last, a child's record, is from an apply under our present name.
func (c *child) lastApplied(last record) bool {
	return last.Digest != "" && last.Manager == c.record.Manager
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
func (c *child) takeOver(ctx context.Context, live *snapshot, last record, unwanted *fieldpath.Set) error {
	managedFields := live.GetManagedFields()
	unknown := slices.ContainsFunc(managedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == unknownManager })
	if c.lastApplied(last) && unwanted.Empty() && !unknown {
		return nil
	}
	entries, err := parseEntries(managedFields)
	if err != nil {
		return err
	}
	if entries = c.inherit(entries, last, unwanted); entries == nil {
		return nil
	}
	changes := metav1.ObjectMeta{ResourceVersion: live.GetResourceVersion()}
	for _, e := range entries {
		fields, err := e.fields.ToJSON()
		if err != nil {
			return err
		}
		e.FieldsV1 = metav1.NewFieldsV1(string(fields))
		changes.ManagedFields = append(changes.ManagedFields, e.ManagedFieldsEntry)
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": changes})
	if err != nil {
		return err
	}
	if err := c.patch(ctx, live, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("taking over the fields that were written earlier: %w", err)
	}
	return nil
}

// inherit returns entries in which ours has all that this owner has written in other ways. Otherwise
// those fields would count as someone else's, and stay when we stop setting them. Ours alone also gets
// the unwanted fields, so that an apply removes them. It returns nil if there is nothing to change.
func (c *child) inherit(entries []entry, last record, unwanted *fieldpath.Set) (result []entry) {
	firstApply := !c.lastApplied(last) &&
		!slices.ContainsFunc(entries, func(e entry) bool { return c.applied(e.ManagedFieldsEntry) && e.fields.Has(ownerLabelPath) })
	ours, changed := entry{fields: unwanted}, !unwanted.Empty()
	for _, e := range entries {
		own := c.applied(e.ManagedFieldsEntry)
		switch {
		case e.Manager == unknownManager:
			changed = true // It shares all that we had set then. Its other fields stay without it.
		case (own || firstApply && c.isPredecessor(e, last)) && (ours.APIVersion == "" || ours.APIVersion == e.APIVersion):
			if !own {
				e.fields, changed = e.fields.RecursiveDifference(neverInherited), true
			}
			ours = entry{e.ManagedFieldsEntry, ours.fields.Union(e.fields)}
		case own:
			return nil // in another API version than a predecessor, so that the two can't be joined
		default:
			result = append(result, entry{e.ManagedFieldsEntry, e.fields.RecursiveDifference(unwanted)})
		}
	}
	if !changed || ours.APIVersion == "" {
		return nil
	}
	ours.Manager, ours.Operation = c.record.Manager, metav1.ManagedFieldsOperationApply
	return append(result, ours)
}

// isPredecessor reports whether e is that of the program that made the object this owner's child: with
// CreateOrUpdate, CreateOnce, or an apply under another name. What a person has written stays theirs.
func (c *child) isPredecessor(e entry, last record) bool {
	if e.Subresource != "" || strings.HasPrefix(e.Manager, "kubectl") {
		return false
	}
	reference := fieldpath.MakePathOrDie("metadata", "ownerReferences", fieldpath.KeyByFields("uid", string(c.set.owner.GetUID())))
	return e.fields.Has(reference) || e.fields.Has(ownerLabelPath) && (isApply(e.ManagedFieldsEntry) || e.Manager == last.Manager)
}

// hasLabelled reports whether live has this owner's and controller's labels from us, and not as a copy.
func (c *child) hasLabelled(live client.Object) bool {
	entries, _ := parseEntries(live.GetManagedFields()) // Those that can't be read prove nothing.
	labels := live.GetLabels()
	return labels[ownerLabel] == c.set.owner.label && labels[controllerLabel] == labelValue(c.record.Controller) &&
		slices.ContainsFunc(entries, func(e entry) bool { return e.Manager == c.record.Manager && e.fields.Has(ownerLabelPath) })
}
