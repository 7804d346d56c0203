package main

import (
	"fmt"
	"strings"

	"github.com/vane/vane/bench/internal/report"
)

// What eight replicas may take, as a multiple of one alone. A crash is set against its start.
const (
	memoryTarget = 0.2
	bytesTarget  = 1.3
	crashTarget  = 0.2
)

// figures are the results of one run.
type figures struct {
	options
	setting          string
	one, four, eight column // with ShardByNamespace and the gate
	ungated, whole   column // eight without the gate, and eight without ShardByNamespace
}

func (c cost) bytes() string {
	return fmt.Sprintf("%s (%s)", report.Bytes.Format(c.received), report.Bytes.Format(c.inflated))
}

// overview has the figure that markdown leaves out.
func (f *figures) overview() string {
	return fmt.Sprintf("Of eight replicas that split %s Pods, the fullest holds %s of the cache that one alone would.\n",
		report.Count(f.objects), report.FormatRatio(f.eight.memory/f.one.memory))
}

func (f *figures) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s Pods in %s namespaces, %s. `LeaseDuration` is %s.\n", report.Count(f.objects), report.Count(f.namespaces), f.setting, f.lease)
	b.WriteString("Bytes are the sum over all replicas, as read from their sockets, and in brackets with gzip undone.\n\n")
	report.WriteTable(&b, f.targets())
	b.WriteString("\n")
	report.WriteTable(&b, f.measurements())
	if f.compare {
		// Without the gate, all but one of the replicas get each update only to drop it.
		dropped := (f.ungated.updates.cpu - f.eight.updates.cpu) / float64(f.updates()*(f.ungated.replicas-1))
		fmt.Fprintf(&b, "\nBy the difference that the gate makes, an update that a replica gets and drops costs it %s of CPU.\n", report.Nanoseconds.Format(dropped))
	}
	return b.String()
}

func (f *figures) targets() [][]string {
	table := [][]string{{"8 replicas ÷ 1, with the gate", "ratio", "target", "holds"}}
	row := func(title, ratios string, worst, target float64) {
		holds := "**no**"
		if worst <= target {
			holds = "yes"
		}
		table = append(table, []string{title, ratios, fmt.Sprintf("≤ %.2f", target), holds})
	}
	bytesRow := func(title string, eight, one cost, target float64) {
		received, inflated := eight.received/one.received, eight.inflated/one.inflated
		row(title, fmt.Sprintf("%s (%s)", report.FormatRatio(received), report.FormatRatio(inflated)), max(received, inflated), target)
	}
	row("memory of the fullest cache", report.InOverview, f.eight.memory/f.one.memory, memoryTarget)
	bytesRow("bytes for the start", f.eight.start, f.one.start, bytesTarget)
	bytesRow("bytes for the updates", f.eight.updates, f.one.updates, bytesTarget)
	follower, leader := f.eight.moved[followerCrash], f.eight.moved[leaderCrash]
	worse := cost{received: max(follower.received, leader.received), inflated: max(follower.inflated, leader.inflated)}
	bytesRow("bytes for the worse crash ÷ those for the start of 1", worse, f.one.start, crashTarget)
	return table
}

func (f *figures) measurements() (table [][]string) {
	columns := []column{f.one, f.four, f.eight}
	if f.compare {
		columns = append(columns, f.ungated, f.whole)
	}
	row := func(title string, cell func(column) string) {
		line := []string{title}
		for _, c := range columns {
			line = append(line, cell(c))
		}
		table = append(table, line)
	}
	// A figure of zero wasn't measured.
	figure := func(title string, unit report.Unit, value func(column) float64) {
		row(title, func(c column) string {
			if value(c) == 0 {
				return ""
			}
			return unit.Format(value(c))
		})
	}
	step := func(title string, of func(column) cost) {
		row(title, func(c column) string {
			if of(c) == (cost{}) {
				return ""
			}
			return of(c).bytes()
		})
	}
	timed := func(title string, of func(column) cost) {
		step(title, of)
		figure("… until the last key has run", report.Nanoseconds, func(c column) float64 { return float64(of(c).took) })
	}

	row("replicas", func(c column) string { return c.title })
	figure("most Pods that one reconciles", report.Number, func(c column) float64 { return float64(c.pods) })
	figure("memory of the fullest cache", report.Bytes, func(c column) float64 { return c.memory })
	figure("highest RSS, after a collection", report.Bytes, func(c column) float64 { return c.rss })
	figure("highest peak of RSS", report.Bytes, func(c column) float64 { return c.peakRSS })
	timed("the start", func(c column) cost { return c.start })
	step(report.Count(f.updates())+" updates", func(c column) cost { return c.updates })
	figure("… CPU for each, in all replicas", report.Nanoseconds, func(c column) float64 { return c.updates.cpu / float64(f.updates()) })
	figure("… CPU for each, in the API server", report.Nanoseconds, func(c column) float64 { return c.updates.serverCPU / float64(f.updates()) })
	for _, m := range []move{followerCrash, leaderCrash, join, cleanStop} {
		timed(string(m), func(c column) cost { return c.moved[m] })
	}
	return table
}
