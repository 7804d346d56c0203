package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
)

// newCache is nil for the library's own cache.
var newCache cache.NewCacheFunc

// operator reconciles one kind, by reading each object once.
type operator struct {
	settings protocol.Settings
	kind     kind
	progress *meter.Progress
	tap      *tap
	scheme   *runtime.Scheme
	meter    *meter.Meter

	// These are set by start.
	client  client.Client
	indexer client.FieldIndexer
}

type kind struct {
	object func() client.Object
	list   func() client.ObjectList
}

var kinds = map[string]kind{
	protocol.Pods: {
		func() client.Object { return &corev1.Pod{} },
		func() client.ObjectList { return &corev1.PodList{} },
	},
	protocol.Shards: {
		func() client.Object { return &api.Shard{} },
		func() client.ObjectList { return &api.ShardList{} },
	},
	protocol.Secrets: {
		func() client.Object { return &corev1.Secret{} },
		func() client.ObjectList { return &corev1.SecretList{} },
	},
	protocol.ConfigMaps: {
		func() client.Object { return &corev1.ConfigMap{} },
		func() client.ObjectList { return &corev1.ConfigMapList{} },
	},
}

func newOperator(m *meter.Meter) (*operator, error) {
	settings := m.Settings
	k, ok := kinds[settings.Resource]
	if !ok {
		return nil, fmt.Errorf("unknown resource %q", settings.Resource)
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), api.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if settings.Unstructured {
		gvk, err := apiutil.GVKForObject(k.object(), scheme)
		if err != nil {
			return nil, err
		}
		k = kind{object: func() client.Object {
			u := &unstructured.Unstructured{}
			u.SetGroupVersionKind(gvk)
			return u
		}}
	}
	return &operator{
		meter:    m,
		scheme:   scheme,
		settings: settings,
		kind:     k,
		progress: meter.NewProgress(settings.Keys),
		tap:      &tap{resource: settings.Resource, refuseStreams: settings.Paged},
	}, nil
}

// start returns the CPU time from before the manager exists until each object
// has been reconciled. The manager runs on until the process ends.
func (o *operator) start(ctx context.Context) (float64, error) {
	began := meter.CPUTime()
	mgr, err := o.newManager()
	if err != nil {
		return 0, err
	}
	go func() { o.progress.Fail(errors.Join(errors.New("the manager stopped"), mgr.Start(ctx))) }()
	if err := o.progress.Await(len(o.settings.Keys)); err != nil {
		return 0, err
	}
	spent := meter.CPUTime() - began
	if o.settings.Paged && o.tap.lists.Load() == 0 {
		return 0, errors.New("the cache filled without a plain list")
	}
	return float64(spent), nil
}

func (o *operator) newManager() (ctrl.Manager, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	if o.settings.Paged || o.settings.Cuttable {
		config.Wrap(o.tap.wrap)
	}
	options := ctrl.Options{Scheme: o.scheme, NewCache: newCache, Metrics: metricsserver.Options{BindAddress: "0"}}
	if o.settings.StripManagedFields {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	}
	if o.settings.DisableDeepCopy {
		options.Cache.DefaultUnsafeDisableDeepCopy = new(true)
	}
	if o.settings.Unstructured {
		options.Client.Cache = &client.CacheOptions{Unstructured: true}
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	o.client, o.indexer = mgr.GetClient(), mgr.GetFieldIndexer()

	b := ctrl.NewControllerManagedBy(mgr).For(o.kind.object())
	if o.settings.Predicate {
		b = b.WithEventFilter(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return e.ObjectOld.GetResourceVersion() != e.ObjectNew.GetResourceVersion()
		}})
	}
	return mgr, b.Complete(o)
}

// Reconcile does the least that a reconciler does: one Get.
func (o *operator) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	obj := o.kind.object()
	if err := o.client.Get(ctx, req.NamespacedName, obj); err != nil {
		o.progress.Fail(err)
		return ctrl.Result{}, err
	}
	o.progress.Saw(req.NamespacedName, obj.GetResourceVersion())
	return ctrl.Result{}, nil
}
