package bridge

import (
	"errors"
	"fmt"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/cache"

	vanecache "github.com/vane/vane/pkg/cache"
	vaneclient "github.com/vane/vane/pkg/client"
)

// Each conversion takes the fields that it knows out of its own copy of the
// options, and refuses what is left. So a field that a later controller-runtime
// adds can't be ignored.

func convertOptions(o cache.Options) (vanecache.Options, error) {
	namespaces, err := convertNamespaces("DefaultNamespaces", take(&o.DefaultNamespaces))
	out := vanecache.Options{
		HTTPClient:                   take(&o.HTTPClient),
		Scheme:                       take(&o.Scheme),
		Mapper:                       take(&o.Mapper),
		SyncPeriod:                   take(&o.SyncPeriod),
		ReaderFailOnMissingInformer:  take(&o.ReaderFailOnMissingInformer),
		DefaultNamespaces:            namespaces,
		DefaultLabelSelector:         take(&o.DefaultLabelSelector),
		DefaultFieldSelector:         take(&o.DefaultFieldSelector),
		DefaultTransform:             take(&o.DefaultTransform),
		DefaultWatchErrorHandler:     take(&o.DefaultWatchErrorHandler),
		DefaultUnsafeDisableDeepCopy: take(&o.DefaultUnsafeDisableDeepCopy),
		DefaultEnableWatchBookmarks:  take(&o.DefaultEnableWatchBookmarks),
		ByObject:                     map[vaneclient.Object]vanecache.ByObject{},
	}
	errs := []error{err}
	for obj, by := range take(&o.ByObject) {
		out.ByObject[obj], err = convertByObject(fmt.Sprintf("ByObject[%T].", obj), by)
		errs = append(errs, err)
	}
	return out, errors.Join(append(errs, refuseRest("", o))...)
}

func convertByObject(path string, o cache.ByObject) (vanecache.ByObject, error) {
	namespaces, err := convertNamespaces(path+"Namespaces", take(&o.Namespaces))
	out := vanecache.ByObject{
		Namespaces:            namespaces,
		Label:                 take(&o.Label),
		Field:                 take(&o.Field),
		Transform:             take(&o.Transform),
		UnsafeDisableDeepCopy: take(&o.UnsafeDisableDeepCopy),
		EnableWatchBookmarks:  take(&o.EnableWatchBookmarks),
		SyncPeriod:            take(&o.SyncPeriod),
	}
	return out, errors.Join(err, refuseRest(path, o))
}

// convertNamespaces keeps nil, which means the default, apart from empty, which means all.
func convertNamespaces(path string, namespaces map[string]cache.Config) (map[string]vanecache.Config, error) {
	if namespaces == nil {
		return nil, nil
	}
	out := make(map[string]vanecache.Config, len(namespaces))
	var errs []error
	for name, o := range namespaces {
		out[name] = vanecache.Config{
			LabelSelector:         take(&o.LabelSelector),
			FieldSelector:         take(&o.FieldSelector),
			Transform:             take(&o.Transform),
			UnsafeDisableDeepCopy: take(&o.UnsafeDisableDeepCopy),
			EnableWatchBookmarks:  take(&o.EnableWatchBookmarks),
			SyncPeriod:            take(&o.SyncPeriod),
		}
		errs = append(errs, refuseRest(fmt.Sprintf("%s[%q].", path, name), o))
	}
	return out, errors.Join(errs...)
}

func convertInformerOptions(opts []cache.InformerGetOption) vanecache.InformerGetOption {
	var o cache.InformerGetOptions
	for _, opt := range opts {
		opt(&o)
	}
	return func(out *vanecache.InformerGetOptions) { out.BlockUntilSynced = o.BlockUntilSynced }
}

// take returns a field's value, and clears the field.
func take[T any](field *T) T {
	var zero T
	value := *field
	*field = zero
	return value
}

func refuseRest[T cache.Options | cache.ByObject | cache.Config](path string, rest T) error {
	var errs []error
	for field, value := range reflect.ValueOf(rest).Fields() {
		if field.IsExported() && !value.IsZero() {
			errs = append(errs, fmt.Errorf(
				"bridge: Vane's cache can't honour cache.Options.%s%s: unset it, or keep controller-runtime's cache", path, field.Name))
		}
	}
	return errors.Join(errs...)
}
