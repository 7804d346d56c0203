package main

import (
	"context"
	"fmt"
	"time"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// The sizes of the Secrets' values.
const (
	largeSecret = 100_000
	smallSecret = 1000
)

// secretsPlan is one table of the case byname.
type secretsPlan struct {
	section string
	// Of so many secrets of one size, some are read, and of those some then change.
	secrets, size, read, changed int
	// perName divides the costs of the start by the names that are read.
	perName      bool
	runs         int
	memoryTarget float64
}

func (b *benchmark) byName(ctx context.Context) error {
	n := b.contents.Objects
	few := max(1, n/200)
	for _, plan := range []secretsPlan{
		{section: fewNamesSection, secrets: n / 5, size: largeSecret, read: few, changed: few, runs: b.runs, memoryTarget: byNameTarget},
		{section: manyNamesSection, secrets: n / 2, size: smallSecret, read: n / 2, changed: max(1, n/20), perName: true, runs: 1},
	} {
		contents := cluster.Contents{Resources: []string{protocol.Secrets}, Objects: plan.secrets, ValueSize: plan.size, Seed: b.contents.Seed}
		err := b.withCluster(ctx, contents, func(c *cluster.Cluster) error {
			trials, err := b.trials(ctx, c, contents.Resources)
			if err != nil {
				return err
			}
			return (&secretsTrial{trial: trials[0], plan: plan}).run(ctx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type secretsTrial struct {
	*trial
	plan  secretsPlan
	table table
}

func (t *secretsTrial) run(ctx context.Context) error {
	t.section = t.figures.Section(t.plan.section, fmt.Sprintf("%s Secrets of %d kB, of which %s are read",
		report.Count(t.plan.secrets), t.plan.size/1000, report.Count(t.plan.read)))
	readers, err := t.objects.AddReaders(ctx, t.plan.read)
	if err != nil {
		return err
	}
	for range t.plan.runs {
		for _, c := range t.chosen(contender.Vane, contender.Peer, contender.Uncached) {
			if err := t.sample(ctx, c, protocol.Settings{Job: protocol.ReadSecret, Keys: readers}); err != nil {
				return err
			}
		}
	}
	// A watch for each name is what ByName is for: it needs no right to list the kind, and keeps no other Secret.
	// So the counts of those watches have no target, and nor has the table that shows what one costs.
	for _, row := range t.table {
		row.Unlike = t.plan.perName || row.ID == "goroutines" || row.ID == "requests"
	}
	t.section.Put(t.table...)
	return nil
}

// sample runs one operator, and leaves the server without its watches.
func (t *secretsTrial) sample(ctx context.Context, c contender.Contender, settings protocol.Settings) error {
	p, err := t.launchShardOperator(ctx, c, settings)
	if err != nil {
		return err
	}
	defer p.Stop()
	before, err := t.cluster.CollectedServerUsage(ctx)
	if err != nil {
		return err
	}
	if err := t.readAll(ctx, p); err != nil {
		return err
	}
	// What the others' one watch costs the server is lost in the noise.
	if t.plan.perName && c == contender.Vane {
		after, err := t.cluster.CollectedServerUsage(ctx)
		if err != nil {
			return err
		}
		t.costRow("server-memory", "the API server's memory", report.Bytes).Add(c, (after.Memory-before.Memory)/t.per())
		t.costRow("server-goroutines", "the API server's goroutines", report.Number).Add(c, (after.Goroutines-before.Goroutines)/t.per())
	}
	if err := t.changeSome(ctx, p); err != nil {
		return err
	}
	p.Stop()
	return t.cluster.AwaitWatches(ctx, before.Watches)
}

// costRow returns a row whose figures are divided by per.
func (t *secretsTrial) costRow(id, title string, unit report.Unit) *report.Row {
	if t.plan.perName {
		title = "per name: " + title
	}
	return t.table.row(id, title, unit)
}

func (t *secretsTrial) per() float64 {
	if t.plan.perName {
		return float64(t.plan.read)
	}
	return 1
}

func (t *secretsTrial) readAll(ctx context.Context, p *contender.Process) error {
	rows := startRows{
		memory:   t.costRow("memory", "memory", report.Bytes),
		resident: t.costRow("resident", "resident pages", report.Bytes),
		peakRSS:  t.costRow("peak-rss", "growth of peak RSS", report.Bytes),
	}
	rows.memory.Target = t.plan.memoryTarget
	goroutines := t.costRow("goroutines", "goroutines", report.Number)
	connections := t.table.row("connections", "connections, in all", report.Number)
	elapsed := t.table.row("time", "time until all are read", report.Nanoseconds)
	start := phase{
		reads:     t.costRow("requests", "requests of the start", report.Number),
		cpu:       t.costRow("start", "CPU of the start", report.Nanoseconds),
		serverCPU: t.costRow("server", "the API server's CPU in the start", report.Nanoseconds),
		per:       t.per(),
	}
	work := func() error {
		began := time.Now()
		_, err := p.Ask(protocol.Request{Op: protocol.Start})
		elapsed.Add(p.Contender, float64(time.Since(began)))
		return err
	}
	err := t.measure(ctx, p, start, func() error { return t.cluster.WhileBusy(ctx, work) })
	if err != nil {
		return err
	}
	if err := t.weigh(p, rows, t.per()); err != nil {
		return err
	}
	f := field{p}
	if err := f.sample(goroutines, protocol.Request{Op: protocol.Goroutines}, t.per()); err != nil {
		return err
	}
	if procfs.Available {
		if err := f.sample(connections, protocol.Request{Op: protocol.Connections}, 1); err != nil {
			return err
		}
	}
	return t.checkReads(p)
}

func (t *secretsTrial) changeSome(ctx context.Context, p *contender.Process) error {
	change := phase{
		reads: t.table.row("change-requests", "requests per change of a Secret", report.Number),
		cpu:   t.table.row("change", "CPU per change of a Secret", report.Nanoseconds),
		per:   float64(updateRounds * t.plan.changed),
	}
	update := func(from, to int) error { return t.objects.Update(ctx, from, to) }
	err := t.measure(ctx, p, change, func() error {
		for round := range updateRounds {
			if err := changeInBatches(p, t.plan.read+round*t.plan.changed, t.plan.changed, update); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	memory := t.costRow("memory-changed", fmt.Sprintf("memory, after %s have changed five times", report.Count(t.plan.changed)), report.Bytes)
	memory.Target = t.plan.memoryTarget
	if err := (field{p}).sample(memory, protocol.Request{Op: protocol.Memory}, t.per()); err != nil {
		return err
	}
	return t.checkReads(p)
}

// checkReads fails unless each reconcile has last read what its Secret now holds.
func (t *secretsTrial) checkReads(p *contender.Process) error {
	want, err := t.objects.Digest(t.plan.read)
	if err != nil {
		return err
	}
	got, err := p.Ask(protocol.Request{Op: protocol.Digest})
	if err == nil && got != want {
		err = fmt.Errorf("%s has read other contents than the Secrets have", p.Name)
	}
	return err
}
