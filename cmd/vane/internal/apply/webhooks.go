package apply

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
)

const (
	// urlAnnotation marks an object whose webhooks call the operator, and says where.
	urlAnnotation = "dev.vane.dev/webhook-url"

	// setupUser applies what the operator needs before it can serve any webhook.
	setupUser = "vane-dev-setup"

	// exemption keeps a webhook that is down from stopping the cluster's start, or the
	// manifest that would repair it. Conditions are CEL.
	exemption = `!(request.userInfo.username in ['` + setupUser + `', 'system:apiserver'] || ` +
		`request.userInfo.username == 'system:kube-controller-manager' && request.resource.resource == 'nodes')`
)

// callers are the resources whose objects can call a webhook.
var callers = []schema.GroupVersionResource{
	admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
	admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
	apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"),
}

// Webhooks is where the operator serves them.
type Webhooks struct {
	URL string // ends in a slash
	CA  []byte
}

// redirect points the object's webhooks that call a Service at the operator, and reports whether it has any.
func (w Webhooks) redirect(object *unstructured.Unstructured) (found bool) {
	for _, hook := range webhooksOf(object) {
		service, calls := field[map[string]any](hook, "clientConfig", "service")
		if !calls {
			continue
		}
		path, _ := service["path"].(string)
		hook["clientConfig"] = w.clientConfig(path)
		found = true
	}
	if !found {
		return false
	}
	w.mark(object)
	if object.GetKind() != crdKind.Kind {
		for _, hook := range webhooksOf(object) {
			conditions, _ := hook["matchConditions"].([]any)
			hook["matchConditions"] = append(conditions, map[string]any{"name": "vane-dev", "expression": exemption})
		}
	}
	return true
}

// follow does the same for an object that an earlier run has redirected, and reports whether it has changed.
func (w Webhooks) follow(object *unstructured.Unstructured) (changed bool) {
	for _, hook := range webhooksOf(object) {
		url, _ := field[string](hook, "clientConfig", "url")
		bundle, _ := field[string](hook, "clientConfig", "caBundle")
		trusted, _ := base64.StdEncoding.DecodeString(bundle)
		path, ours := strings.CutPrefix(url, object.GetAnnotations()[urlAnnotation])
		if ours && (url != w.URL+path || !strings.Contains(string(trusted), string(w.CA))) {
			hook["clientConfig"], changed = w.clientConfig(path), true
		}
	}
	w.mark(object)
	return changed
}

func (w Webhooks) clientConfig(path string) map[string]any {
	return map[string]any{"url": w.URL + strings.TrimPrefix(path, "/"), "caBundle": base64.StdEncoding.EncodeToString(w.CA)}
}

func (w Webhooks) mark(object *unstructured.Unstructured) {
	if annotations, has := field[map[string]any](object.Object, "metadata", "annotations"); has {
		annotations[urlAnnotation] = w.URL
	} else {
		object.SetAnnotations(map[string]string{urlAnnotation: w.URL})
	}
}

// webhooksOf returns those parts of the object that have a clientConfig, for changing in place.
// It passes over what is malformed, which the API server will name.
func webhooksOf(object *unstructured.Unstructured) (hooks []map[string]any) {
	var candidates []any
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == crdKind:
		hook, _ := field[any](object.Object, "spec", "conversion", "webhook")
		candidates = []any{hook}
	case kind.Group == admissionv1.GroupName:
		candidates, _ = object.Object["webhooks"].([]any)
	}
	for _, candidate := range candidates {
		if hook, ok := candidate.(map[string]any); ok {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

func field[T any](fields map[string]any, path ...string) (T, bool) {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	typed, ok := value.(T)
	return typed, ok
}

// resources is a set whose members may have "*" as their group or their resource.
type resources []schema.GroupResource

func (r resources) has(wanted schema.GroupResource) bool {
	return slices.ContainsFunc(r, func(member schema.GroupResource) bool {
		return (member.Group == "*" || member.Group == wanted.Group) &&
			(member.Resource == "*" || member.Resource == "*/*" || member.Resource == wanted.Resource)
	})
}

// hookedBy returns the resources for which the object's webhooks may be called.
func hookedBy(object *unstructured.Unstructured) (hooked resources) {
	for _, hook := range webhooksOf(object) {
		if object.GetKind() == crdKind.Kind {
			return resources{schema.ParseGroupResource(object.GetName())}
		}
		rules, _ := hook["rules"].([]any)
		for _, rule := range rules {
			fields, _ := rule.(map[string]any)
			groups, _, _ := unstructured.NestedStringSlice(fields, "apiGroups")
			names, _, _ := unstructured.NestedStringSlice(fields, "resources")
			for _, group := range groups {
				for _, name := range names {
					hooked = append(hooked, schema.GroupResource{Group: group, Resource: name})
				}
			}
		}
	}
	return hooked
}

// followWebhooks finds the cluster's webhooks that call the operator, whichever run
// applied them, and sees that they have its present address.
func (a *Applier) followWebhooks(ctx context.Context) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var hooked resources
		for _, resource := range callers {
			list, err := a.setup.Resource(resource).List(ctx, metav1.ListOptions{})
			if err != nil {
				return fmt.Errorf("list %s: %w", resource.Resource, err)
			}
			for _, object := range list.Items {
				if object.GetAnnotations()[urlAnnotation] == "" {
					continue
				}
				hooked = append(hooked, hookedBy(&object)...)
				if !a.Webhooks.follow(&object) {
					continue
				}
				if _, err := a.setup.Resource(resource).Update(ctx, &object, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
					return fmt.Errorf("point %s %s at %s: %w", object.GetKind(), object.GetName(), a.Webhooks.URL, err)
				}
				a.settled = time.Now().Add(settleTime)
			}
		}
		a.hooked, a.everHooked = hooked, a.everHooked || len(hooked) > 0
		return nil
	})
}
