package cache

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// AllNamespaces, as a key in a map of namespaces, stands for every namespace that
// has no entry of its own.
const AllNamespaces = metav1.NamespaceAll

// Options configure a cache.
//
// A setting for a kind in a namespace is the first that is not nil of:
// ByObject.Namespaces, ByObject, DefaultNamespaces, and the Default fields here.
type Options struct {
	// HTTPClient makes the requests. If nil, one is made from the rest.Config.
	HTTPClient *http.Client
	// Scheme maps Go types to kinds. If nil, it is client-go's.
	Scheme *runtime.Scheme
	// Mapper maps kinds to resources. If nil, it asks the server.
	Mapper meta.RESTMapper

	// SyncPeriod is how often handlers get an update for every cached object, with
	// equal old and new states: 10 hours if nil, never if zero, and varied by a
	// tenth. A resync doesn't contact the server.
	SyncPeriod *time.Duration

	// ReaderFailOnMissingInformer makes a read of a kind that has no informer return
	// *ErrResourceNotCached instead of starting one.
	ReaderFailOnMissingInformer bool

	// DefaultNamespaces limits the cache to these namespaces, with one watch each.
	// It doesn't apply to cluster-scoped kinds.
	DefaultNamespaces map[string]Config

	// NamespaceSelector limits the cache to the namespaces whose labels match, with
	// one watch each. They join and leave while it runs. The account needs to list and
	// watch Namespaces, and otherwise only Roles in the selected ones.
	//
	// Handlers get a create for each object of a namespace that joins, and nothing when
	// one leaves. A read outside the selection fails, and never with NotFound.
	//
	// It can't be combined with DefaultNamespaces, and doesn't apply to cluster-scoped
	// kinds or to those with ByObject.Namespaces.
	//
	// A label takes effect when the watch of Namespaces delivers it, even if this program wrote it.
	// No delete is sent for what was deleted while a namespace was out. While a namespace lacks its
	// Role, a List of all returns the others' items and an error. With a handler's context it has
	// no such error.
	NamespaceSelector labels.Selector

	// DefaultLabelSelector limits the cache to the objects with matching labels.
	DefaultLabelSelector labels.Selector
	// DefaultFieldSelector limits the cache by fields that the server can select on.
	DefaultFieldSelector fields.Selector
	// DefaultTransform is the default of Config.Transform.
	DefaultTransform toolscache.TransformFunc
	// DefaultUnsafeDisableDeepCopy is the default of Config.UnsafeDisableDeepCopy.
	DefaultUnsafeDisableDeepCopy *bool
	// DefaultEnableWatchBookmarks is the default of Config.EnableWatchBookmarks.
	DefaultEnableWatchBookmarks *bool

	// DefaultWatchErrorHandler is called, in place of logging, when a list or watch
	// fails. The reflector that it gets only names the kind, and must not be run.
	DefaultWatchErrorHandler toolscache.WatchErrorHandlerWithContext

	// ByObject holds settings for single kinds. They apply to the typed,
	// unstructured and metadata-only forms of the kind alike, in one API version.
	ByObject map[client.Object]ByObject

	// NewInformer must be nil, or New fails: Vane's informers hold compact bytes, and
	// can't be replaced by client-go's. The error names what to use instead.
	NewInformer func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

	// Hooks ties the cache to the cluster or manager that makes it, which sets this
	// field. A NewCache function passes it on with the rest.
	Hooks *hooks.Cluster
}

// ByObject holds the settings of one kind. A nil field takes the default.
type ByObject struct {
	// Namespaces limits the kind to these namespaces. Nil means DefaultNamespaces or
	// NamespaceSelector, and an empty map means all. It must be nil for a cluster-scoped kind.
	Namespaces map[string]Config

	// Label and Field limit the cache to the matching objects.
	Label labels.Selector
	Field fields.Selector

	// ByName caches only the objects that are read. A Get starts a watch of its one name,
	// which lasts while a tracked key depends on it, and a minute or two after any other
	// read. The account needs to list and watch only those resourceNames.
	//
	// If the kind has a selector, what that matches is watched as a whole, and serves Lists,
	// handlers and indexes as it does without ByName. A Get that misses it goes by name.
	// Without a selector, a List, a handler and an index are errors.
	//
	// Names keep to the cache's namespaces and transforms, and their number has no limit. Each
	// costs the server one open watch, and a connection behind a proxy without HTTP/2. If a name's
	// first list fails, its Get fails at once, also outside a reconcile.
	ByName bool

	// KeepWhole has every replica cache the kind in all namespaces, in spite of the manager's
	// ShardByNamespace. Set it for a kind whose events wake keys in other namespaces.
	KeepWhole bool

	// These are as in Config.
	Transform             toolscache.TransformFunc
	UnsafeDisableDeepCopy *bool
	EnableWatchBookmarks  *bool
	SyncPeriod            *time.Duration
}

// Config holds the settings of one watch. A nil field takes the default.
type Config struct {
	// LabelSelector and FieldSelector limit the cache to the matching objects. Any
	// other reads as NotFound, except with ByObject.ByName. Everything() overrides a default.
	LabelSelector labels.Selector
	FieldSelector fields.Selector

	// Transform changes each object before it is cached. It may be called from
	// several goroutines. An object on which it fails counts as undecodable.
	// It must not read or write its own kind, which may deadlock. A result that its encoding
	// can't reproduce, as with a field tagged json:"-", is kept decoded and takes that memory.
	Transform toolscache.TransformFunc

	// UnsafeDisableDeepCopy makes reads share one decoded object, which the cache
	// keeps until it has gone unread for a minute or two. Repeated reads are faster
	// for it, at the price of that memory. Copy such an object before changing it.
	UnsafeDisableDeepCopy *bool

	// EnableWatchBookmarks, true if nil, lets a quiet watch resume without a relist.
	// Streaming lists need it too.
	EnableWatchBookmarks *bool

	// SyncPeriod is as in Options.
	SyncPeriod *time.Duration
}

// TransformStripManagedFields returns a transform that drops managedFields. The cache
// recognises it, and applies it without decoding.
func TransformStripManagedFields() toolscache.TransformFunc { return stripManagedFields }

func stripManagedFields(in any) (any, error) {
	if obj, ok := in.(metav1.Object); ok {
		obj.SetManagedFields(nil)
	}
	return in, nil
}
