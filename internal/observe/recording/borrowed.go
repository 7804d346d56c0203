package recording

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/record"

	"github.com/vane/vane/internal/backoff"
)

// settleTime is ample for a broadcaster to correlate one event.
const settleTime = 100 * time.Millisecond

// borrowed passes core Events through the user's broadcaster, so that its watchers see
// them and its correlator's options hold. It is that broadcaster's sink.
type borrowed struct {
	broadcaster record.EventBroadcaster
	writer      *coreWriter

	mu      sync.Mutex
	sending watch.Interface // nil until the first event
	barrier watch.Interface // is there only to be stopped
	drained bool
}

func (b *borrowed) add(e *corev1.Event, scheme *runtime.Scheme) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.drained {
		return
	}
	if b.sending == nil {
		b.sending = b.broadcaster.StartRecordingToSink(b)
		b.barrier = b.broadcaster.StartEventWatcher(func(*corev1.Event) {})
	}
	b.broadcaster.NewRecorder(scheme, e.Source).WithLogger(b.writer.log).
		AnnotatedEventf(&e.InvolvedObject, e.Annotations, e.Type, e.Reason, "%s", e.Message)
}

// drain leaves the broadcaster, and waits until the events in it have reached the outbox.
func (b *borrowed) drain(ctx context.Context) {
	b.mu.Lock()
	b.drained = true
	sending := b.sending
	b.mu.Unlock()
	if sending == nil {
		return
	}
	// A watcher's Stop costs it the events that are under way, but returns only when the others have them.
	b.barrier.Stop()
	sending.Stop()
	// Nothing tells when the last has been handled, since one that is filtered out never reaches the sink.
	// So wait until the queue stands still. It need not be empty: the user may have shut the broadcaster down.
	queue := sending.ResultChan()
	for left := len(queue); backoff.Sleep(ctx, settleTime) && len(queue) < left; {
		left = len(queue)
	}
}

func (b *borrowed) Create(e *corev1.Event) (*corev1.Event, error) { return b.Patch(e, nil) }

// Update is never called by client-go's broadcaster. For another, the whole Event serves as the patch.
func (b *borrowed) Update(e *corev1.Event) (*corev1.Event, error) {
	patch, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	return b.Patch(e, patch)
}

func (b *borrowed) Patch(e *corev1.Event, patch []byte) (*corev1.Event, error) {
	b.writer.put(e.DeepCopy(), patch)
	return e, nil
}
