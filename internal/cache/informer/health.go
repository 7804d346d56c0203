package informer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/reflector"
)

const (
	// refusalLifetime is how long a refusal answers reads before one asks the server again.
	refusalLifetime = 250 * time.Millisecond
	// An API server that has just started forbids all until its RBAC has synced.
	defaultRefusalGrace = 5 * time.Minute
)

// health is the state of a partition's watch. It is immutable, and only the reflector's
// goroutine replaces it.
type health struct {
	synced bool
	err    error // why the last attempt failed
	since  time.Time
	// forbidden is, if err is Forbidden, since when every attempt has been.
	forbidden time.Time
	changed   chan struct{} // closed when this is replaced
	// recovered is closed when the watch next works, or ends. After the end it is nil.
	recovered chan struct{}
}

func newHealth() *health {
	return &health{changed: make(chan struct{}), recovered: make(chan struct{})}
}

func (s *Partition) setHealth(synced bool, err error) {
	now, last := time.Now(), s.health.Load()
	next := &health{synced: synced, err: err, since: now, forbidden: now, changed: make(chan struct{}), recovered: last.recovered}
	if apierrors.IsForbidden(last.err) {
		next.forbidden = last.forbidden
	}
	if err == nil {
		next.recovered = make(chan struct{})
		defer close(last.recovered)
	}
	s.health.Store(next)
	close(last.changed)
}

// endHealth says that the watch has ended, and so will never recover.
func (s *Partition) endHealth() {
	final := *s.health.Load()
	defer close(final.recovered)
	final.recovered = nil
	s.health.Store(&final)
}

// failsReads reports whether a read gets h's error instead of waiting or going ahead.
func (s *Partition) failsReads(ctx context.Context, h *health) bool {
	switch {
	case h.err == nil:
		return false
	case !h.synced:
		// Waiting for a first list is in vain if the request is at fault, and in one of
		// many selected namespaces it would tie up the workers of all.
		return reflector.Refused(h.err) || reflector.Unsupported(h.err) || apierrors.IsUnauthorized(h.err) || s.inf.opts.Namespaces != nil
	case apierrors.IsForbidden(h.err):
		// A permission that stays revoked leaves the partition stale for good.
		return time.Since(h.forbidden) >= cmp.Or(s.RefusalGrace, defaultRefusalGrace) && !change.InHandler(ctx)
	default:
		return apierrors.IsNotFound(h.err)
	}
}

// ready waits until the partition can be read.
func (s *Partition) ready(ctx context.Context) error {
	for asked := false; ; asked = true {
		var slow <-chan time.Time
		h := s.health.Load()
		if s.failsReads(ctx, h) {
			if asked || !reflector.Refused(h.err) || time.Since(h.since) < refusalLifetime {
				return s.explain(h.err)
			}
			if s.reflector.Hurry(); h.synced {
				slow = time.After(briefWait)
			}
		} else if h.synced {
			return nil
		}
		select {
		case <-h.changed:
		case <-slow:
		case <-s.left:
			return errLeft
		case <-s.inf.stopped:
			return s.inf.errStopped()
		case <-orBackground(ctx).Done():
			switch {
			case h.err == nil:
				return s.inf.errNotSynced(ctx, "")
			case s.failsReads(ctx, h):
				return s.explain(h.err)
			default:
				return s.inf.errNotSynced(ctx, ": "+s.explain(h.err).Error())
			}
		}
	}
}

// explain says what failed, and what to do about it. The result is never NotFound,
// which a reconciler would take for a deleted object.
func (s *Partition) explain(err error) error {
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
