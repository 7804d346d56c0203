package main

import (
	"context"
	"fmt"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// selected is about how many objects a List by label returns.
const selected = 15

// getRounds multiplies the samples of a Get, whose targets are within one sample's noise.
const getRounds = 3

func (t *trial) getRow() *report.Row {
	return t.row("get", "CPU of a Get of a random %s", report.Nanoseconds, getTarget)
}

func (t *trial) read(ctx context.Context) error {
	f, err := t.synced(ctx, t.chosen(contender.Caches...), protocol.Variant{})
	if err != nil {
		return err
	}
	defer f.stop()

	get := t.getRow()
	for range getRounds {
		if err := t.sampleTimes(f, get, protocol.Request{Op: protocol.GetRandom}); err != nil {
			return err
		}
	}
	t.section.Put(get)
	if t.objects.Resource == protocol.Pods {
		if err := t.list(f); err != nil {
			return err
		}
	}
	memory := t.row("memory-read", "memory per %s, after these reads", report.Bytes, memoryTargets[t.objects.Resource])
	if err := t.sampleMemory(f, memory); err != nil {
		return err
	}
	t.section.Put(memory)
	return f.agree() // last, since its encoder leaves memory behind
}

func (t *trial) list(f field) error {
	selections, matches := t.objects.Selections(selected), 0
	for _, s := range selections {
		matches += s.Matches
	}
	title := fmt.Sprintf("CPU of a List by label, of %.0f %%ss", float64(matches)/float64(len(selections)))
	byLabel := t.row("list-by-label", title, report.Nanoseconds, listByLabelTarget)
	if err := t.sampleTimes(f, byLabel, protocol.Request{Op: protocol.ListByLabel, Selections: selections}); err != nil {
		return err
	}
	all := t.row("list-all", "CPU of a List of all %ss", report.Nanoseconds, listAllTarget)
	if err := t.sampleTimes(f, all, protocol.Request{Op: protocol.ListAll}); err != nil {
		return err
	}
	t.section.Put(byLabel, all)
	return nil
}

// hot measures the reads at which a cache of decoded objects is best.
func (t *trial) hot(ctx context.Context) error {
	awkward := t.inAwkwardSection()
	if err := awkward.readLoop(ctx, "one", "one %s in a tight loop", protocol.Variant{}, protocol.GetOne); err != nil {
		return err
	}
	if err := awkward.readLoop(ctx, "unsafe", "UnsafeDisableDeepCopy, %ss", protocol.Variant{DisableDeepCopy: true}, protocol.GetRandom); err != nil {
		return err
	}
	return awkward.readLoop(ctx, "unstructured", "unstructured %ss", protocol.Variant{Unstructured: true}, protocol.GetRandom)
}

func (t *trial) readLoop(ctx context.Context, id, title string, variant protocol.Variant, op protocol.Op) error {
	f, err := t.synced(ctx, t.rivals(), variant)
	if err != nil {
		return err
	}
	defer f.stop()
	get := t.row(id+"-get", title+": CPU of a Get", report.Nanoseconds, 0)
	memory := t.row(id+"-memory", title+": memory per object", report.Bytes, 0)
	if err := t.sampleTimes(f, get, protocol.Request{Op: op}); err != nil {
		return err
	}
	if err := t.sampleMemory(f, memory); err != nil {
		return err
	}
	t.section.Put(get, memory)
	return f.agree()
}

func (t *trial) queue(ctx context.Context) error {
	var f field
	defer func() { f.stop() }()
	for _, c := range t.rivals() {
		p, err := t.launch(ctx, c, protocol.Variant{})
		if err != nil {
			return err
		}
		f = append(f, p)
	}
	for _, c := range []struct {
		id, title  string
		op         protocol.Op
		namespaces int
	}{
		{"queue", "time per key through the queue, four workers", protocol.Queue, 40},
		{"queue/one-namespace", "time per key through a controller's queue, 1 namespace", protocol.ControllerQueue, 1},
		{"queue/many-namespaces", "time per key through a controller's queue, 10,000 namespaces", protocol.ControllerQueue, 10_000},
	} {
		row := &report.Row{ID: c.id, Title: c.title, Unit: report.Nanoseconds, Target: queueTarget}
		if err := t.sampleTimes(f, row, protocol.Request{Op: c.op, Count: c.namespaces}); err != nil {
			return err
		}
		t.section.Put(row)
	}
	return nil
}
