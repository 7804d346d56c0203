// Package recording writes Kubernetes Events, of the core group and of events.k8s.io.
//
// It stands in for client-go's broadcasters, which can't be flushed, give up on a server
// that answers 503, and in events.k8s.io take a new note for a repeat of the last.
package recording

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	eventsv1client "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"

	"github.com/vane/vane/internal/nilable"
)

const (
	// flushTimeout is how long a stop waits for the events that are still to be written.
	flushTimeout = 5 * time.Second

	// The rate limit, which is client-go's. It holds for the core Events about
	// one object, and in events.k8s.io for the new notes on one topic.
	burst     = 25
	perSecond = 1.0 / 300
)

// Recorders hands out the recorders of one cluster, and writes what they record. It is
// safe for concurrent use, works from the moment it is made, and runs goroutines only
// while it has something to write.
type Recorders struct {
	scheme *runtime.Scheme
	log    logr.Logger
	clock  distinctClock

	core     *coreWriter
	borrowed *borrowed // nil unless the user has a broadcaster
	series   *seriesWriter
}

// New returns the recorders of a cluster. Core Events pass through broadcaster, unless it is nil.
func New(config *rest.Config, httpClient *http.Client, scheme *runtime.Scheme, broadcaster record.EventBroadcaster, log logr.Logger) (*Recorders, error) {
	coreClient, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	eventsClient, err := eventsv1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	r := &Recorders{scheme: scheme, log: log, series: newSeriesWriter(eventsClient, log)}
	r.core = newCoreWriter(coreClient, &r.clock, log)
	if broadcaster != nil {
		r.borrowed = &borrowed{broadcaster: broadcaster, writer: r.core}
	}
	return r, nil
}

// Stop writes what has been recorded, for flushTimeout at most and only until ctx ends.
// What is recorded from now on is dropped. Call it once.
func (r *Recorders) Stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	var flushes sync.WaitGroup
	flushes.Go(func() { r.series.stop(ctx) })
	if r.borrowed != nil {
		r.borrowed.drain(ctx)
	}
	r.core.outbox.flush(ctx)
	flushes.Wait()
}

// refer returns a reference that shares no memory with obj.
func (r *Recorders) refer(obj runtime.Object) (corev1.ObjectReference, error) {
	if nilable.IsNil(obj) {
		return corev1.ObjectReference{}, reference.ErrNilObject
	}
	ref, err := reference.GetReference(r.scheme, obj)
	if err != nil {
		return corev1.ObjectReference{}, fmt.Errorf("referring to a %T: %w", obj, err)
	}
	return *ref, nil
}

// subject returns the reference to an event's object, or why there can be no such event.
func (r *Recorders) subject(obj runtime.Object, eventType string) (corev1.ObjectReference, error) {
	if !util.ValidateEventType(eventType) {
		return corev1.ObjectReference{}, fmt.Errorf("its type is %q: use %q or %q", eventType, corev1.EventTypeNormal, corev1.EventTypeWarning)
	}
	return r.refer(obj)
}

// metadata returns that of a new Event about subject.
func (r *Recorders) metadata(subject corev1.ObjectReference, annotations map[string]string, now time.Time) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: subject.Namespace, Name: util.GenerateEventName(subject.Name, now.UnixNano())}
	if meta.Namespace == "" {
		meta.Namespace = metav1.NamespaceDefault
	}
	if problems := apivalidation.ValidateAnnotations(annotations, field.NewPath("annotations")); len(problems) > 0 {
		r.log.Error(problems.ToAggregate(), "Recording an event without its annotations", "object", subject)
		return meta
	}
	meta.Annotations = maps.Clone(annotations)
	return meta
}

// distinctClock never tells the same time twice, since an Event is named after its time.
type distinctClock struct {
	mu   sync.Mutex
	last int64
}

func (c *distinctClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.last = max(c.last+1, now.UnixNano())
	return now.Add(time.Duration(c.last - now.UnixNano()))
}

func (c *distinctClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
