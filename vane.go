// Package vane gathers the names that most operators need. Import it as ctrl:
//
//	import ctrl "github.com/vane/vane"
//
// An operator makes a manager with [NewManager], gives it controllers with
// [NewControllerManagedBy] and webhooks with [NewWebhookManagedBy], and starts
// it with the context of [SetupSignalHandler]. Each name here stands for one
// under pkg/, where the rest of the API is.
package vane

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client/config"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/manager/signals"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/scheme"
)

type (
	// Manager holds what an operator's parts share, and runs them.
	Manager = manager.Manager
	// Options configure a Manager.
	Options = manager.Options
	// Builder assembles a controller.
	Builder = builder.Builder

	// Request names the object to reconcile.
	Request = reconcile.Request
	// Result says whether and when to reconcile again.
	Result = reconcile.Result

	// GroupVersion names one version of an API group.
	GroupVersion = schema.GroupVersion
	// GroupResource names a resource, whatever its version.
	GroupResource = schema.GroupResource
	// ObjectMeta is the metadata of a stored object.
	ObjectMeta = metav1.ObjectMeta
	// TypeMeta is the API version and kind of an object.
	TypeMeta = metav1.TypeMeta

	// SchemeBuilder collects the Go types of one group and version.
	//
	// Deprecated: Use [runtime.NewSchemeBuilder], so that an API package
	// depends on apimachinery alone.
	SchemeBuilder = scheme.Builder
)

var (
	// NewManager returns a Manager for a cluster. See [manager.New].
	NewManager = manager.New
	// NewControllerManagedBy begins a controller that the manager will run.
	NewControllerManagedBy = builder.ControllerManagedBy
	// SetupSignalHandler returns a context that ends at SIGTERM or SIGINT.
	SetupSignalHandler = signals.SetupSignalHandler

	// GetConfig finds the cluster to talk to. See [config.GetConfig].
	GetConfig = config.GetConfig
	// GetConfigOrDie is GetConfig, but exits if that fails.
	GetConfigOrDie = config.GetConfigOrDie
	// RegisterFlags adds --kubeconfig to a flag set.
	RegisterFlags = config.RegisterFlags

	// CreateOrUpdate brings an object into the state that a function gives it.
	CreateOrUpdate = controllerutil.CreateOrUpdate
	// CreateOrPatch is CreateOrUpdate with patches, and covers the status too.
	CreateOrPatch = controllerutil.CreateOrPatch
	// SetControllerReference makes one object the controlling owner of another.
	SetControllerReference = controllerutil.SetControllerReference

	// Log is the root logger. It writes to what SetLogger is given.
	Log = log.Log
	// SetLogger says where logs go.
	SetLogger = log.SetLogger
	// LoggerFrom returns a context's logger. In a reconcile, it names the object.
	LoggerFrom = log.FromContext
	// LoggerInto returns a context that carries a logger.
	LoggerInto = log.IntoContext
)

// NewWebhookManagedBy begins the webhooks for obj's kind, on the manager's
// webhook server.
func NewWebhookManagedBy[T runtime.Object](mgr Manager, obj T) *builder.WebhookBuilder[T] {
	return builder.WebhookManagedBy(mgr, obj)
}
