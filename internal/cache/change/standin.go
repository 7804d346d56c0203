package change

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// standInSuffix is quoted by the server's refusal, which the slash provokes.
const standInSuffix = "/only the metadata of an object that can't be decoded, not to be written back"

// IsStandIn reports whether obj is, or is a copy of, a [StandIn].
func IsStandIn(obj metav1.Object) bool {
	return strings.HasSuffix(obj.GetGenerateName(), standInSuffix)
}

// StandIn returns what the user's code gets in place of an object that doesn't decode: its
// Metadata, spoiled so that the server refuses it from any client. Written back, it
// would erase all the rest.
//
// Handlers rely on the UID and the resourceVersion, and clear them, with managedFields,
// to force a write. So two other fields carry the refusal:
//
//   - Each create and update checks generateName, except that of a custom resource's
//     status, whose metadata the server only parses.
//   - The server can't parse a year of five digits in JSON, which custom resources use.
//     The creationTimestamp moves ahead, so that nothing takes the object for expired.
func StandIn(o Object) runtime.Object {
	standIn := o.Metadata()
	obj, ok := standIn.(metav1.Object)
	if !ok {
		return standIn
	}
	obj.SetGenerateName(obj.GetGenerateName() + standInSuffix)
	if u, ok := standIn.(*unstructured.Unstructured); ok {
		// Its getter would give the zero time for that year, and it has another way: selfLink is a string.
		u.Object["metadata"].(map[string]any)["selfLink"] = false
	} else {
		created := obj.GetCreationTimestamp()
		obj.SetCreationTimestamp(metav1.NewTime(created.AddDate(10_000, 0, 0)))
	}
	return standIn
}
