package main

import (
	"context"
	"slices"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

const (
	updateRounds = 5
	// updateBatch bounds how far the writes run ahead of the slowest operator. The
	// server drops a watch that lags, and the relist would count as updates.
	updateBatch = 250
)

// update has all operators watch the same updates. Each round is one sample.
func (t *trial) update(ctx context.Context) error {
	plain, err := t.synced(ctx, t.chosen(contender.Caches...), protocol.Variant{})
	if err != nil {
		return err
	}
	defer plain.stop()
	filtered, err := t.synced(ctx, t.rivals(), protocol.Variant{Predicate: true})
	if err != nil {
		return err
	}
	defer filtered.stop()

	cpu := t.row("update", "CPU per update of a %s", report.Nanoseconds, updateTarget)
	filteredCPU := t.row("update-predicate", "CPU per update of a %s, with a predicate", report.Nanoseconds, predicateTarget)
	both := slices.Concat(plain, filtered)
	rounds := func() error {
		return t.updateAll(ctx, both, func(i int, cost float64) {
			if i < len(plain) {
				cpu.Add(both[i].Contender, cost)
			} else {
				filteredCPU.Add(both[i].Contender, cost)
			}
		})
	}
	err = t.withCPUProfile(plain, cpu, func() error { return t.withCPUProfile(filtered, filteredCPU, rounds) })
	if err != nil {
		return err
	}

	memory := t.row("memory-updated", "memory per %s, after five updates of each", report.Bytes, updatedMemoryTarget)
	if err := t.sampleMemory(plain, memory); err != nil {
		return err
	}
	t.section.Put(cpu, filteredCPU, memory)
	return both.agree()
}

// updateAll updates every object updateRounds times, in operators that have only
// synced so far. After each round it reports the CPU time per update of each f[i].
func (t *trial) updateAll(ctx context.Context, f field, record func(i int, cost float64)) error {
	n := len(t.objects.Keys)
	await := func(versions int) ([]float64, error) {
		return f.ask(protocol.Request{Op: protocol.Await, Count: versions})
	}
	for round := 1; round <= updateRounds; round++ {
		seen := round * n
		before, err := await(seen)
		if err != nil {
			return err
		}
		for from := 0; from < n; from += updateBatch {
			if err := t.objects.Update(ctx, from, min(n, from+updateBatch)); err != nil {
				return err
			}
			if _, err := await(seen + from); err != nil {
				return err
			}
		}
		after, err := await(seen + n)
		if err != nil {
			return err
		}
		for i := range f {
			record(i, (after[i]-before[i])/float64(n))
		}
	}
	return nil
}
