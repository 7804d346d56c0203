package manager

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// shutDown drains, and then stops the phases, each once those that may depend on it
// have returned. When time is up or leadership is lost, it tells all the rest
// to stop at once and waits for none.
func (m *manager) shutDown() error {
	defer func() {
		for _, g := range m.groups {
			g.stop()
		}
		m.election.stopRenewing()
	}()

	grace, patience := *m.opts.GracefulShutdownTimeout, m.election.lost
	if grace == 0 && m.drain == nil || patience.Err() != nil {
		return context.Cause(patience)
	}
	drained := time.Now().Add(m.opts.DrainTimeout)
	if grace >= 0 {
		var cancel context.CancelFunc
		patience, cancel = context.WithDeadline(patience, drained.Add(grace))
		defer cancel()
	}
	draining, cancel := context.WithDeadline(patience, drained)
	defer cancel()

	err := m.stopInOrder(patience, draining)
	// A lost lease comes first. And without a grace no runnable is late, since none was to be waited for.
	if lost := context.Cause(m.election.lost); lost != nil || grace == 0 {
		return lost
	}
	return err
}

// stopInOrder lets reconciles and webhooks go on until draining ends, and gives up when ctx does.
func (m *manager) stopInOrder(ctx, draining context.Context) error {
	m.lastSteps.Gather()
	defer m.lastSteps.Run(ctx)

	// Work of every replica may hand its last results to the leader's, and either may need
	// a controller of its own for its clean-up. So all is over before the lease goes.
	first := []phase{replicaWork, leaderWork, unmanagedWork}
	lingers := m.finishReconciles(draining) && len(m.groups[webhooks].stillRunning()) > 0
	if lingers {
		// Webhooks may need the work of every replica, but no lease. They go on as on a standby.
		first = []phase{leaderWork, unmanagedWork}
	}
	if err := m.stopPhases(ctx, first...); err != nil {
		return err
	}
	complete := m.election.completion()
	if !lingers {
		complete() // A process that goes on beside the next leader stays fenced for that time.
	}
	m.election.resign(ctx, m.handoverCaches(), m.slotsIdle)

	m.groups[webhooks].seal()
	select {
	case <-m.groups[webhooks].done:
	case <-draining.Done():
	}
	complete()
	if err := m.stopPhases(ctx, replicaWork, caches, webhooks, servers); err != nil {
		return err
	}
	m.log.Info("Stopped")
	return nil
}

// finishReconciles reports whether there is a drain, and its reconciles have returned before ctx ended.
func (m *manager) finishReconciles(ctx context.Context) bool {
	if m.drain == nil {
		m.log.Info("Stopping; running reconciles are cancelled")
		return false
	}
	m.log.Info("Stopping; running reconciles may finish, and webhooks go on", "drainTimeout", m.opts.DrainTimeout)
	finished := m.drain.Wait(ctx)
	if !finished && m.election.lost.Err() == nil {
		m.log.Info("The DrainTimeout is over; what still runs is cancelled")
	}
	return finished
}

// stopPhases stops each phase when the one before has returned, until ctx ends.
func (m *manager) stopPhases(ctx context.Context, phases ...phase) error {
	for _, p := range phases {
		m.groups[p].stop()
		select {
		case <-m.groups[p].done:
		case <-ctx.Done():
			if lost := context.Cause(m.election.lost); lost != nil {
				return lost
			}
			if names := m.groups[p].stillRunning(); len(names) > 0 {
				return fmt.Errorf("the %s did not stop within the GracefulShutdownTimeout of %s (still running: %s): %w",
					p, *m.opts.GracefulShutdownTimeout, strings.Join(names, ", "), ctx.Err())
			}
		}
	}
	return nil
}
