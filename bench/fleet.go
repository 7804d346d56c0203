package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// lingering is longer than the 90 s for which the timers of Go's HTTP/2 hold a connection that is closed.
var lingering = 100 * time.Second

// leavePatience is how long a cluster may take to leave, before what it still has counts as left behind.
const leavePatience = 20 * time.Second

type fleetTrial struct {
	*trial
	members []protocol.Member
}

func (b *benchmark) fleet(ctx context.Context) error {
	contents := b.contents
	contents.Resources, contents.Objects, contents.Members = []string{protocol.Pods}, smallObjects, max(2, b.contents.Objects/smallObjects)
	return b.withCluster(ctx, contents, func(c *cluster.Cluster) error {
		trials, err := b.trials(ctx, c, contents.Resources)
		if err != nil {
			return err
		}
		t := &fleetTrial{trial: trials[0]}
		for i := range contents.Members {
			name := protocol.MemberNamespace(i)
			kubeconfig, err := c.WriteKubeconfig(name)
			if err != nil {
				return err
			}
			t.members = append(t.members, protocol.Member{Name: name, Kubeconfig: kubeconfig})
		}
		if err := t.atRest(ctx); err != nil || len(b.chosen(contender.Vane)) == 0 {
			return err
		}
		return t.rounds(ctx, b.contents.Objects/10)
	})
}

// launch starts a process of the fleet's operator, which does nothing yet.
func (t *fleetTrial) launch(ctx context.Context, c contender.Contender, members []protocol.Member) (*contender.Process, error) {
	binary, err := t.binary(ctx, c, "fleetoperator")
	if err != nil {
		return nil, err
	}
	return c.Run(ctx, binary, t.cluster.Kubeconfig, protocol.Settings{Keys: t.objects.Keys, Members: members, Profiled: t.profileDir != ""})
}

func (t *fleetTrial) atRest(ctx context.Context) error {
	t.section = t.figures.Section(fleetSection, fmt.Sprintf("%s clusters of %d Pods", report.Count(len(t.members)), smallObjects))
	t.describe()
	var rows table
	for run := range t.runs {
		for _, c := range t.rivals() {
			p, err := t.launch(ctx, c, t.members)
			if err != nil {
				return err
			}
			// Pods grow a little from their updates, so those come last.
			if err = t.weighMembers(p, &rows); err == nil && run == t.runs-1 {
				err = t.weighAfterUpdates(ctx, p, &rows)
			}
			if p.Stop(); err != nil {
				return err
			}
		}
	}
	t.section.Put(rows...)
	return nil
}

func (t *fleetTrial) weighMembers(p *contender.Process, rows *table) error {
	for _, figure := range []struct {
		op     protocol.Op
		title  string
		unit   report.Unit
		target float64
		linux  bool
	}{
		{op: protocol.Start, title: "CPU of the start", unit: report.Nanoseconds},
		{op: protocol.PeakRSS, title: "growth of peak RSS", unit: report.Bytes, linux: true},
		{op: protocol.Memory, title: "memory", unit: report.Bytes, target: fleetTarget},
		{op: protocol.Heap, title: "… of which the live heap", unit: report.Bytes},
		{op: protocol.Stacks, title: "… of which goroutine stacks", unit: report.Bytes},
		{op: protocol.Resident, title: "resident pages", unit: report.Bytes, linux: true},
		{op: protocol.Goroutines, title: "goroutines", unit: report.Number},
		{op: protocol.Connections, title: "connections", unit: report.Number, linux: true},
	} {
		if figure.linux && !procfs.Available {
			continue
		}
		row := rows.row(string(figure.op), "per cluster: "+figure.title, figure.unit)
		row.Target = figure.target
		if err := (field{p}).sample(row, protocol.Request{Op: figure.op}, float64(len(t.members))); err != nil {
			return err
		}
	}
	return t.profile(field{p}, &report.Row{ID: "memory"}, protocol.HeapProfile, "heap")
}

func (t *fleetTrial) weighAfterUpdates(ctx context.Context, p *contender.Process, rows *table) error {
	pods := len(t.objects.Keys)
	if err := changeInBatches(p, pods, pods, func(from, to int) error { return t.objects.Update(ctx, from, to) }); err != nil {
		return err
	}
	row := rows.row("memory-updated", "per cluster: memory, after an update of each Pod", report.Bytes)
	row.Target = fleetTarget
	if err := (field{p}).sample(row, protocol.Request{Op: protocol.Memory}, float64(len(t.members))); err != nil {
		return err
	}
	return t.profile(field{p}, row, protocol.HeapProfile, "heap")
}

// rounds has clusters join and leave a fleet with one other, each under a new name and with a new certificate.
func (t *fleetTrial) rounds(ctx context.Context, rounds int) error {
	t.section = t.figures.Section(roundsSection, report.Count(rounds)+" rounds of adding and removing a cluster")
	p, err := t.launch(ctx, contender.Vane, t.members[:1])
	if err != nil {
		return err
	}
	defer p.Stop()
	if _, err := p.Ask(protocol.Request{Op: protocol.Start}); err != nil {
		return err
	}
	counts := []struct {
		op   protocol.Op
		what string
	}{{protocol.Goroutines, "goroutines"}, {protocol.Series, "metric series"}, {protocol.Connections, "connections"}}
	if !procfs.Available {
		counts = counts[:2]
	}
	before := map[protocol.Op]float64{}
	for _, count := range counts {
		if before[count.op], err = p.Ask(protocol.Request{Op: count.op}); err != nil {
			return err
		}
	}

	// The first visits fill what is bounded: the runtime's own caches, and the shared dictionary.
	warmUp := max(1, rounds/5)
	if err := t.visit(ctx, p, 0, warmUp); err != nil {
		return err
	}
	first, err := lastingHeap(ctx, p)
	if err != nil {
		return err
	}
	if err := t.visit(ctx, p, warmUp, warmUp+rounds); err != nil {
		return err
	}
	for _, count := range counts {
		left, err := leftBehind(ctx, p, count.op, before[count.op])
		if err != nil {
			return err
		}
		row := &report.Row{ID: string(count.op), Title: count.what + " left behind", Unit: report.Number, WantZero: true}
		row.Add(p.Contender, left)
		t.section.Put(row)
	}
	last, err := lastingHeap(ctx, p)
	if err != nil {
		return err
	}
	perRound := &report.Row{ID: "heap-per-round", Title: "growth of the live heap, per round", Unit: report.Bytes}
	perRound.Add(p.Contender, (last-first)/float64(rounds))
	heap := &report.Row{ID: "heap", Title: "the live heap, as a multiple of what it was", Unit: report.Times, Target: roundsTarget}
	heap.Add(p.Contender, last/first)
	t.section.Put(perRound, heap)
	return t.profile(field{p}, heap, protocol.HeapProfile, "heap")
}

func (t *fleetTrial) visit(ctx context.Context, p *contender.Process, from, to int) error {
	for round := from; round < to && ctx.Err() == nil; round++ {
		user := fmt.Sprintf("round-%d", round)
		kubeconfig, err := t.cluster.WriteKubeconfig(user)
		if err != nil {
			return err
		}
		member := protocol.Member{Name: t.members[round%len(t.members)].Name + "/" + user, Kubeconfig: kubeconfig}
		if _, err := p.Ask(protocol.Request{Op: protocol.Visit, Member: member}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// leftBehind returns by how much a count stays above what it was.
func leftBehind(ctx context.Context, p *contender.Process, count protocol.Op, before float64) (left float64, err error) {
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, leavePatience, true, func(context.Context) (bool, error) {
		now, err := p.Ask(protocol.Request{Op: count})
		left = max(0, now-before)
		return left == 0, err
	})
	if wait.Interrupted(err) {
		err = ctx.Err()
	}
	return left, err
}

func lastingHeap(ctx context.Context, p *contender.Process) (float64, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(lingering):
		return p.Ask(protocol.Request{Op: protocol.Heap})
	}
}
