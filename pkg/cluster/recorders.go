package cluster

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	eventsv1client "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"

	"github.com/vane/vane/pkg/recorder"
)

// recorders owns client-go's two event broadcasters. Each costs goroutines and
// buffers from the moment it is made, so it is made for its first event.
type recorders struct {
	scheme     *runtime.Scheme
	log        logr.Logger
	coreClient *corev1client.CoreV1Client
	client     *eventsv1client.EventsV1Client
	borrowed   record.EventBroadcaster // the user's, if any

	ctx    context.Context // ends when recording stops
	cancel context.CancelFunc

	mu       sync.Mutex
	core     record.EventBroadcaster
	current  events.EventBroadcaster
	cleanups []func()
}

func newRecorders(config *rest.Config, o *Options) (*recorders, error) {
	r := &recorders{scheme: o.Scheme, log: o.Logger.WithName("events"), borrowed: o.EventBroadcaster}
	var err error
	if r.coreClient, err = corev1client.NewForConfigAndClient(config, o.HTTPClient); err != nil {
		return nil, err
	}
	if r.client, err = eventsv1client.NewForConfigAndClient(config, o.HTTPClient); err != nil {
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancel(logr.NewContext(context.Background(), r.log))
	return r, nil
}

func (r *recorders) GetEventRecorderFor(name string) record.EventRecorder {
	return coreRecorder{lazy[record.EventRecorder]{r.ctx, sync.OnceValues(func() (record.EventRecorder, bool) {
		return r.newCoreRecorder(name)
	})}}
}

func (r *recorders) GetEventRecorder(name string) recorder.EventRecorder {
	return eventRecorder{lazy[recorder.EventRecorder]{r.ctx, sync.OnceValues(func() (recorder.EventRecorder, bool) {
		return r.newRecorder(name)
	})}}
}

func (r *recorders) newCoreRecorder(name string) (record.EventRecorder, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return nil, false
	}
	if r.core == nil {
		if r.core = r.borrowed; r.core == nil {
			r.core = record.NewBroadcaster(record.WithContext(r.ctx))
			r.cleanups = append(r.cleanups, r.core.Shutdown)
		}
		sending := r.core.StartRecordingToSink(coreSink{r.ctx, r.coreClient})
		logging := r.core.StartEventWatcher(func(e *corev1.Event) {
			r.log.V(1).Info(e.Message, "type", e.Type, "object", e.InvolvedObject, "reason", e.Reason)
		})
		r.cleanups = append(r.cleanups, sending.Stop, logging.Stop)
	}
	return r.core.NewRecorder(r.scheme, corev1.EventSource{Component: name}).WithLogger(r.log), true
}

func (r *recorders) newRecorder(name string) (recorder.EventRecorder, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return nil, false
	}
	if r.current == nil {
		r.current = events.NewBroadcaster(&events.EventSinkImpl{Interface: r.client})
		r.cleanups = append(r.cleanups, r.current.Shutdown)
		if err := r.current.StartRecordingToSinkWithContext(r.ctx); err != nil {
			r.log.Error(err, "Events will not be sent")
		}
		if _, err := r.current.StartEventWatcher(r.logEvent); err != nil {
			r.log.Error(err, "Events will not be logged")
		}
	}
	annotating, ok := r.current.NewRecorder(r.scheme, name).WithLogger(r.log).(recorder.EventRecorder)
	if !ok {
		r.log.Error(nil, "Events will not be sent: this version of client-go cannot annotate them")
	}
	return annotating, ok
}

func (r *recorders) logEvent(obj runtime.Object) {
	if e, ok := obj.(*eventsv1.Event); ok {
		r.log.V(1).Info(e.Note, "type", e.Type, "object", e.Regarding, "action", e.Action, "reason", e.Reason)
	}
}

func (r *recorders) stopRecording() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancel()
	for _, cleanup := range r.cleanups {
		cleanup()
	}
	r.cleanups = nil
}

// lazy makes a recorder on first use, and withholds it once recording has stopped.
type lazy[R any] struct {
	recording context.Context
	once      func() (R, bool)
}

func (l lazy[R]) get() (R, bool) {
	r, ok := l.once()
	return r, ok && l.recording.Err() == nil
}

type coreRecorder struct{ lazy[record.EventRecorder] }

func (c coreRecorder) Event(obj runtime.Object, eventType, reason, message string) {
	if r, ok := c.get(); ok {
		r.Event(obj, eventType, reason, message)
	}
}

func (c coreRecorder) Eventf(obj runtime.Object, eventType, reason, format string, args ...any) {
	c.AnnotatedEventf(obj, nil, eventType, reason, format, args...)
}

func (c coreRecorder) AnnotatedEventf(obj runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	if r, ok := c.get(); ok {
		r.AnnotatedEventf(obj, annotations, eventType, reason, format, args...)
	}
}

type eventRecorder struct{ lazy[recorder.EventRecorder] }

func (e eventRecorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	e.AnnotatedEventf(regarding, related, nil, eventType, reason, action, note, args...)
}

func (e eventRecorder) AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, eventType, reason, action, note string, args ...any) {
	if r, ok := e.get(); ok {
		r.AnnotatedEventf(regarding, related, annotations, eventType, reason, action, note, args...)
	}
}

// coreSink writes core/v1 Events. Unlike client-go's sink, its requests end
// when recording stops.
type coreSink struct {
	ctx    context.Context
	client *corev1client.CoreV1Client
}

func (s coreSink) Create(e *corev1.Event) (*corev1.Event, error) {
	return s.client.Events(e.Namespace).Create(s.ctx, e, metav1.CreateOptions{})
}

func (s coreSink) Update(e *corev1.Event) (*corev1.Event, error) {
	return s.client.Events(e.Namespace).Update(s.ctx, e, metav1.UpdateOptions{})
}

func (s coreSink) Patch(e *corev1.Event, patch []byte) (*corev1.Event, error) {
	return s.client.Events(e.Namespace).Patch(s.ctx, e.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
}
