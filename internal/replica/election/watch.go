package election

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/backoff"
)

const (
	// watchLifetime bounds the time for which a watch that has gone silent is trusted.
	watchLifetime = 5 * time.Minute
	// forbiddenPause is how soon a permission that is granted later takes effect.
	forbiddenPause = time.Minute
)

// watchLease signals each change of the Lease until ctx ends. A signal only brings the
// next read forward, so a watch that lags, fails or is forbidden costs time, never safety.
func (e *Elector) watchLease(ctx context.Context, changed chan<- struct{}) {
	for told := false; ; {
		began := time.Now()
		pause := e.candidate.timing.RetryPeriod
		if err := e.followLease(ctx, changed); apierrors.IsForbidden(err) {
			if pause = max(pause, forbiddenPause); !told {
				told = true
				e.log.Info("Polling the lease; grant \"watch\" on leases for a faster hand-over")
			}
		} else if err != nil && ctx.Err() == nil {
			e.log.V(1).Info("Could not watch the lease; polling meanwhile", "error", err)
		}
		if !backoff.Sleep(ctx, pause-time.Since(began)) {
			return
		}
	}
}

// followLease serves one watch, whose first event is the Lease as it is.
func (e *Elector) followLease(ctx context.Context, changed chan<- struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()
	meta := e.lease.LeaseMeta
	w, err := e.lease.Client.Leases(meta.Namespace).Watch(ctx, metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector("metadata.name", meta.Name).String(),
		ResourceVersion: "0",
	})
	if err != nil {
		return err
	}
	defer w.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case event, open := <-w.ResultChan():
			if !open {
				return nil
			}
			if event.Type == watch.Error {
				return apierrors.FromObject(event.Object)
			}
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
