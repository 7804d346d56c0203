package main

import (
	"context"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// startRows are the figures that one start yields.
type startRows struct{ memory, resident, peakRSS, cpu *report.Row }

func (t *trial) startRows() startRows {
	return startRows{
		memory:   t.row("memory", "memory per cached %s", report.Bytes, memoryTargets[t.objects.Resource]),
		resident: t.row("resident", "resident pages per cached %s", report.Bytes, 0),
		peakRSS:  t.row("peak-rss", "growth of peak RSS, start on %ss", report.Bytes, peakRSSTarget),
		cpu:      t.row("start", "CPU of the start on %ss", report.Nanoseconds, startTarget),
	}
}

func (t *trial) start(ctx context.Context) error {
	rows := t.startRows()
	if err := t.startAll(ctx, t.runs, t.chosen(contender.Caches...), protocol.Variant{}, rows); err != nil {
		return err
	}
	t.section.Put(rows.memory, rows.resident, rows.peakRSS, rows.cpu)
	return nil
}

func (t *trial) paged(ctx context.Context) error { return t.pagedStarts(ctx, t.runs) }

func (t *trial) pagedStarts(ctx context.Context, runs int) error {
	rows := startRows{
		peakRSS: t.row("paged-peak-rss", "growth of peak RSS, paged start on %ss", report.Bytes, 0),
		cpu:     t.row("paged-start", "CPU of the paged start on %ss", report.Nanoseconds, startTarget),
	}
	if err := t.startAll(ctx, runs, t.rivals(), protocol.Variant{Paged: true}, rows); err != nil {
		return err
	}
	t.section.Put(rows.peakRSS, rows.cpu)
	return nil
}

// startAll takes so many runs of the start, with one operator alive at a time.
func (t *trial) startAll(ctx context.Context, runs int, contenders []contender.Contender, variant protocol.Variant, rows startRows) error {
	for range runs {
		for _, c := range contenders {
			p, err := t.launch(ctx, c, variant)
			if err != nil {
				return err
			}
			err = t.measureStart(field{p}, rows)
			p.Stop()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// measureStart leaves out the figures at rest if rows has no place for them.
func (t *trial) measureStart(f field, rows startRows) error {
	err := t.withCPUProfile(f, rows.cpu, func() error { return f.sample(rows.cpu, protocol.Request{Op: protocol.Start}, 1) })
	if err == nil && procfs.Available {
		err = f.sample(rows.peakRSS, protocol.Request{Op: protocol.PeakRSS}, 1)
	}
	if err != nil || rows.memory == nil {
		return err
	}
	if err := t.sampleMemory(f, rows.memory); err != nil || !procfs.Available {
		return err
	}
	return f.sample(rows.resident, protocol.Request{Op: protocol.Resident}, t.count())
}
