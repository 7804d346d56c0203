package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook/admission"
	"github.com/vane/vane/pkg/webhook/conversion"
)

const conversionPath = "/convert"

// validWebhookPath leaves out what http.ServeMux would read as a pattern.
const validWebhookPath = `^/$|^(/[\w-]+)+$`

// WebhookBuilder registers the webhooks of one kind on a manager's webhook server.
//
// For the kind Widget of example.com/v1, the defaulter is served at
// /mutate-example-com-v1-widget and the validator at /validate-example-com-v1-widget.
// All conversions are served at /convert.
type WebhookBuilder[T runtime.Object] struct {
	mgr    manager.Manager
	object T

	defaulter, validator admissionRoute
	newConverter         func(*runtime.Scheme) (conversion.Converter, error)

	recoverPanic   *bool
	contextFunc    func(context.Context, *http.Request) context.Context
	logConstructor func(logr.Logger, *admission.Request) logr.Logger
}

// admissionRoute is a webhook that the builder may be given, in typed or untyped form.
type admissionRoute struct {
	typed, untyped *admission.Webhook
	customPath     string
}

// WebhookManagedBy starts building the webhooks for object's kind.
func WebhookManagedBy[T runtime.Object](m manager.Manager, object T) *WebhookBuilder[T] {
	return &WebhookBuilder[T]{mgr: m, object: object}
}

// WithDefaulter adds a mutating webhook.
func (b *WebhookBuilder[T]) WithDefaulter(defaulter admission.Defaulter[T], opts ...admission.DefaulterOption) *WebhookBuilder[T] {
	if defaulter != nil {
		b.defaulter.typed = admission.WithDefaulter(b.mgr.GetScheme(), defaulter, opts...)
	}
	return b
}

// WithValidator adds a validating webhook.
func (b *WebhookBuilder[T]) WithValidator(validator admission.Validator[T]) *WebhookBuilder[T] {
	if validator != nil {
		b.validator.typed = admission.WithValidator(b.mgr.GetScheme(), validator)
	}
	return b
}

// WithCustomDefaulter adds a mutating webhook whose defaulter takes a runtime.Object.
//
// Deprecated: use WithDefaulter.
func (b *WebhookBuilder[T]) WithCustomDefaulter(defaulter admission.Defaulter[runtime.Object], opts ...admission.DefaulterOption) *WebhookBuilder[T] {
	if defaulter != nil && b.hasObject() {
		b.defaulter.untyped = admission.WithCustomDefaulter(b.mgr.GetScheme(), b.object, defaulter, opts...)
	}
	return b
}

// WithCustomValidator adds a validating webhook whose validator takes a runtime.Object.
//
// Deprecated: use WithValidator.
func (b *WebhookBuilder[T]) WithCustomValidator(validator admission.CustomValidator) *WebhookBuilder[T] {
	if validator != nil && b.hasObject() {
		b.validator.untyped = admission.WithCustomValidator(b.mgr.GetScheme(), b.object, validator)
	}
	return b
}

// WithDefaulterCustomPath serves the defaulter at another path.
func (b *WebhookBuilder[T]) WithDefaulterCustomPath(customPath string) *WebhookBuilder[T] {
	b.defaulter.customPath = customPath
	return b
}

// WithValidatorCustomPath serves the validator at another path.
func (b *WebhookBuilder[T]) WithValidatorCustomPath(customPath string) *WebhookBuilder[T] {
	b.validator.customPath = customPath
	return b
}

// WithConverter converts the kind with a conversion.Converter. Without one, the kind
// is converted if its types implement Hub and Convertible.
func (b *WebhookBuilder[T]) WithConverter(newConverter func(*runtime.Scheme) (conversion.Converter, error)) *WebhookBuilder[T] {
	b.newConverter = newConverter
	return b
}

// WithLogConstructor sets the LogConstructor of the admission webhooks.
func (b *WebhookBuilder[T]) WithLogConstructor(logConstructor func(base logr.Logger, req *admission.Request) logr.Logger) *WebhookBuilder[T] {
	b.logConstructor = logConstructor
	return b
}

// WithContextFunc sets the WithContextFunc of the admission webhooks.
func (b *WebhookBuilder[T]) WithContextFunc(contextFunc func(context.Context, *http.Request) context.Context) *WebhookBuilder[T] {
	b.contextFunc = contextFunc
	return b
}

// RecoverPanic sets whether a panic of the defaulter or validator becomes a rejection.
// The default is true.
func (b *WebhookBuilder[T]) RecoverPanic(recoverPanic bool) *WebhookBuilder[T] {
	b.recoverPanic = &recoverPanic
	return b
}

// Complete registers the webhooks. After an error none is registered. A path that is
// served already keeps its handler, and that is logged.
func (b *WebhookBuilder[T]) Complete() error {
	if !b.hasObject() {
		return errors.New("building webhooks: the object must be a non-nil pointer")
	}
	gvk, err := apiutil.GVKForObject(b.object, b.mgr.GetScheme())
	if err != nil {
		return fmt.Errorf("building webhooks for %T: %w", b.object, err)
	}
	if err := b.complete(gvk); err != nil {
		return fmt.Errorf("building webhooks for %s: %w", gvk.GroupKind(), err)
	}
	return nil
}

func (b *WebhookBuilder[T]) hasObject() bool {
	object := reflect.ValueOf(b.object)
	return object.Kind() == reflect.Pointer && !object.IsNil()
}

func (b *WebhookBuilder[T]) complete(gvk schema.GroupVersionKind) error {
	mutate, mutatePath, err := b.defaulter.resolve("Defaulter", "mutate", gvk)
	if err != nil {
		return err
	}
	validate, validatePath, err := b.validator.resolve("Validator", "validate", gvk)
	if err != nil {
		return err
	}
	if mutate != nil && validate != nil && mutatePath == validatePath {
		return fmt.Errorf("the defaulter and the validator can't share the path %s", mutatePath)
	}
	converts, err := b.prepareConversion(gvk.GroupKind())
	if err != nil {
		return err
	}

	b.serveAdmission(mutatePath, mutate, gvk)
	b.serveAdmission(validatePath, validate, gvk)
	if converts && !b.isServed(conversionPath) {
		b.mgr.GetWebhookServer().Register(conversionPath, conversion.NewWebhookHandler(b.mgr.GetScheme(), b.mgr.GetConverterRegistry()))
	}
	return nil
}

// resolve returns the route's webhook, which may be nil, and its path.
func (r admissionRoute) resolve(role, verb string, gvk schema.GroupVersionKind) (*admission.Webhook, string, error) {
	hook := cmp.Or(r.typed, r.untyped)
	switch {
	case r.typed != nil && r.untyped != nil:
		return nil, "", fmt.Errorf("use With%[1]s or WithCustom%[1]s, not both", role)
	case r.customPath == "":
		return hook, "/" + strings.Join([]string{verb, strings.ReplaceAll(gvk.Group, ".", "-"), gvk.Version, strings.ToLower(gvk.Kind)}, "-"), nil
	case hook == nil:
		return nil, "", fmt.Errorf("With%[1]sCustomPath needs With%[1]s", role)
	case !regexp.MustCompile(validWebhookPath).MatchString(r.customPath):
		return nil, "", fmt.Errorf("the path %q must be made of parts like /a-b_1", r.customPath)
	}
	return hook, r.customPath, nil
}

// prepareConversion reports whether the kind needs the conversion webhook.
func (b *WebhookBuilder[T]) prepareConversion(kind schema.GroupKind) (bool, error) {
	scheme, registry := b.mgr.GetScheme(), b.mgr.GetConverterRegistry()
	if b.newConverter != nil {
		converter, err := b.newConverter(scheme)
		if err != nil {
			return false, err
		}
		return true, registry.RegisterConverter(kind, converter)
	}
	if _, ok := registry.GetConverter(kind); ok {
		return true, nil
	}
	return conversion.IsConvertible(scheme, b.object)
}

func (b *WebhookBuilder[T]) serveAdmission(path string, hook *admission.Webhook, gvk schema.GroupVersionKind) {
	if hook == nil {
		return
	}
	if b.isServed(path) {
		b.mgr.GetLogger().Info("Not registering a webhook, because its path is served already", "path", path, "kind", gvk.Kind)
		return
	}
	hook.RecoverPanic, hook.WithContextFunc, hook.LogConstructor = b.recoverPanic, b.contextFunc, b.logConstructor
	if hook.LogConstructor == nil {
		hook.LogConstructor = admissionLogger(gvk)
	}
	b.mgr.GetWebhookServer().Register(path, hook)
}

func (b *WebhookBuilder[T]) isServed(path string) bool {
	mux := b.mgr.GetWebhookServer().WebhookMux()
	if mux == nil {
		return false
	}
	_, pattern := mux.Handler(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}})
	return pattern == path
}

// admissionLogger names the object under its kind, as a controller's logger does.
func admissionLogger(gvk schema.GroupVersionKind) func(logr.Logger, *admission.Request) logr.Logger {
	return func(base logr.Logger, req *admission.Request) logr.Logger {
		logger := base.WithValues("webhookGroup", gvk.Group, "webhookKind", gvk.Kind)
		if req == nil {
			return logger
		}
		return logger.WithValues(
			gvk.Kind, klog.KRef(req.Namespace, req.Name), "namespace", req.Namespace, "name", req.Name,
			"resource", req.Resource, "user", req.UserInfo.Username, "requestID", req.UID)
	}
}
