package fake

import (
	"cmp"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A dry run takes the path of any other write, and stops before the store. It exists to learn
// what the server would refuse, so it also gets the checks in this file. Other writes don't:
// tests store objects that a server would not take.

// asDryRun marks r as a dry run if the options of that kind ask for one, and then refuses
// them if they have faults.
func (r *request) asDryRun(dryRun []string, kind string, faults field.ErrorList) error {
	if r.dryRun = len(dryRun) > 0; !r.dryRun {
		return nil
	}
	return invalidOptions(kind, faults)
}

func invalidOptions(kind string, faults field.ErrorList) error {
	if len(faults) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", faults)
	}
	return nil
}

// validateMetadata checks doc, which is to replace live. Live is nil for a new object.
func (r request) validateMetadata(live, doc *document) error {
	var faults field.ErrorList
	path := field.NewPath("metadata")
	if live == nil {
		for _, fault := range nameFaults(r.gvk.GroupKind(), doc.GetName()) {
			faults = append(faults, field.Invalid(path.Child("name"), doc.GetName(), fault))
		}
	} else if live.GetDeletionTimestamp() != nil {
		faults = validation.ValidateNoNewFinalizers(doc.GetFinalizers(), live.GetFinalizers(), path.Child("finalizers"))
	}
	faults = append(faults, metav1validation.ValidateLabels(doc.GetLabels(), path.Child("labels"))...)
	faults = append(faults, validation.ValidateAnnotations(doc.GetAnnotations(), path.Child("annotations"))...)
	faults = append(faults, validation.ValidateFinalizers(doc.GetFinalizers(), path.Child("finalizers"))...)
	owners := doc.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = cmp.Or(owners[i].UID, "none") // The fake has given the owner none.
	}
	faults = append(faults, validation.ValidateOwnerReferences(owners, path.Child("ownerReferences"))...)
	if len(faults) > 0 {
		return apierrors.NewInvalid(r.gvk.GroupKind(), r.key.Name, faults)
	}
	return nil
}

func nameFaults(kind schema.GroupKind, name string) []string {
	switch {
	case namedByLabel.Has(kind):
		return validation.NameIsDNSLabel(name, false)
	case namedFreely.Has(kind):
		return content.IsPathSegmentName(name)
	}
	return validation.NameIsDNSSubdomain(name, false)
}

// validatePatchType refuses a strategic merge of a custom resource.
func (r request) validatePatchType(patchType types.PatchType) error {
	if patchType != types.StrategicMergePatchType || isBuiltIn(r.gvk) {
		return nil
	}
	return apierrors.NewGenericServerResponse(http.StatusUnsupportedMediaType, "patch", resourceOf(r.gvk).GroupResource(), r.key.Name,
		"a custom resource takes no strategic merge patch", 0, false)
}
