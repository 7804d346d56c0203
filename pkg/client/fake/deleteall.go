package fake

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) DeleteAllOf(_ context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	all := new(client.DeleteAllOfOptions).ApplyOptions(opts)
	o := all.AsDeleteOptions()
	c.mu.Lock()
	defer c.mu.Unlock()
	req, err := c.newDeleteRequest(obj, o)
	if err != nil {
		return err
	}
	namespaced, err := c.deletesAsNamespaced(req.gvk, all.Namespace)
	if err != nil {
		return err
	}
	if err := selectors.CheckDelete(req.gvk.Kind, namespaced, all.Namespace, all.LabelSelector, all.FieldSelector); err != nil {
		return err
	}
	if err := requireServerFields(req.gvk, all.FieldSelector); err != nil {
		return err
	}
	sel, err := c.newSelection(req.gvk, &all.ListOptions)
	if err != nil {
		return err
	}
	docs, _, err := c.page(sel, &all.ListOptions)
	if err != nil {
		return err
	}
	for _, live := range docs {
		req.key = client.ObjectKeyFromObject(live)
		if err := c.terminate(req, live, o.Preconditions); err != nil {
			return err
		}
	}
	return nil
}

// withOwnFields names the built-in kinds that the server can select by more than their key.
var withOwnFields = sets.New("CertificateSigningRequest", "ClusterTrustBundle", "Event", "Job", "Namespace", "Node",
	"Pod", "PodCertificateRequest", "ReplicationController", "ResourceSlice", "Secret", "Service")

// requireServerFields refuses a field that the server is known to lack, index or not.
func requireServerFields(gvk schema.GroupVersionKind, byField fields.Selector) error {
	if byField == nil || !isKubernetesKind(gvk) || withOwnFields.Has(gvk.Kind) {
		return nil
	}
	for _, required := range byField.Requirements() {
		if !selectors.IsKeyField(required.Field) {
			return apierrors.NewBadRequest(fmt.Sprintf("field label not supported: %s; the server selects a %s only by name and namespace", required.Field, gvk.Kind))
		}
	}
	return nil
}
