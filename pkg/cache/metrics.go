package cache

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics"
)

var kindLabelNames = []string{"group", "version", "kind"}

func kindLabels(kind schema.GroupVersionKind) []string {
	return []string{kind.Group, kind.Version, kind.Kind}
}

func counterByKind(name, help string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, kindLabelNames)
}

var (
	watchErrors   = counterByKind("vane_cache_watch_errors_total", "Lists and watches that failed.")
	decodeErrors  = counterByKind("vane_cache_decode_errors_total", "Versions of objects that didn't fit their Go type.")
	handlerPanics = counterByKind("vane_cache_handler_panics_total", "Panics of handlers added directly to an informer.")

	objectsDesc     = prometheus.NewDesc("vane_cache_objects", "Cached objects.", kindLabelNames, nil)
	namesDesc       = prometheus.NewDesc("vane_cache_watched_names", "Single names that are watched, under ByName.", kindLabelNames, nil)
	undecodableDesc = prometheus.NewDesc("vane_cache_undecodable_objects", "Cached objects known not to fit their Go type.", kindLabelNames, nil)
	silenceDesc     = prometheus.NewDesc("vane_cache_seconds_since_last_contact",
		"Seconds since the kind's quietest watch heard from the server.", kindLabelNames, nil)

	runningCaches = &cacheCollector{}
)

func init() { metrics.Registry.MustRegister(watchErrors, decodeErrors, handlerPanics, runningCaches) }

// cacheCollector reports the informers of all running caches, by kind.
type cacheCollector struct {
	caches sync.Map // whose keys are *informerCache
}

func (*cacheCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- objectsDesc
	descs <- namesDesc
	descs <- undecodableDesc
	descs <- silenceDesc
}

func (cc *cacheCollector) Collect(out chan<- prometheus.Metric) {
	byKind := map[schema.GroupVersionKind]informer.Report{}
	for c := range cc.caches.Range {
		for _, inf := range c.(*informerCache).currentInformers() {
			r, total := inf.Report(), byKind[inf.Kind()]
			total.Objects += r.Objects
			total.Names += r.Names
			total.UndecodableKeys = append(total.UndecodableKeys, r.UndecodableKeys...)
			total.Silence = max(total.Silence, r.Silence)
			byKind[inf.Kind()] = total
		}
	}
	for kind, stats := range byKind {
		labels := kindLabels(kind)
		out <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, float64(stats.Objects), labels...)
		if stats.Names > 0 {
			out <- prometheus.MustNewConstMetric(namesDesc, prometheus.GaugeValue, float64(stats.Names), labels...)
		}
		out <- prometheus.MustNewConstMetric(undecodableDesc, prometheus.GaugeValue, float64(len(stats.UndecodableKeys)), labels...)
		out <- prometheus.MustNewConstMetric(silenceDesc, prometheus.GaugeValue, stats.Silence.Seconds(), labels...)
	}
}

func (inf *sharedInformer) errorReporter(t *decode.Type) func(context.Context, error) {
	return func(ctx context.Context, err error) {
		if inf.unused.Load() {
			// The program may never watch this kind. If it does, the next attempt is reported.
			log.FromContext(ctx).V(1).Info("Can't fill a cache ahead of the election", "kind", t.Kind().GroupKind().String(), "error", err)
			return
		}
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
