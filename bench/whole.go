package main

import (
	"context"
	"fmt"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// memoryLimit is the rule for sizing memory in docs/reference/performance.md.
func memoryLimit(cache float64) float64 { return 3*cache + 60e6 }

// wholeRows are the figures of one phase of the whole operator.
type wholeRows struct{ cpu, peakRSS, requests, reconciles, median, p99 *report.Row }

func (tb *table) wholeTotals(id, title string) wholeRows {
	rows := wholeRows{
		cpu:      tb.row(id, title+"CPU", report.Nanoseconds),
		peakRSS:  tb.row(id+"-peak-rss", title+"peak RSS", report.Bytes),
		requests: tb.row(id+"-requests", title+"requests", report.Number),
	}
	rows.cpu.Target, rows.peakRSS.Target = wholeCPUTarget, peakRSSTarget
	return rows
}

func (tb *table) wholePhase(id, title, delay string) wholeRows {
	rows := tb.wholeTotals(id, title+": ")
	rows.reconciles = tb.row(id+"-reconciles", title+": reconciles", report.Number)
	rows.median = tb.row(id+"-median", title+": "+delay+", median", report.Nanoseconds)
	rows.p99 = tb.row(id+"-p99", title+": "+delay+", 99th percentile", report.Nanoseconds)
	return rows
}

// whole gives each contender a server of its own, with a copy of the same owners.
func (b *benchmark) whole(ctx context.Context) error {
	contents := b.contents
	contents.Objects /= 2
	var owners *cluster.Owners
	b.log.Printf("making %s owners", report.Count(contents.Objects))
	err := b.withCluster(ctx, cluster.Contents{}, func(c *cluster.Cluster) (err error) {
		if owners, err = c.MakeOwners(ctx, contents); err != nil {
			return err
		}
		return b.describeSetup(ctx, c)
	})
	if err != nil {
		return err
	}
	section := b.figures.Section(wholeSection, fmt.Sprintf("%s owners with %s Pods", report.Count(contents.Objects), report.Count(owners.Pods)))

	var tb table
	life := wholeLife{
		total:   tb.wholeTotals("all", "in all: "),
		start:   tb.wholePhase("start", "start", "time to a status"),
		stream:  tb.wholePhase("stream", "stream", "change to status"),
		restart: tb.wholePhase("restart", "restart", "time to a status"),
		memory:  tb.row("memory", "at the end: memory", report.Bytes),
		sizing:  tb.row("sizing", "peak RSS ÷ the limit that the rule for sizing gives", report.Times),
	}
	life.sizing.Target = 1
	for _, c := range b.chosen(contender.Vane, contender.Peer, contender.Children) {
		err := b.withCluster(ctx, cluster.Contents{}, func(server *cluster.Cluster) error {
			life.trial, life.contender = &trial{benchmark: b, cluster: server, section: section}, c
			return owners.Play(ctx, server, life.run)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
	}
	section.Put(tb...)
	return nil
}

// wholeLife takes one contender through the three phases.
type wholeLife struct {
	*trial
	contender                     contender.Contender
	total, start, stream, restart wholeRows
	memory, sizing                *report.Row

	process *contender.Process
	// counted is what the process had counted at the end of its last phase.
	counted map[protocol.Op]float64
}

func (l *wholeLife) run(ctx context.Context, s *cluster.Scenario) error {
	join := func() error {
		_, err := l.process.Ask(protocol.Request{Op: protocol.Join})
		return err
	}
	err := l.withProcess(ctx, func() error {
		if err := l.phase(l.start, func() ([]float64, error) { return s.Start(ctx, join) }); err != nil {
			return err
		}
		return l.phase(l.stream, func() ([]float64, error) { return s.Stream(ctx) })
	})
	if err != nil {
		return err
	}
	err = l.withProcess(ctx, func() error {
		if err := l.phase(l.restart, func() ([]float64, error) { return s.Restart(ctx, join) }); err != nil {
			return err
		}
		return field{l.process}.sample(l.memory, protocol.Request{Op: protocol.Memory}, 1)
	})
	if err != nil {
		return err
	}
	l.addUp()
	return l.cluster.CheckOwners(ctx)
}

func (l *wholeLife) withProcess(ctx context.Context, use func() error) error {
	binary, err := l.binary(ctx, l.contender, "wholeoperator")
	if err != nil {
		return err
	}
	if l.process, err = l.contender.Run(ctx, binary, l.cluster.Kubeconfig, protocol.Settings{Profiled: l.profileDir != ""}); err != nil {
		return err
	}
	defer l.process.Stop()
	l.counted = map[protocol.Op]float64{}
	// The answer shows that the process is up, so that no delay includes its loading.
	if _, err := l.process.Ask(protocol.Request{Op: protocol.CPU}); err != nil {
		return err
	}
	return use()
}

// phase adds what the process has spent since its last phase, or else since it began.
func (l *wholeLife) phase(rows wholeRows, play func() (delays []float64, err error)) error {
	l.log.Printf("%s: %s", l.contender.Name, rows.cpu.ID)
	p := l.process
	err := l.withCPUProfile(field{p}, rows.cpu, func() error {
		delays, err := play()
		if err != nil {
			return p.Abort(rows.cpu.ID, err.Error())
		}
		rows.median.Add(l.contender, report.Samples(delays).Median())
		rows.p99.Add(l.contender, report.Samples(delays).Percentile(99))
		_, err = p.Ask(protocol.Request{Op: protocol.Settle})
		return err
	})
	if err != nil {
		return err
	}
	spent := map[protocol.Op]float64{}
	for _, op := range []protocol.Op{protocol.CPU, protocol.Reads, protocol.Writes, protocol.Reconciles} {
		count, err := p.Ask(protocol.Request{Op: op})
		if err != nil {
			return err
		}
		spent[op], l.counted[op] = count-l.counted[op], count
	}
	rows.cpu.Add(l.contender, spent[protocol.CPU])
	rows.requests.Add(l.contender, spent[protocol.Reads]+spent[protocol.Writes])
	rows.reconciles.Add(l.contender, spent[protocol.Reconciles])
	if procfs.Available {
		memory, err := procfs.Read(p.PID())
		if err != nil {
			return err
		}
		rows.peakRSS.Add(l.contender, memory.PeakRSS)
		if err := procfs.ResetPeak(p.PID()); err != nil {
			return err
		}
	}
	return l.profile(field{p}, rows.cpu, protocol.HeapProfile, "heap")
}

func (l *wholeLife) addUp() {
	of := func(row *report.Row) float64 {
		figure, _ := row.Median(l.contender)
		return figure
	}
	l.total.cpu.Add(l.contender, of(l.start.cpu)+of(l.stream.cpu)+of(l.restart.cpu))
	l.total.requests.Add(l.contender, of(l.start.requests)+of(l.stream.requests)+of(l.restart.requests))
	if !procfs.Available {
		return
	}
	peak := max(of(l.start.peakRSS), of(l.stream.peakRSS), of(l.restart.peakRSS))
	l.total.peakRSS.Add(l.contender, peak)
	if l.contender != contender.Peer {
		l.sizing.Add(l.contender, peak/memoryLimit(of(l.memory)))
	}
}
