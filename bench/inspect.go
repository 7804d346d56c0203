package main

import (
	"context"
	"slices"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// inspect runs the update case on Vane with and without the inspector. Equal processes
// differ by a few percent, as much as is to be measured, so each side has several.
func (t *trial) inspect(ctx context.Context) error {
	if !slices.Contains(t.contenders, contender.Vane) {
		return nil
	}
	var all field
	defer func() { all.stop() }()
	for i := range 2 * t.runs {
		started, err := t.synced(ctx, []contender.Contender{contender.Vane}, protocol.Variant{Inspected: inspected(i)})
		if err != nil {
			return err
		}
		all = append(all, started...)
	}

	cpu := t.row("inspect", "CPU per update of a %s with the inspector on, as a multiple of off", report.Times, inspectTarget)
	sums := map[bool]float64{}
	err := t.withCPUProfile(all[1:2], cpu, func() error {
		return t.updateAll(ctx, all, func(i int, cost float64) {
			if sums[inspected(i)] += cost; i == len(all)-1 {
				cpu.Add(contender.Vane, sums[true]/sums[false])
				clear(sums)
			}
		})
	})
	if err != nil {
		return err
	}

	memory := t.row("inspect-memory", "memory that the inspector has added, after five updates of each %s", report.Bytes, 0)
	used, err := all.ask(protocol.Request{Op: protocol.Memory})
	if err != nil {
		return err
	}
	for i := 0; i < len(used); i += 2 {
		if added := used[i+1] - used[i]; inspected(i) {
			memory.Add(contender.Vane, -added)
		} else {
			memory.Add(contender.Vane, added)
		}
	}
	t.section.Put(cpu, memory)
	return nil
}

// inspected orders the processes off, on, on, off, since the server sends each event
// to one after the other.
func inspected(i int) bool { return i%4 == 1 || i%4 == 2 }
