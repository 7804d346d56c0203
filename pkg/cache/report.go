package cache

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/pkg/log"
)

// reportingOptions returns options that tie an informer to the log and the metrics.
func (c *informerCache) reportingOptions(t *decode.Type) informer.Options {
	return informer.Options{
		Type:          t,
		OnUndecodable: func() { decodeErrors.WithLabelValues(kindLabels(t.Kind())...).Inc() },
		OnPanic:       func() { handlerPanics.WithLabelValues(kindLabels(t.Kind())...).Inc() },
	}
}

func (inf *sharedInformer) errorReporter(t *decode.Type) func(context.Context, error) {
	return func(ctx context.Context, err error) {
		watchErrors.WithLabelValues(kindLabels(t.Kind())...).Inc()
		handler := *inf.onWatchError.Load()
		if handler == nil {
			log.FromContext(ctx).Error(err, "The watch failed, and will be tried again", "kind", t.Kind().GroupKind().String())
			return
		}
		example := t.New()
		t.SetKind(example)
		handler(ctx, toolscache.NewReflectorWithOptions(&toolscache.ListWatch{}, example, nil, toolscache.ReflectorOptions{Name: t.Kind().String()}), err)
	}
}
