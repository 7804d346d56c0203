package informer

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

var labelsPackage = reflect.TypeFor[labels.Set]().PkgPath()

// IsCustom reports whether a selector is of the user's own type. Its Matches may say
// what its Requirements can't, such as "or", so no index of labels is of use for it.
func IsCustom(selector labels.Selector) bool {
	return selector != nil && reflect.TypeOf(selector).PkgPath() != labelsPackage
}

// matching filters records in place.
func matching(records []*store.Record, selector labels.Selector) []*store.Record {
	return slices.DeleteFunc(records, func(r *store.Record) bool {
		var set labels.Set
		r.Scan(func(meta *raw.Meta) { set = labelSet(meta) })
		return !selector.Matches(set)
	})
}

func labelSet(meta *raw.Meta) labels.Set {
	set := make(labels.Set, len(meta.Labels))
	for _, label := range meta.Labels {
		set[string(label.Key)] = string(label.Value)
	}
	return set
}
