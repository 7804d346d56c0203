package recording

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
)

// CoreRecorder records core/v1 Events.
type CoreRecorder struct {
	all    *Recorders
	source corev1.EventSource
}

// Core returns a recorder whose source component is name.
func (r *Recorders) Core(name string) *CoreRecorder {
	return &CoreRecorder{all: r, source: corev1.EventSource{Component: name}}
}

// Event records message as it is.
func (c *CoreRecorder) Event(obj runtime.Object, eventType, reason, message string) {
	c.record(obj, nil, eventType, reason, message)
}

// Eventf records a formatted message.
func (c *CoreRecorder) Eventf(obj runtime.Object, eventType, reason, format string, args ...any) {
	c.record(obj, nil, eventType, reason, expand(format, args))
}

// AnnotatedEventf is Eventf with annotations for the Event.
func (c *CoreRecorder) AnnotatedEventf(obj runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	c.record(obj, annotations, eventType, reason, expand(format, args))
}

func (c *CoreRecorder) record(obj runtime.Object, annotations map[string]string, eventType, reason, message string) {
	r := c.all
	subject, err := r.subject(obj, eventType)
	if err != nil {
		r.log.Error(err, "Cannot record an event", "reason", reason, "note", message)
		return
	}
	r.log.V(1).Info(message, "type", eventType, "object", subject, "reason", reason)
	now := metav1.NewTime(r.clock.Now())
	event := &corev1.Event{
		ObjectMeta:          r.metadata(subject, annotations, now.Time),
		InvolvedObject:      subject,
		Type:                eventType,
		Reason:              fit(reason, maxMessage),
		Message:             fit(message, maxMessage),
		Source:              c.source,
		ReportingController: c.source.Component,
		Count:               1,
		FirstTimestamp:      now,
		LastTimestamp:       now,
	}
	if r.borrowed != nil {
		r.borrowed.add(event, r.scheme)
		return
	}
	r.core.add(event)
}

// coreWriter leaves it to client-go's correlator to count repeats, combine similar events and limit their rate.
type coreWriter struct {
	client corev1client.EventsGetter
	log    logr.Logger
	outbox *outbox

	mu         sync.Mutex // has the counts of one Event reach the outbox in order
	correlator *record.EventCorrelator
}

func newCoreWriter(client corev1client.EventsGetter, clock clock.PassiveClock, log logr.Logger) *coreWriter {
	return &coreWriter{
		client: client,
		log:    log,
		// One sender keeps the order, which these Events' times in whole seconds don't tell.
		outbox: newOutbox(1, log),
		// Combined events overwrite each other's message, so none is combined within the burst.
		correlator: record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
			Clock: clock, BurstSize: burst, QPS: perSecond, MaxEvents: burst + 1,
		}),
	}
}

func (c *coreWriter) add(event *corev1.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch result, err := c.correlator.EventCorrelate(event); {
	case err != nil:
		c.log.Error(err, "Cannot record an event", "reason", event.Reason, "note", event.Message)
	case !result.Skip:
		c.put(result.Event, result.Patch)
	}
}

// put takes an event that has been correlated, and its patch if it is a repeat.
func (c *coreWriter) put(event *corev1.Event, patch []byte) {
	w := &write{
		name:    types.NamespacedName{Namespace: event.Namespace, Name: event.Name},
		size:    event.Size() + len(patch),
		subject: &event.InvolvedObject, reason: event.Reason, note: event.Message,
		create: func(ctx context.Context) error {
			_, err := c.client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
			return err
		},
	}
	if patch != nil {
		w.patch = func(ctx context.Context) error {
			_, err := c.client.Events(event.Namespace).Patch(ctx, event.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			return err
		}
	}
	c.outbox.put(w)
}
