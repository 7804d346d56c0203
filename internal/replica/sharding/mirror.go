package sharding

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/vane/vane/internal/backoff"
)

// mirror follows a few Leases. What it shows was true at one moment, which never goes back.
type mirror struct {
	group    *Group
	selector metav1.ListOptions
	changed  chan struct{}

	mu     sync.Mutex
	leases map[string]*coordinationv1.Lease // nil until the first list
}

// startMirror follows the selected Leases until stop is called.
func (g *Group) startMirror(ctx context.Context, selector metav1.ListOptions) (m *mirror, stop func()) {
	m = &mirror{group: g, selector: selector, changed: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			began := time.Now()
			if err := m.listAndWatch(ctx); err != nil && ctx.Err() == nil {
				g.config.Log.Error(err, "Could not follow the Leases of a sharded controller; trying again")
			}
			backoff.Sleep(ctx, g.config.Timing.RetryPeriod/4-time.Since(began))
		}
	})
	return m, func() {
		cancel()
		running.Wait()
	}
}

// snapshot returns Leases that the caller must not change, or nil before the first list.
func (m *mirror) snapshot() map[string]*coordinationv1.Lease {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.leases)
}

func (m *mirror) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	signal(m.changed)
}

func (m *mirror) listAndWatch(ctx context.Context) error {
	config := m.group.config
	listing, cancel := m.group.request(ctx)
	defer cancel()
	leases, version, err := listLeases(listing, config.Leases, m.selector)
	if err != nil {
		return err
	}
	m.change(func() { m.leases = leases })

	// A watch that has gone silent would hold up hand-overs, so none is trusted for long.
	ctx, cancel = context.WithTimeout(ctx, 2*config.Timing.LeaseDuration)
	defer cancel()
	from := m.selector
	from.ResourceVersion = version
	w, err := config.Leases.Watch(ctx, from)
	if err != nil {
		return fmt.Errorf("watching: %w", err)
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		l, ok := event.Object.(*coordinationv1.Lease)
		switch {
		case ctx.Err() != nil:
			return nil
		case !ok:
			return fmt.Errorf("watching: %w", apierrors.FromObject(event.Object))
		case event.Type == watch.Deleted:
			m.change(func() { delete(m.leases, l.Name) })
		default:
			m.change(func() { m.leases[l.Name] = l })
		}
	}
	return nil
}

// listLeases returns the selected Leases by name, as they are now, and the list's version.
func listLeases(ctx context.Context, from coordinationclient.LeaseInterface, selector metav1.ListOptions) (map[string]*coordinationv1.Lease, string, error) {
	list, err := from.List(ctx, selector)
	if err != nil {
		return nil, "", fmt.Errorf("listing: %w", err)
	}
	leases := make(map[string]*coordinationv1.Lease, len(list.Items))
	for i, l := range list.Items {
		leases[l.Name] = &list.Items[i]
	}
	return leases, list.ResourceVersion, nil
}

// tableIn returns the table in l, which is the zero table if l is nil.
func tableIn(l *coordinationv1.Lease) (table, error) {
	if l == nil {
		return table{}, nil
	}
	t, err := decodeTable(l.Annotations[tableAnnotation])
	if err != nil {
		return t, fmt.Errorf("the annotation %s of the Lease %s is unusable; delete that Lease to have a new one made: %w", tableAnnotation, l.Name, err)
	}
	return t, nil
}
