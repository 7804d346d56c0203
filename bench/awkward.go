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
	bulkyObjects  = 20
	bulkySize     = 1_000_000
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
	return b.runAwkward(ctx, contents, func(t *trial) error {
		return t.awkward(ctx, "small", fmt.Sprintf("a cluster of %d %%ss", smallObjects))
	})
}

// secrets are objects that can't be compressed.
func (b *benchmark) secrets(ctx context.Context) error {
	contents := cluster.Contents{Resources: []string{protocol.Secrets}, Objects: secretObjects, Seed: b.contents.Seed}
	return b.runAwkward(ctx, contents, func(t *trial) error { return t.awkward(ctx, "random", "%ss of random bytes") })
}

// bulky are objects whose Get is, for the peer, little but one copy of bytes, or none.
func (b *benchmark) bulky(ctx context.Context) error {
	for _, c := range []struct {
		id, title string
		resources []string
		text      bool
	}{
		{"bulky-random", "one %s of 1 MB of random bytes in a tight loop", []string{protocol.Secrets}, false},
		{"bulky-text", "one %s of 1 MB of text in a tight loop", []string{protocol.Secrets, protocol.ConfigMaps}, true},
	} {
		contents := cluster.Contents{Resources: c.resources, Objects: bulkyObjects, ValueSize: bulkySize, Text: c.text, Seed: b.contents.Seed}
		err := b.runAwkward(ctx, contents, func(t *trial) error { return t.readLoop(ctx, c.id, c.title, protocol.Variant{}, protocol.GetOne) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) runAwkward(ctx context.Context, contents cluster.Contents, measure func(*trial) error) error {
	return b.withCluster(ctx, contents, func(c *cluster.Cluster) error {
		trials, err := b.trials(ctx, c, contents.Resources)
		if err != nil {
			return err
		}
		for _, t := range trials {
			if err := measure(t.inAwkwardSection()); err != nil {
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
		memory:   t.row(id+"-memory", title+": memory per object", report.Bytes, 0),
		resident: t.row(id+"-resident", title+": resident pages per object", report.Bytes, 0),
		peakRSS:  t.row(id+"-peak-rss", title+": growth of peak RSS", report.Bytes, 0),
		cpu:      t.row(id+"-start", title+": CPU of the start", report.Nanoseconds, 0),
	}
	if err := t.startAll(ctx, t.runs, t.rivals(), protocol.Variant{}, rows); err != nil {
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
	updated := t.row(id+"-memory-updated", title+": memory after reads and updates", report.Bytes, 0)
	if err := t.sampleMemory(f, updated); err != nil {
		return err
	}
	t.section.Put(rows.memory, rows.resident, updated, rows.peakRSS, rows.cpu, get, update)
	return f.agree()
}
