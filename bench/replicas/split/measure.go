package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

const (
	mostUpdates    = 10_000
	updateInterval = 2 * time.Millisecond
	// updateLead bounds how far the writes run ahead. The server drops a watch that lags.
	updateLead = 250
)

// cost is what one step took. Bytes and CPU are the sums over the replicas that run at its end.
type cost struct {
	received, inflated float64
	cpu, serverCPU     float64 // nanoseconds
	took               time.Duration
}

// A column is one way to run the operator, and what was measured of it.
type column struct {
	title            string
	replicas         int
	shardByNamespace bool
	moves            []move

	// These are the highest of any replica, after the start.
	pods                 int
	memory, rss, peakRSS float64

	start, updates cost
	moved          map[move]cost // of a move that was made twice, the one with more bytes
}

// A move is a change of the replicas.
type move string

const (
	followerCrash move = "a follower's crash"
	leaderCrash   move = "the leader's crash"
	join          move = "a join"
	cleanStop     move = "a follower's clean stop"
)

func (b *benchmark) measure(ctx context.Context, c *column) (err error) {
	b.deployments++
	d := &deployment{benchmark: b, last: map[types.NamespacedName]reconcile{}, settings: protocol.Replica{
		ElectionID: fmt.Sprint("split-", b.deployments), LeaseDuration: b.lease, ShardByNamespace: c.shardByNamespace,
	}}
	defer d.removeAll()
	if c.start, err = d.step(ctx, c.title+": the start", nil, func() error { return d.add(ctx, c.replicas) }); err != nil {
		return err
	}
	if err := d.measureMemory(c); err != nil {
		return err
	}
	b.progress.Printf("%s: the fullest cache has %s", c.title, report.Bytes.Format(c.memory))
	// The server compresses a watch that began with a list, and none that is resumed. Within minutes all
	// are resumed ones. Until then, the bytes would tell which watches have happened to end.
	if _, err := d.ask(protocol.EndWatch); err != nil {
		return err
	}
	if c.updates, err = d.step(ctx, c.title+": updates", nil, func() error { return d.update(ctx) }); err != nil {
		return err
	}
	c.moved = map[move]cost{}
	for _, m := range c.moves {
		spent, err := d.move(ctx, c.title+": "+string(m), m)
		if err != nil {
			return err
		}
		if spent.received > c.moved[m].received {
			c.moved[m] = spent
		}
	}
	return nil
}

func (d *deployment) move(ctx context.Context, title string, m move) (cost, error) {
	leader, follower, err := d.roles()
	switch {
	case err != nil:
		return cost{}, err
	case m == join:
		return d.step(ctx, title, nil, func() error { return d.add(ctx, 1) })
	case m == cleanStop:
		return d.step(ctx, title, follower, follower.Terminate)
	case m == leaderCrash:
		return d.step(ctx, title, leader, func() error { return nil })
	}
	return d.step(ctx, title, follower, func() error { return nil })
}

// step acts, kills the replica that is leaving, if any, and waits until the others are at rest.
// Its time ends with the last reconcile.
func (d *deployment) step(ctx context.Context, title string, leaving *replica, act func() error) (cost, error) {
	before, err := d.spent(ctx, leaving)
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := act(); err != nil {
		return cost{}, fmt.Errorf("%s: %w", title, err)
	}
	if leaving != nil {
		d.remove(leaving)
	}
	if err := d.await(ctx, d.unsettled); err != nil {
		return cost{}, fmt.Errorf("%s: %w", title, err)
	}
	after, err := d.spent(ctx, nil)
	if err != nil {
		return cost{}, err
	}
	c := cost{
		received: after.received - before.received, inflated: after.inflated - before.inflated,
		cpu: after.cpu - before.cpu, serverCPU: after.serverCPU - before.serverCPU, took: d.latest.Sub(began),
	}
	d.progress.Printf("%s: %s in %s", title, c.bytes(), report.Nanoseconds.Format(float64(c.took)))
	return c, nil
}

// spent returns the cost so far of the server, and of all replicas but one.
func (d *deployment) spent(ctx context.Context, except *replica) (cost, error) {
	server, err := d.cluster.ServerUsage(ctx)
	total := func(op protocol.Op) float64 {
		answers, askErr := d.ask(op)
		if i := slices.Index(d.replicas, except); askErr == nil && i >= 0 {
			answers[i] = 0
		}
		err = errors.Join(err, askErr)
		return sum(answers)
	}
	c := cost{received: total(protocol.Received), inflated: total(protocol.Inflated), cpu: total(protocol.CPU), serverCPU: server.CPU}
	return c, err
}

// update changes random Pods, each once.
func (d *deployment) update(ctx context.Context) error {
	before := d.versions
	ticker := time.NewTicker(updateInterval)
	defer ticker.Stop()
	for i := range d.updates() {
		if i%updateLead == 0 {
			if err := d.awaitVersions(ctx, before+i-updateLead); err != nil {
				return err
			}
		}
		<-ticker.C
		if err := d.pods.Update(ctx, i, i+1); err != nil {
			return err
		}
	}
	return d.awaitVersions(ctx, before+d.updates())
}

func (d *deployment) measureMemory(c *column) error {
	memory, err := d.ask(protocol.Memory)
	if err != nil {
		return err
	}
	for i, r := range d.replicas {
		c.memory, c.pods = max(c.memory, memory[i]), max(c.pods, r.pods)
		if procfs.Available {
			resident, err := procfs.Read(r.PID())
			if err != nil {
				return err
			}
			c.rss, c.peakRSS = max(c.rss, resident.RSS), max(c.peakRSS, resident.PeakRSS)
		}
	}
	return nil
}
