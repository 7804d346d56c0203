package main

import (
	"context"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// largeFactor is how many times the main cluster's objects the large one has.
const largeFactor = 10

func (b *benchmark) large(ctx context.Context) error {
	contents := b.contents
	contents.Objects *= largeFactor
	if !b.kindsChosen {
		contents.Resources = []string{protocol.Pods}
	}
	return b.withCluster(ctx, contents, func(c *cluster.Cluster) error {
		trials, err := b.trials(ctx, c, contents.Resources)
		if err != nil {
			return err
		}
		for _, t := range trials {
			t.section = b.figures.Section(largeSection, describe(contents.Objects, c.Templates))
			t.describe()
			if err := t.large(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// large starts each operator once, since a start at this size averages enough by itself.
func (t *trial) large(ctx context.Context) error {
	rows, get := t.startRows(), t.getRow()
	relist := t.row("relist", "peak of the cache in a relist of %ss", report.Times, relistTarget)
	for _, c := range t.rivals() {
		p, err := t.launch(ctx, c, protocol.Variant{Cuttable: true})
		if err != nil {
			return err
		}
		f := field{p}
		err = t.measureStart(f, rows)
		if err == nil {
			err = t.sampleTimes(f, get, protocol.Request{Op: protocol.GetRandom})
		}
		if err == nil {
			err = t.relist(ctx, f, relist)
		}
		p.Stop()
		if err != nil {
			return err
		}
	}
	t.section.Put(rows.memory, rows.resident, rows.peakRSS, rows.cpu, get, relist)

	if err := t.pagedStarts(ctx, 1); err != nil {
		return err
	}

	t.compareWithMain(rows.memory, "memory per %s", 1)
	t.compareWithMain(rows.peakRSS, "peak RSS per %s", largeFactor)
	t.compareWithMain(rows.cpu, "CPU of the start per %s", largeFactor)
	t.compareWithMain(get, "CPU of a Get of a %s", 1)
	return nil
}

// relist changes a tenth of the objects while the operator's watch is down.
func (t *trial) relist(ctx context.Context, f field, row *report.Row) error {
	if _, err := f.ask(protocol.Request{Op: protocol.Cut}); err != nil {
		return err
	}
	n := len(t.objects.Keys)
	if err := t.objects.Update(ctx, 0, n/10); err != nil {
		return err
	}
	return f.sample(row, protocol.Request{Op: protocol.Relist, Count: n + n/10}, 1)
}

// compareWithMain adds a row that divides a figure, per object, by the main cluster's.
func (t *trial) compareWithMain(large *report.Row, title string, per float64) {
	base := t.figures.Row(mainSection(t.cluster.Templates), large.ID)
	if base == nil || !t.figures.Has(mainSection(t.cluster.Templates), describe(t.contents.Objects, t.cluster.Templates)) {
		t.log.Printf("%s: nothing to compare with; run the cases start and read first, or add to their --results", large.Title)
		return
	}
	row := t.row("", title+" ÷ that at "+report.Count(t.contents.Objects), report.Times, scalingTarget)
	row.ID = large.ID + "-scaling"
	for _, c := range contender.All {
		if before, ok := base.Median(c); ok {
			if now, ok := large.Median(c); ok {
				row.Add(c, now/per/before)
			}
		}
	}
	t.section.Put(row)
}
