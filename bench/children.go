package main

import (
	"context"
	"fmt"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// childrenRows are the figures of one life of the owners.
type childrenRows struct {
	create, idle, restart, change phase
	restarted                     startRows
	// changed is how many owners get another workload in the last phase.
	changed int
}

// children gives each contender a cluster of its own, with the same owners.
func (b *benchmark) children(ctx context.Context) error {
	contents := cluster.Contents{Resources: []string{protocol.Shards}, Objects: b.contents.Objects / 10, Seed: b.contents.Seed}
	section := b.figures.Section(childrenSection, report.Count(contents.Objects)+" owners of six children each")

	var tb table
	newPhase := func(id, title string) phase {
		return phase{
			writes:     tb.row(id+"-writes", title+": writes", report.Number),
			reads:      tb.row(id+"-reads", title+": other requests", report.Number),
			reconciles: tb.row(id+"-reconciles", title+": reconciles", report.Number),
			cpu:        tb.row(id, title+": CPU", report.Nanoseconds),
			serverCPU:  tb.row(id+"-server", title+": the API server's CPU", report.Nanoseconds),
			per:        1,
		}
	}
	rows := childrenRows{
		create:  newPhase("create", "making the children"),
		idle:    newPhase("idle", "an idle reconcile of each owner"),
		restart: newPhase("restart", "a restart"),
		restarted: startRows{
			memory:   tb.row("memory", "a restart: memory", report.Bytes),
			resident: tb.row("resident", "a restart: resident pages", report.Bytes),
			peakRSS:  tb.row("peak-rss", "a restart: growth of peak RSS", report.Bytes),
		},
		changed: max(1, contents.Objects/10),
	}
	rows.change = newPhase("change", fmt.Sprintf("%s owners change their workload", report.Count(rows.changed)))
	rows.idle.writes.WantZero, rows.idle.reads.WantZero, rows.restart.writes.WantZero = true, true, true

	for _, c := range b.chosen(contender.Vane, contender.Peer, contender.Applier) {
		err := b.withCluster(ctx, contents, func(server *cluster.Cluster) error {
			trials, err := b.trials(ctx, server, contents.Resources)
			if err != nil {
				return err
			}
			t := trials[0]
			t.section = section
			if err := t.createAndIdle(ctx, c, rows); err != nil {
				return err
			}
			return t.restartAndChange(ctx, c, rows)
		})
		if err != nil {
			return err
		}
	}
	section.Put(tb...)
	return nil
}

// startOwners returns an operator that has reconciled each owner, and has come to rest.
func (t *trial) startOwners(ctx context.Context, c contender.Contender, start phase) (*contender.Process, error) {
	p, err := t.launchShardOperator(ctx, c, protocol.Settings{Job: protocol.KeepChildren, Keys: t.objects.Keys})
	if err != nil {
		return nil, err
	}
	err = t.measure(ctx, p, start, func() error {
		_, err := p.Ask(protocol.Request{Op: protocol.Start})
		return err
	})
	if err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (t *trial) createAndIdle(ctx context.Context, c contender.Contender, rows childrenRows) error {
	p, err := t.startOwners(ctx, c, rows.create)
	if err != nil {
		return err
	}
	defer p.Stop()
	// An everyday update changes nothing that the children depend on.
	owners := len(t.objects.Keys)
	return t.measure(ctx, p, rows.idle, func() error {
		return changeInBatches(p, owners, owners, func(from, to int) error { return t.objects.Update(ctx, from, to) })
	})
}

func (t *trial) restartAndChange(ctx context.Context, c contender.Contender, rows childrenRows) error {
	p, err := t.startOwners(ctx, c, rows.restart)
	if err != nil {
		return err
	}
	defer p.Stop()
	if err := t.weigh(p, rows.restarted, 1); err != nil {
		return err
	}
	err = t.measure(ctx, p, rows.change, func() error {
		return changeInBatches(p, len(t.objects.Keys), rows.changed, func(from, to int) error {
			return t.objects.Edit(ctx, from, to, generate.ToggleStorage)
		})
	})
	if err != nil {
		return err
	}
	if err := t.cluster.CheckChildren(ctx); err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	return nil
}
