package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/hooks"
)

// chooser picks the cluster in which a call acts.
type chooser func(context.Context) (*member, error)

var errNoCluster = errors.New("the fleet's client acts in the cluster that its context names, and this one names none: " +
	"pass on the context of a controller that is InFleet, or use fleet.WithClusterName or the fleet's ClientFor")

// fromContext is the chooser of the fleet's own client.
func (f *Fleet) fromContext(ctx context.Context) (*member, error) {
	name, known := hooks.MemberFrom(ctx)
	if m, ok := known.(*member); ok && m.fleet == f {
		return m.itself(ctx) // and not a successor of that name, which may be another cluster
	}
	if name == "" {
		return nil, errNoCluster
	}
	return f.member(name)
}

// call makes one call of a client. It ends do's context after the fleet's Timeout, and as soon as the
// cluster is silent or removed. What the cache can answer at once is answered all the same.
func (choose chooser) call(ctx context.Context, do func(context.Context, *member) error) error {
	m, err := choose(ctx)
	if err != nil {
		return err
	}
	if ctx == nil { // as operators' tests pass it to cached reads
		ctx = context.Background()
	}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	open, restored := m.connection.state()
	if open.Err() != nil {
		cancel(context.Cause(open))
	}
	// Nearly all calls return before the timer fires, and pay for no more than that.
	slow := min(hooks.SlowCall, m.timeout)
	timer := time.AfterFunc(slow, func() {
		defer m.noteSlowCall()()
		select {
		case <-limited.Done():
		case <-open.Done():
			cancel(context.Cause(open))
		case <-time.After(m.timeout - slow):
			cancel(fmt.Errorf("no answer within the fleet's Timeout of %s: %w", m.timeout, context.DeadlineExceeded))
		}
	})
	defer timer.Stop()

	err = do(limited, m)
	if err == nil || ctx.Err() != nil {
		return err
	}
	// A handler can't return the error. If an outage is behind it, its source goes over its objects after that.
	if _, own := hooks.MemberFrom(ctx); own == m && !apierrors.IsNotFound(err) {
		link.CallFailed(ctx, restored)
	}
	// Ours must not pass for the cancellation of the caller's own context, after which a reconciler may give up.
	if cause := cmp.Or(context.Cause(limited), context.Cause(open)); cause != nil && (errors.Is(err, context.Canceled) || errors.Is(err, cause)) {
		return fmt.Errorf("cluster %q: %w", m.name, cause)
	}
	return err
}
