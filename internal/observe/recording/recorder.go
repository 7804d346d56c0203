package recording

import (
	"cmp"
	"os"

	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/nilable"
)

// Recorder records events.k8s.io/v1 Events.
type Recorder struct {
	all                  *Recorders
	controller, instance string
}

// Recorder returns a recorder whose reporting controller is name, or as near to it as the server allows.
func (r *Recorders) Recorder(name string) *Recorder {
	controller := qualified(name)
	if controller != name {
		r.log.V(1).Info("A recorder's name is not a qualified name, so its events carry another", "name", name, "reportingController", controller)
	}
	host, _ := os.Hostname() // Without one, the controller's name has to do.
	return &Recorder{all: r, controller: controller, instance: instanceOf(controller, host)}
}

// Eventf records a formatted note. related may be nil.
func (c *Recorder) Eventf(regarding, related runtime.Object, eventType, reason, action, format string, args ...any) {
	c.AnnotatedEventf(regarding, related, nil, eventType, reason, action, format, args...)
}

// AnnotatedEventf is Eventf with annotations for the Event.
func (c *Recorder) AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, eventType, reason, action, format string, args ...any) {
	r, note := c.all, expand(format, args)
	subject, err := r.subject(regarding, eventType)
	if err != nil {
		r.log.Error(err, "Cannot record an event", "reason", reason, "note", note)
		return
	}
	r.log.V(1).Info(note, "type", eventType, "object", subject, "action", action, "reason", reason)
	now := r.clock.Now()
	event := &eventsv1.Event{
		ObjectMeta:          r.metadata(subject, annotations, now),
		EventTime:           metav1.NewMicroTime(now),
		Regarding:           subject,
		Type:                eventType,
		Reason:              fit(cmp.Or(reason, action, unknown), maxField),
		Action:              fit(cmp.Or(action, reason, unknown), maxField),
		Note:                fit(note, maxNote),
		ReportingController: c.controller,
		ReportingInstance:   c.instance,
	}
	if !nilable.IsNil(related) {
		if ref, err := r.refer(related); err != nil {
			r.log.Error(err, "Recording an event without its related object", "object", subject, "reason", reason)
		} else {
			event.Related = &ref
		}
	}
	r.series.add(event)
}
