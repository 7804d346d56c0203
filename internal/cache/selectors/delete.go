package selectors

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// CheckDelete returns a BadRequest for a DeleteAllOf that the server would take for
// something else: for a missing resource, or for more objects than the caller has selected.
func CheckDelete(kind string, namespaced bool, namespace string, byLabel labels.Selector, byField fields.Selector) error {
	if err := CheckText(byLabel, byField); err != nil {
		return err
	}
	var cause string
	switch {
	case namespaced && namespace == "":
		cause = "the kind is namespaced, and the server deletes in one namespace at a time: pass client.InNamespace, since the object's own namespace doesn't count"
	case IsCustom(byLabel):
		cause = "the server can't run a label selector of your own type: make one with the package labels, or list the objects and delete each"
	case !namespaced && namespace != "" && (byLabel == nil || byLabel.Empty()) && (byField == nil || byField.Empty()):
		cause = fmt.Sprintf("the kind is cluster-scoped, so InNamespace(%q) would select every object: add a selector, or leave the namespace out to delete them all", namespace)
	default:
		return nil
	}
	return apierrors.NewBadRequest(fmt.Sprintf("delete all of %s: %s", kind, cause))
}
