package sharding

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/election"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/replica/mirror"
)

// Config is what a Group takes from its manager.
type Config struct {
	Leases     coordinationclient.LeaseInterface
	Namespace  string
	ElectionID string
	// Controller names the one whose keys are divided. With ByNamespace it has no meaning.
	Controller string
	// ByNamespace, unless it is nil, has the Group divide namespaces for all controllers.
	ByNamespace *Namespaces
	// Identity names this replica to people who look at its Lease.
	Identity string
	Timing   election.Timing
	// ReservedUntil returns the time before which only replicas that shard the controller
	// can lead. It is nil if the election can't promise that.
	ReservedUntil func() time.Time
	// Caches returns those that must show the writes of a slot's last holder before it opens.
	Caches func() []handover.Cache
	Log    logr.Logger
}

// Namespaces is what it takes to divide namespaces.
type Namespaces struct {
	// Share is the part of the caches that follows this replica's slots.
	Share Share
	// ListTimeout is how long new slots wait for the Share. One kind that can't be listed must not
	// stop all controllers for good, and its reads are right without it: they go to the server.
	ListTimeout time.Duration
	// List returns the names of all namespaces. Only the leader calls it.
	List func(context.Context) ([]string, error)
}

// Share keeps the objects of some namespaces.
type Share interface {
	// Hold drops what is outside the slots, and begins to list those that are new. It doesn't wait.
	Hold(slots.Set)
	// Await returns when those lists are done, and fails only if its context ends first.
	Await(context.Context) error
}

// Handler is told of the slots that come and go. No two calls of its methods overlap.
type Handler interface {
	// Gained is called with slots that have just opened.
	Gained(context.Context, slots.Set)
	// Lost is called after slots have closed and their last reconciles have returned.
	Lost()
}

// Group is one replica's part in sharing one controller's keys, or the namespaces. It is safe
// for concurrent use.
type Group struct {
	config         Config
	format         format
	subject        string // what is divided, for messages
	assignmentName string
	label          string

	member atomic.Pointer[membership]    // nil between memberships
	term   atomic.Pointer[hooks.Fence]   // nil until this replica leads
	mirror atomic.Pointer[mirror.Mirror] // of the assignment's Lease; nil until Serve is called
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// NewGroup returns a Group that has not yet touched the server.
func NewGroup(config Config) *Group {
	const maxName = 200 // leaves room for a member's suffix
	g := &Group{config: config, format: byNamespace, subject: "the namespaces", assignmentName: config.ElectionID + "-shards"}
	id := config.ElectionID
	if config.ByNamespace == nil {
		g.format, g.subject = byKey, fmt.Sprintf("controller %q", config.Controller)
		g.assignmentName, id = g.assignmentName+"-"+config.Controller, id+"/"+config.Controller
		g.config.Log = config.Log.WithValues("controller", config.Controller)
	}
	digest := sha256.Sum256([]byte(id))
	g.label = fmt.Sprintf("%x", digest[:8])
	if len(g.assignmentName) > maxName || len(validation.IsDNS1123Subdomain(g.assignmentName)) > 0 {
		g.assignmentName = fmt.Sprintf("%.*s-%s", maxName, notInName.ReplaceAllString(strings.ToLower(g.assignmentName), "-"), g.label)
	}
	g.config.Log = g.config.Log.WithValues("assignment", config.Namespace+"/"+g.assignmentName)
	return g
}

// Open returns the slots in which reconciles may begin at this moment.
func (g *Group) Open() (open slots.Set) {
	if m := g.member.Load(); m != nil {
		m.with(func(s *slotState) { open = s.open })
	}
	return open
}

// Assignment returns the slots that the last assignment seen gives to each replica, by identity.
func (g *Group) Assignment() map[string]slots.Set {
	assigned := map[string]slots.Set{}
	if m := g.mirror.Load(); m != nil {
		a, _ := g.assignmentIn(m) // Serve reports an unusable one.
		for _, s := range a.Holders {
			assigned[s.Replica] = assigned[s.Replica].With(s.Slots)
		}
	}
	return assigned
}

// Enter returns the fence under which a reconcile in slot may run, or nil if the slot
// is not ours. The slot stays with this replica until exit is called or the fence closes.
func (g *Group) Enter(slot slots.Slot) (fence *hooks.Fence, exit func()) {
	m := g.member.Load()
	if m == nil || m.fence.Check() != nil {
		return nil, nil
	}
	var entered bool
	m.with(func(s *slotState) { entered = s.enter(slot) })
	if !entered {
		return nil, nil
	}
	return m.fence, func() {
		m.with(func(s *slotState) {
			if s.exit(slot) {
				signal(m.changed)
			}
		})
	}
}

// startMirror keeps a copy of the selected Leases until stop is called.
func (g *Group) startMirror(ctx context.Context, selector metav1.ListOptions) (_ *mirror.Mirror, stop func()) {
	return mirror.Start(ctx, mirror.Config{
		List: func(ctx context.Context) (*coordinationv1.LeaseList, error) {
			ctx, cancel := g.requestContext(ctx)
			defer cancel()
			return g.config.Leases.List(ctx, selector)
		},
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector, opts.FieldSelector = selector.LabelSelector, selector.FieldSelector
			return g.config.Leases.Watch(ctx, opts)
		},
		// A watch that has gone silent would hold up hand-overs, so none is trusted for long.
		Relist: 2 * g.config.Timing.LeaseDuration,
		Retry:  g.config.Timing.RetryPeriod / 4,
		Failed: func(_ context.Context, err error) {
			g.config.Log.Error(err, "Could not follow the Leases of a sharded controller; trying again")
		},
		Log: g.config.Log,
	})
}

// assignmentIn returns the assignment that a mirror shows, or the zero one.
func (g *Group) assignmentIn(m *mirror.Mirror) (assignment, error) {
	leases, _ := m.Leases()
	s, err := parseLeases(leases, g.assignmentName, g.format)
	return s.assignment, err
}

func (g *Group) newLease(name, annotation, content string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{groupLabel: g.label},
		Annotations: map[string]string{annotation: content},
	}}
}

// deadline returns how long a member may work after a renewal that was sent at the given
// time. That may be over already.
func (g *Group) deadline(sent time.Time) time.Time {
	deadline := sent.Add(g.config.Timing.RenewDeadline)
	if g.config.ReservedUntil != nil {
		if until := g.config.ReservedUntil(); until.Before(deadline) {
			return until
		}
	}
	return deadline
}

// mayHoldSlots reports whether the election lets this replica be a member now.
func (g *Group) mayHoldSlots() bool {
	now := time.Now()
	return now.Before(g.deadline(now))
}

// requestContext limits one request so that a stalled one leaves time for another.
func (g *Group) requestContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, g.config.Timing.RenewDeadline/2)
}

// signal wakes the reader of a channel with a buffer of one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Idle reports whether no member needs the election to stay reserved.
func (g *Group) Idle(ctx context.Context) (bool, error) {
	s, err := g.readLeases(ctx)
	return err == nil && s.assignment.idle(s.members), err
}

func (g *Group) readLeases(ctx context.Context) (snapshot, error) {
	list, err := g.config.Leases.List(ctx, metav1.ListOptions{LabelSelector: groupLabel + "=" + g.label})
	if err != nil {
		return snapshot{}, fmt.Errorf("looking for replicas with slots of %s: %w", g.subject, err)
	}
	return parseLeases(list.Items, g.assignmentName, g.format)
}

// checkPermissions tries each verb without effect. A missing one would otherwise show
// only when it is needed, perhaps as slots that stay with a dead replica. Any failure
// but a refusal is left to the requests that follow, which are retried.
func (g *Group) checkPermissions(ctx context.Context) error {
	ctx, cancel := g.requestContext(ctx)
	defer cancel()
	leases, dryRun := g.config.Leases, []string{metav1.DryRunAll}
	probe := g.newLease(g.assignmentName+"-probe", reportAnnotation, "")
	selector := metav1.ListOptions{FieldSelector: "metadata.name=" + probe.Name}

	var refused []string
	var refusal error
	note := func(verb string, err error) {
		if apierrors.IsForbidden(err) {
			refused, refusal = append(refused, verb), err
		}
	}
	_, err := leases.Get(ctx, g.config.ElectionID, metav1.GetOptions{})
	note("get", err)
	_, err = leases.List(ctx, selector)
	note("list", err)
	w, err := leases.Watch(ctx, selector)
	if note("watch", err); err == nil {
		w.Stop()
	}
	_, err = leases.Create(ctx, probe, metav1.CreateOptions{DryRun: dryRun})
	note("create", err)
	_, err = leases.Update(ctx, probe, metav1.UpdateOptions{DryRun: dryRun})
	note("update", err)
	_, err = leases.Patch(ctx, probe.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: dryRun})
	note("patch", err)
	note("delete", leases.Delete(ctx, probe.Name, metav1.DeleteOptions{DryRun: dryRun}))

	if refusal == nil {
		return nil
	}
	return fmt.Errorf("sharding %s: grant %s on leases.coordination.k8s.io in the namespace %s: %w",
		g.subject, strings.Join(refused, ", "), g.config.Namespace, refusal)
}
