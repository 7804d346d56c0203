package children

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/encoding/jsontree"
)

// causesOf returns what the server has found invalid, if that is what err says.
func causesOf(err error) []metav1.StatusCause {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return nil
	}
	return refusal.ErrStatus.Details.Causes
}

// explainImmutable adds to the server's refusal of a change which fields the change is of. The
// server may name only what contains them, such as the spec of a Pod or a claim.
func (c *child) explainImmutable(refusal error, live *snapshot) error {
	immutable := slices.DeleteFunc(slices.Clone(causesOf(refusal)), func(cause metav1.StatusCause) bool {
		return !strings.Contains(cause.Message, "immutable") && !strings.Contains(cause.Message, "updates")
	})
	if len(immutable) == 0 {
		return refusal
	}
	var refused []string
	for _, path := range c.differences(live.owners.ours, "", &c.want, &live.content) {
		if slices.ContainsFunc(immutable, func(cause metav1.StatusCause) bool { return strings.HasPrefix(path, "."+cause.Field) }) {
			refused = append(refused, path[1:])
		}
	}
	if len(refused) == 0 {
		return refusal
	}
	// Some may be mutable, or differ only because the server has changed them.
	return fmt.Errorf("the server refuses the change of %s; keep what is immutable as it is, or delete the child so that it is made again: %w",
		strings.Join(refused, " or "), refusal)
}

// differences returns the paths at which live lacks a value of want, or has one of ours that want lacks.
func (c *child) differences(ours node, path string, want, live *jsontree.Value) (paths []string) {
	switch want.Kind {
	case jsontree.Object:
		for _, field := range c.trees.Object(slices.Concat(want.Parts, live.Fields())...).Parts {
			if below, wanted := ours.field(field.Name), want.Field(field.Name); wanted.Kind != jsontree.Null || below.owns() {
				paths = append(paths, c.differences(below, path+"."+field.Name, wanted, live.Field(field.Name))...)
			}
		}
	case jsontree.List:
		items, owned := live.Items(), c.itemsOf(ours)
		if ours.hasParts() { // It is merged by item, and others may have added some.
			items = slices.DeleteFunc(slices.Clone(items), func(item jsontree.Value) bool { return owned.find(&item) == notOwned })
		}
		if len(items) != len(want.Parts) {
			return []string{path}
		}
		for i := range items {
			paths = append(paths, c.differences(ours.descend(c.stepTo(&items[i], owned)), fmt.Sprintf("%s[%d]", path, i), &want.Parts[i], &items[i])...)
		}
	default:
		if jsontree.Compare(want, live) != 0 && (!want.IsEmpty() || !live.IsEmpty()) {
			return []string{path}
		}
	}
	return paths
}
