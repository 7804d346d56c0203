package main

import (
	"context"
	"fmt"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

const (
	smallObjects  = 50
	secretObjects = 200
)

func (t *trial) inAwkwardSection() *trial {
	moved := *t
	moved.section = t.figures.Section(awkwardSection, "The cases that suit Vane least")
	return &moved
}

// small is a cluster in which fixed costs outweigh those per object.
func (b *benchmark) small(ctx context.Context) error {
	contents := b.contents
	contents.Objects = smallObjects
	return b.runAwkward(ctx, "small", fmt.Sprintf("a cluster of %d %%ss", smallObjects), contents)
}

// secrets are objects that can't be compressed.
func (b *benchmark) secrets(ctx context.Context) error {
	contents := cluster.Contents{Resources: []string{protocol.Secrets}, Objects: secretObjects, Seed: b.contents.Seed}
	return b.runAwkward(ctx, "random", "%ss of random bytes", contents)
}

func (b *benchmark) runAwkward(ctx context.Context, id, title string, contents cluster.Contents) error {
	return b.withCluster(ctx, contents, func(c *cluster.Cluster) error {
		trials, err := b.trials(ctx, c, contents.Resources)
		if err != nil {
			return err
		}
		for _, t := range trials {
			if err := t.inAwkwardSection().awkward(ctx, id, title); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *trial) awkward(ctx context.Context, id, title string) error {
	if t.objects.Resource == protocol.Secrets {
		t.describe()
	}
	rows := startRows{
		memory:   t.row(id+"-memory", title+": memory per object", report.Bytes, awkwardTarget),
		resident: t.row(id+"-resident", title+": resident pages per object", report.Bytes, 0),
		peakRSS:  t.row(id+"-peak-rss", title+": growth of peak RSS", report.Bytes, 0),
		cpu:      t.row(id+"-start", title+": CPU of the start", report.Nanoseconds, 0),
	}
	if err := t.startAll(ctx, t.rivals(), protocol.Variant{}, rows); err != nil {
		return err
	}

	f, err := t.synced(ctx, t.rivals(), protocol.Variant{})
	if err != nil {
		return err
	}
	defer f.stop()
	get := t.row(id+"-get", title+": CPU of a Get", report.Nanoseconds, 0)
	if err := t.sampleTimes(f, get, protocol.Request{Op: protocol.GetRandom}); err != nil {
		return err
	}
	update := t.row(id+"-update", title+": CPU per update", report.Nanoseconds, 0)
	err = t.withCPUProfile(f, update, func() error {
		return t.updateAll(ctx, f, func(i int, cost float64) { update.Add(f[i].Contender, cost) })
	})
	if err != nil {
		return err
	}
	updated := t.row(id+"-memory-updated", title+": memory after reads and updates", report.Bytes, awkwardTarget)
	if err := t.sampleMemory(f, updated); err != nil {
		return err
	}
	t.section.Put(rows.memory, rows.resident, updated, rows.peakRSS, rows.cpu, get, update)
	return f.agree()
}
