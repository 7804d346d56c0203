package fake

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/pkg/client/apiutil"
)

// clusterScoped names the stored built-in kinds that have no namespace.
var clusterScoped = sets.New(
	"APIService", "CSIDriver", "CSINode", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding", "ClusterTrustBundle", "ComponentStatus",
	"CustomResourceDefinition", "DeviceClass", "DeviceTaintRule", "FlowSchema", "IPAddress", "IngressClass", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding",
	"MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume", "PriorityClass", "PriorityLevelConfiguration",
	"ResourcePoolStatusRequest", "ResourceSlice", "RuntimeClass", "ServiceCIDR", "StorageClass", "StorageVersion", "StorageVersionMigration",
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "VolumeAttachment", "VolumeAttributesClass",
)

// declaredScope tells the scope of a kind that the mapper knows, or that is built in. In a test
// that leaves out all namespaces, the program can't name one, so no built-in kind needs one.
func (c *fakeClient) declaredScope(gvk schema.GroupVersionKind) (namespaced, known bool) {
	if namespaced, err := apiutil.IsGVKNamespaced(gvk, c.mapper); err == nil {
		return namespaced, true
	}
	namespaced = !clusterScoped.Has(gvk.Kind)
	leftOut := c.store.namespaces.Equal(sets.New(""))
	return namespaced, isKubernetesKind(gvk) && (!namespaced || !leftOut)
}

// lacksItsNamespace reports whether a request has no namespace, and an object of its name has one.
func (c *fakeClient) lacksItsNamespace(req request) bool {
	if namespaced, known := c.declaredScope(req.gvk); req.key.Namespace != "" || known && !namespaced {
		return false
	}
	docs, _ := c.store.list(req.gvk, "") // a tracker that can't list leaves it at NotFound
	return slices.ContainsFunc(docs, func(doc *document) bool { return doc.GetName() == req.key.Name })
}

// isKubernetesKind is isBuiltIn, less the aggregated APIs for which a program has declared protobuf.
func isKubernetesKind(gvk schema.GroupVersionKind) bool {
	return isBuiltIn(gvk) && (!strings.Contains(gvk.Group, ".") || strings.HasSuffix(gvk.Group, ".k8s.io"))
}

// deletesAsNamespaced reports whether a DeleteAllOf in a namespace, or in none, is of a namespaced
// kind. Where that is not declared, it is so if the call or a stored object has a namespace.
func (c *fakeClient) deletesAsNamespaced(gvk schema.GroupVersionKind, namespace string) (bool, error) {
	if namespaced, known := c.declaredScope(gvk); known {
		return namespaced, nil
	}
	docs, err := c.store.list(gvk, "")
	return namespace != "" || slices.ContainsFunc(docs, func(doc *document) bool { return doc.GetNamespace() != "" }), err
}
