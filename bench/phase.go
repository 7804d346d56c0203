package main

import (
	"context"
	"slices"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// launchShardOperator starts a process of the Shard operator, which does nothing yet.
func (t *trial) launchShardOperator(ctx context.Context, c contender.Contender, settings protocol.Settings) (*contender.Process, error) {
	binary, err := t.binary(ctx, c, "shardoperator")
	if err != nil {
		return nil, err
	}
	settings.Profiled = t.profileDir != ""
	return c.Run(ctx, binary, t.cluster.Kubeconfig, settings)
}

// table is rows in the order in which they were first asked for.
type table []*report.Row

func (tb *table) row(id, title string, unit report.Unit) *report.Row {
	if i := slices.IndexFunc(*tb, func(r *report.Row) bool { return r.ID == id }); i >= 0 {
		return (*tb)[i]
	}
	row := &report.Row{ID: id, Title: title, Unit: unit}
	*tb = append(*tb, row)
	return row
}

// phase is a stretch of the Shard operator's life. It has a row for each cost
// that is of interest, and nil for the others.
type phase struct {
	writes, reads, reconciles, cpu, serverCPU *report.Row
	// per divides each cost.
	per float64
}

// measure adds what work costs, with all the reconciles that follow from it.
func (t *trial) measure(ctx context.Context, p *contender.Process, ph phase, work func() error) error {
	counters := map[protocol.Op]*report.Row{protocol.Writes: ph.writes, protocol.Reads: ph.reads, protocol.Reconciles: ph.reconciles, protocol.CPU: ph.cpu}
	read := func() (map[*report.Row]float64, error) {
		values := map[*report.Row]float64{}
		for op, row := range counters {
			var err error
			if values[row], err = p.Ask(protocol.Request{Op: op}); err != nil {
				return nil, err
			}
		}
		server, err := t.cluster.ServerUsage(ctx)
		values[ph.serverCPU] = server.CPU
		delete(values, nil)
		return values, err
	}

	before, err := read()
	if err != nil {
		return err
	}
	err = t.withCPUProfile(field{p}, ph.cpu, func() error {
		if err := work(); err != nil {
			return err
		}
		_, err := p.Ask(protocol.Request{Op: protocol.Settle})
		return err
	})
	if err != nil {
		return err
	}
	after, err := read()
	for row, value := range after {
		row.Add(p.Contender, (value-before[row])/ph.per)
	}
	return err
}

// weigh adds the operator's memory, resident pages and peak RSS, each divided by per.
func (t *trial) weigh(p *contender.Process, rows startRows, per float64) error {
	f := field{p}
	if err := f.sample(rows.memory, protocol.Request{Op: protocol.Memory}, per); err != nil {
		return err
	}
	if procfs.Available {
		if err := f.sample(rows.resident, protocol.Request{Op: protocol.Resident}, per); err != nil {
			return err
		}
		if err := f.sample(rows.peakRSS, protocol.Request{Op: protocol.PeakRSS}, per); err != nil {
			return err
		}
	}
	return t.profile(f, rows.memory, protocol.HeapProfile, "heap")
}

// changeInBatches changes the first n objects of a trial, and waits until the
// operator has reconciled each, on top of the seen versions before.
func changeInBatches(p *contender.Process, seen, n int, change func(from, to int) error) error {
	for from := 0; from < n; from += updateBatch {
		to := min(n, from+updateBatch)
		if err := change(from, to); err != nil {
			return err
		}
		if _, err := p.Ask(protocol.Request{Op: protocol.Await, Count: seen + to}); err != nil {
			return err
		}
	}
	return nil
}
