package source

import (
	"cmp"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/embedded"
	"github.com/vane/vane/internal/nilable"
)

// SetRole names the builder's method that made the source, for the causes of reconciles.
func (k *kind[object, request]) SetRole(role string) { k.role = role }

func (k *kind[object, request]) Describe() schedule.Source {
	w := schedule.Source{Name: cmp.Or(k.role, "source.Kind")}
	if nilable.IsNil(k.obj) || nilable.IsNil(k.cache) {
		return w
	}
	w.Kind.Kind = kindName(k.obj)
	if cache, ok := embedded.Find[change.Cache](k.cache); ok {
		if topic, err := cache.TopicOf(k.obj); err == nil {
			w.Kind = topic.Kind()
		}
	}
	return w
}

func (*channel[object, request]) Describe() schedule.Source {
	return schedule.Source{Name: "source.Channel"}
}
