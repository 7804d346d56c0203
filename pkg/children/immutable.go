package children

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// explainImmutable adds to the server's refusal of a change which fields the change is of. The
// server may name only what contains them, such as the spec of a StatefulSet or a claim.
func explainImmutable(err error, want, live map[string]any) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return err
	}
	var refused []string
	for _, path := range differences("", want, live) {
		for _, cause := range refusal.ErrStatus.Details.Causes {
			immutable := strings.Contains(cause.Message, "immutable") || strings.Contains(cause.Message, "updates")
			if immutable && strings.HasPrefix(path, "."+cause.Field) {
				refused = append(refused, path[1:])
				break
			}
		}
	}
	if len(refused) == 0 {
		return err
	}
	return fmt.Errorf("the server refuses the change of %s; keep what is immutable as it is, or delete the child so that it is made again: %w",
		strings.Join(refused, ", "), err)
}

// differences returns the paths at which live lacks a value of want.
func differences(path string, want, live any) (paths []string) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			paths = append(paths, differences(path+"."+name, want[name], fields[name])...)
		}
	case []any:
		items, _ := live.([]any)
		if len(items) != len(want) {
			return []string{path}
		}
		for i := range want {
			paths = append(paths, differences(fmt.Sprintf("%s[%d]", path, i), want[i], items[i])...)
		}
	default:
		if want != live && (!isEmpty(want) || !isEmpty(live)) {
			return []string{path}
		}
	}
	return paths
}
