package cache

import (
	"context"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/shrink"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics"
)

// byCluster is one metric in its two forms. Only a cluster that has a name gets the label "cluster".
type byCluster[T any] struct{ unnamed, named T }

var (
	unnamedLabels = []string{"group", "version", "kind"}
	namedLabels   = []string{"group", "version", "kind", "cluster"}
)

// of returns the form that a cluster has, and the values of its labels.
func (m byCluster[T]) of(cluster string, kind schema.GroupVersionKind) (T, []string) {
	if cluster == "" {
		return m.unnamed, []string{kind.Group, kind.Version, kind.Kind}
	}
	return m.named, []string{kind.Group, kind.Version, kind.Kind, cluster}
}

type (
	counter = byCluster[*prometheus.CounterVec]
	gauge   = byCluster[*prometheus.Desc]
)

func newCounter(name, help string) counter {
	opts := prometheus.CounterOpts{Name: name, Help: help}
	return counter{prometheus.NewCounterVec(opts, unnamedLabels), prometheus.NewCounterVec(opts, namedLabels)}
}

func newGauge(name, help string) gauge {
	return gauge{prometheus.NewDesc(name, help, unnamedLabels, nil), prometheus.NewDesc(name, help, namedLabels, nil)}
}

var (
	watchErrors   = newCounter("vane_cache_watch_errors_total", "Lists and watches that failed.")
	decodeErrors  = newCounter("vane_cache_decode_errors_total", "Versions of objects that didn't fit their Go type.")
	handlerPanics = newCounter("vane_cache_handler_panics_total", "Panics of handlers added directly to an informer.")
	serverReads   = newCounter("vane_cache_server_reads_total", "Reads that the API server answered, since they went beyond this replica's namespaces.")
	counters      = []counter{watchErrors, decodeErrors, handlerPanics, serverReads}

	objectsGauge     = newGauge("vane_cache_objects", "Cached objects.")
	namesGauge       = newGauge("vane_cache_watched_names", "Single names that are watched, under ByName.")
	undecodableGauge = newGauge("vane_cache_undecodable_objects", "Cached objects known not to fit their Go type.")
	silenceGauge     = newGauge("vane_cache_seconds_since_last_contact", "Seconds since the kind's quietest watch heard from the server.")

	runningCaches = &cacheCollector{}
)

func init() { metrics.Registry.MustRegister(runningCaches) }

// cacheCollector reports the informers of all running caches, by cluster and kind. A named
// cluster has series only while a cache of that name runs.
type cacheCollector struct {
	mu     sync.Mutex                           // is taken under a cache's mu
	caches shrink.Map[string, []*informerCache] // by the cluster's name. A slice is replaced, never changed
}

func (cc *cacheCollector) add(c *informerCache) {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	cc.caches.Set(c.clusterName, append(slices.Clip(cc.caches.Get(c.clusterName)), c))
}

func (cc *cacheCollector) remove(c *informerCache) {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(cc.caches.Get(c.clusterName)), func(other *informerCache) bool { return other == c })
	if len(others) > 0 {
		cc.caches.Set(c.clusterName, others)
		return
	}
	cc.caches.Delete(c.clusterName)
	for _, m := range counters {
		m.named.DeletePartialMatch(prometheus.Labels{"cluster": c.clusterName})
	}
}

func (cc *cacheCollector) count(m counter, cluster string, kind schema.GroupVersionKind) {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	// A cache can still be read when it has stopped.
	if cluster == "" || cc.caches.Get(cluster) != nil {
		vector, labels := m.of(cluster, kind)
		vector.WithLabelValues(labels...).Inc()
	}
}

func (cc *cacheCollector) running() [][]*informerCache {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	return slices.Collect(cc.caches.Values())
}

// Describe tells only of the unnamed forms. A registry refuses to register one name with two
// sets of labels, but gathers both.
func (*cacheCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, m := range counters {
		m.unnamed.Describe(descs)
	}
	for _, m := range []gauge{objectsGauge, namesGauge, undecodableGauge, silenceGauge} {
		descs <- m.unnamed
	}
}

func (cc *cacheCollector) Collect(out chan<- prometheus.Metric) {
	for _, m := range counters {
		m.unnamed.Collect(out)
		m.named.Collect(out)
	}
	for _, caches := range cc.running() {
		for kind, total := range reportsByKind(caches) {
			send := func(m gauge, value float64) {
				desc, labels := m.of(caches[0].clusterName, kind)
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
			}
			send(objectsGauge, float64(total.Objects))
			if total.Names > 0 {
				send(namesGauge, float64(total.Names))
			}
			send(undecodableGauge, float64(len(total.UndecodableKeys)))
			send(silenceGauge, total.Silence.Seconds())
		}
	}
}

func reportsByKind(caches []*informerCache) map[schema.GroupVersionKind]informer.Report {
	byKind := map[schema.GroupVersionKind]informer.Report{}
	for _, c := range caches {
		for _, inf := range c.currentInformers() {
			r, total := inf.Report(), byKind[inf.Kind()]
			total.Objects += r.Objects
			total.Names += r.Names
			total.UndecodableKeys = append(total.UndecodableKeys, r.UndecodableKeys...)
			total.Silence = max(total.Silence, r.Silence)
			byKind[inf.Kind()] = total
		}
	}
	return byKind
}

func (inf *sharedInformer) errorReporter(cluster string, t *decode.Type) func(context.Context, error) {
	return func(ctx context.Context, err error) {
		if inf.unused.Load() {
			// The program may never watch this kind. If it does, the next attempt is reported.
			log.FromContext(ctx).V(1).Info("Can't fill a cache ahead of the election", "kind", t.Kind().GroupKind().String(), "error", err)
			return
		}
		runningCaches.count(watchErrors, cluster, t.Kind())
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
