package children

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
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
func (c *child) explainImmutable(refusal error, live snapshot) error {
	immutable := slices.DeleteFunc(slices.Clone(causesOf(refusal)), func(cause metav1.StatusCause) bool {
		return !strings.Contains(cause.Message, "immutable") && !strings.Contains(cause.Message, "updates")
	})
	if len(immutable) == 0 {
		return refusal
	}
	var refused []string
	for _, path := range differences(c.placeIn(live).ours, "", c.want.Object, live.content) {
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
func differences(ours node, path string, want, live any) (paths []string) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(fields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if below := ours.descend(fieldpath.FieldNameElement(name)); want[name] != nil || below != (node{}) {
				paths = append(paths, differences(below, path+"."+name, want[name], fields[name])...)
			}
		}
	case []any:
		items, _ := live.([]any)
		owned := itemsOf(ours)
		if ours.below != nil { // It is merged by item, and others may have added some.
			items = slices.DeleteFunc(slices.Clone(items), func(item any) bool { return ours.descend(owned.stepTo(item)) == node{} })
		}
		if len(items) != len(want) {
			return []string{path}
		}
		for i, item := range items {
			paths = append(paths, differences(ours.descend(owned.stepTo(item)), fmt.Sprintf("%s[%d]", path, i), want[i], item)...)
		}
	default:
		if want != live && (!isEmpty(want) || !isEmpty(live)) {
			return []string{path}
		}
	}
	return paths
}
