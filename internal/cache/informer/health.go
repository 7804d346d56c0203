package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
)

const (
	// refusalLifetime is how long reads get the server's last refusal. A later one makes the
	// reflector try again at once.
	refusalLifetime = 250 * time.Millisecond
	// forbiddenGrace is how long reads of a synced partition go on while its watch is forbidden.
	// An API server that has just started forbids all until its RBAC has synced.
	forbiddenGrace = 5 * time.Minute
	// firstListGrace is how long a read that nothing will retry waits for a first list that is denied.
	firstListGrace = 30 * time.Second
)

// errLeft ends a wait for a partition that was removed. Its successor, if any, is in place by then.
var errLeft = errors.New("the partition has left the cache")

// health is the state of a partition's watch. It is immutable, and only the reflector's
// goroutine replaces it.
type health struct {
	synced bool
	err    error // why the last attempt failed
	since  time.Time
	// denied is, if err is a denial, since when every attempt has met one.
	denied  time.Time
	changed chan struct{} // closed when this is replaced
	// recovered is closed when the watch next works, or ends. After the end it is nil.
	recovered chan struct{}
}

func (h *health) works() bool { return h.synced && h.err == nil }

func isDenial(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

func newHealth() *health {
	return &health{changed: make(chan struct{}), recovered: make(chan struct{})}
}

func (p *Partition) setHealth(synced bool, err error) {
	now, last := time.Now(), p.health.Load()
	next := &health{synced: synced, err: err, since: now, denied: now, changed: make(chan struct{}), recovered: last.recovered}
	if isDenial(last.err) {
		next.denied = last.denied
	}
	if err == nil {
		next.recovered = make(chan struct{})
		defer close(last.recovered)
	}
	p.health.Store(next)
	close(last.changed)
}

// endHealth says that the watch has ended, and so will never recover.
func (p *Partition) endHealth() {
	final := *p.health.Load()
	defer close(final.recovered)
	final.recovered = nil
	p.health.Store(&final)
}

// failsReads reports whether a read gets h's error instead of waiting or going ahead.
func (p *Partition) failsReads(ctx context.Context, h *health) bool {
	switch {
	case h.err == nil:
		return false
	case !h.synced:
		// A first list that the server rejects won't come soon. And a wait for one best-effort
		// partition would tie up the workers that the others need.
		return reflector.Refused(h.err) || reflector.Unsupported(h.err) || apierrors.IsUnauthorized(h.err) || p.BestEffort
	case apierrors.IsForbidden(h.err):
		// A permission that stays revoked leaves the partition stale for good.
		return time.Since(h.denied) >= forbiddenGrace && !p.inf.opts.inHandler(ctx)
	default:
		return apierrors.IsNotFound(h.err)
	}
}

// syncsWithout reports whether the informer syncs without a partition that has failed with err.
// A namespace may get its Role late or never, and the others must go on.
func (p *Partition) syncsWithout(err error) bool {
	return p.BestEffort && apierrors.IsForbidden(err) || p.absentAsAllowed(err)
}

// graceLeft returns how much longer a denied first list may be taken for a passing fault,
// such as a Role that comes a moment after the Pod.
func (p *Partition) graceLeft(h *health) time.Duration {
	if h.synced || p.BestEffort || !isDenial(h.err) {
		return 0
	}
	return firstListGrace - time.Since(h.denied)
}

// ready waits until the partition can be read. A patient caller also waits out graceLeft.
func (p *Partition) ready(ctx context.Context, patient bool) error {
	for asked := false; ; {
		var slow <-chan time.Time
		h := p.health.Load()
		if grace := p.graceLeft(h); patient && grace > 0 {
			slow = time.After(grace)
		} else if p.failsReads(ctx, h) {
			// A name is asked for again after any failure, as by a live read, unless the server is overloaded.
			mayHavePassed := reflector.Refused(h.err) || p.named != nil && !apierrors.IsTooManyRequests(h.err)
			if asked || !mayHavePassed || time.Since(h.since) < refusalLifetime {
				return p.explain(h.err)
			}
			asked = true
			if p.reflector.Hurry(); h.synced {
				slow = time.After(briefWait)
			}
		} else if h.synced {
			return nil
		}
		select {
		case <-h.changed:
		case <-slow:
		case <-p.left:
			return errLeft
		case <-p.inf.stopped:
			return p.inf.errStopped()
		case <-orBackground(ctx).Done():
			switch {
			case h.err == nil:
				return p.inf.errNotSynced(ctx, "")
			case p.failsReads(ctx, h):
				return p.explain(h.err)
			default:
				return p.inf.errNotSynced(ctx, ": "+p.explain(h.err).Error())
			}
		}
	}
}

// explain says what failed, and what to do about it. The result is never NotFound,
// which a reconciler would take for a deleted object.
func (p *Partition) explain(err error) error {
	resource, kind := p.Endpoint.Resource, p.inf.Kind()
	where, role, names := p.where(), "a ClusterRole", ""
	if p.Endpoint.Namespace != "" {
		role = "a Role there"
	}
	if p.named != nil {
		names = fmt.Sprintf(" resourceNames: [%q],", p.named.key.Name)
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the cache may not list and watch %s%s; grant this rule in %s: {apiGroups: [%q], resources: [%q],%s verbs: [\"list\", \"watch\"]}: %w",
			resource.GroupResource(), where, role, resource.Group, resource.Resource, names, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the server doesn't serve %s; is its CRD installed? %w", resource.GroupResource(),
			&meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}})
	default:
		return fmt.Errorf("listing and watching %s%s: %w", resource.GroupResource(), where, err)
	}
}

// where says which objects are watched, in words that follow those for their kind.
func (p *Partition) where() (text string) {
	if p.named != nil {
		text = fmt.Sprintf(" named %q", p.named.key.Name)
	}
	if p.Endpoint.Namespace != "" {
		text += fmt.Sprintf(" in namespace %q", p.Endpoint.Namespace)
	}
	return text
}

// AllowAbsence makes it no failure that the server doesn't serve the kind. The informer then
// drops its objects, keeps its handlers and indexes, and asks for the kind at a steady pace.
func (inf *Informer) AllowAbsence() {
	inf.optional.Store(true)
	for _, p := range inf.Partitions() {
		if p.absence() != nil {
			p.reflector.Hurry()
		}
	}
}

// Optional implements reflector.Sink.
func (p *Partition) Optional() bool { return p.inf.optional.Load() }

// absentAsAllowed reports whether err says that a kind is absent which is allowed to be.
func (p *Partition) absentAsAllowed(err error) bool { return p.Optional() && apierrors.IsNotFound(err) }

// absence returns the error of a read if the server has last said that it doesn't
// serve the kind, and nil otherwise.
func (p *Partition) absence() error {
	if err := p.health.Load().err; err != nil && apierrors.IsNotFound(err) {
		return p.explain(err)
	}
	return nil
}

// reportAbsence has the keys that have read the kind read it again. They then fail, and so are woken
// by its return. Otherwise one whose read came just before the absence would wait for ever.
func (p *Partition) reportAbsence() {
	scope := types.NamespacedName{Namespace: p.Endpoint.Namespace}
	if p.named != nil {
		scope = p.named.key
	}
	p.inf.mu.Lock()
	defer p.inf.mu.Unlock()
	p.inf.reportSkipped([]types.NamespacedName{scope})
}

// dropAbsentKind empties the partition of an absent kind, which is unsynced until it is listed again.
// Handlers hear nothing yet. A deleted CRD takes its objects first, with events, and what
// remains may well exist: the server answers the same for a version that isn't served.
func (p *Partition) dropAbsentKind(err error) {
	inf := p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	listed := p.health.Load().synced
	p.setHealth(false, err)
	if listed && !p.hasLeft() {
		if p.named != nil {
			p.named.missed.Store(true) // its next list is a first one again
		}
		nothing := p.store.BeginListing(true)
		for _, c := range nothing.Replace(p.store.Newest()) {
			p.lastKnown = append(p.lastKnown, c.Old)
			for _, v := range inf.currentViews() {
				v.undecodable.forget(c)
			}
		}
		inf.reportSkipped(nothing.Skipped())
		p.note("An optional kind is no longer served; its watch resumes when it is")
	}
	p.store.ForgetWrites()
	p.pending = false
	inf.checkSynced()
}

// reportReturn tells handlers what has become of the objects that they knew, once a kind that
// was absent has been listed again. The caller holds mu.
func (p *Partition) reportReturn() {
	var changes []store.Change
	for _, known := range p.lastKnown {
		if now := p.store.GetWatched(known.Key()); now == nil || !now.SameObject(known) {
			changes = append(changes, store.Change{Old: known, StateUnknown: true})
		} else if now.Version() != known.Version() {
			changes = append(changes, store.Change{Old: known, New: now})
		}
	}
	p.lastKnown = nil
	p.publish(changes, false)
}

// Absent reports whether the server has last said that it doesn't serve the kind.
func (inf *Informer) Absent() bool {
	return slices.ContainsFunc(inf.watches(), func(p *Partition) bool { return p.absence() != nil })
}
