package informer

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vane/vane/internal/reflector"
)

// refusalLifetime is how long a refusal answers reads before one asks the server again.
const refusalLifetime = 250 * time.Millisecond

// health is the state of a shard's watch. It is immutable, and only the reflector's
// goroutine replaces it.
type health struct {
	synced  bool
	err     error // why the last attempt failed
	since   time.Time
	changed chan struct{} // closed when this is replaced
}

func (s *shard) setHealth(synced bool, err error) {
	close(s.health.Swap(&health{synced: synced, err: err, since: time.Now(), changed: make(chan struct{})}).changed)
}

// ready waits until the shard can be read. A shard that has lost its connection can,
// and one that the server refuses can't: it would go stale for good.
func (s *shard) ready(ctx context.Context) error {
	for asked := false; ; asked = true {
		h := s.health.Load()
		if h.err != nil && reflector.Refused(h.err) {
			if asked || time.Since(h.since) < refusalLifetime {
				return s.explain(h.err)
			}
			s.reflector.Hurry()
		} else if h.synced {
			return nil
		}
		select {
		case <-h.changed:
		case <-s.inf.stopped:
			return fmt.Errorf("%s can't be read: %w", s.inf.Kind().Kind, errStopped)
		case <-ctx.Done():
			if h.err != nil && reflector.Refused(h.err) {
				return s.explain(h.err)
			}
			message := fmt.Sprintf("the cache of %s has not synced", s.inf.Kind().Kind)
			if h.err != nil {
				message += ": " + s.explain(h.err).Error()
			}
			return fmt.Errorf("%w: %w", apierrors.NewTimeoutError(message, 0), ctx.Err())
		}
	}
}

// explain says what failed, and what to do about it. The result is never NotFound,
// which a reconciler would take for a deleted object.
func (s *shard) explain(err error) error {
	resource, kind := s.Endpoint.Resource, s.inf.Kind()
	where, role := "", "a ClusterRole"
	if s.Endpoint.Namespace != "" {
		where, role = fmt.Sprintf(" in namespace %q", s.Endpoint.Namespace), "a Role there"
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the cache may not list and watch %s%s; grant this rule in %s: {apiGroups: [%q], resources: [%q], verbs: [\"list\", \"watch\"]}: %w",
			resource.GroupResource(), where, role, resource.Group, resource.Resource, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the server doesn't serve %s; is its CRD installed? %w", resource.GroupResource(),
			&meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}})
	default:
		return fmt.Errorf("listing and watching %s%s: %w", resource.GroupResource(), where, err)
	}
}
