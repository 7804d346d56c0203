package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/replicas/script"
)

// figures are the results of one run.
type figures struct {
	options
	setting   string
	handOvers []handOvers // in the order of entrants
	one, four float64     // reconciles per second
}

// overview has the figures that markdown leaves out.
func (f figures) overview() string {
	successor := func(entrant int) string { return median(f.handOvers[entrant].clean.reconciled) }
	return fmt.Sprintf("With %s Pods, a standby reconciles %s after its leader was told to stop, against %s, or %s with `EnableWarmup`.\n"+
		"Four sharded replicas whose reconciles wait on something else do %.2f times the work of one.\n",
		report.Count(f.objects), successor(0), successor(1), successor(2), f.four/f.one)
}

func (f figures) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s Pods, %s.\n\n| from the signal to the leader until its successor |", report.Count(f.objects), f.setting)
	for _, e := range entrants {
		fmt.Fprintf(&b, " %s |", e.title)
	}
	b.WriteString("\n| --- |" + strings.Repeat(" ---: |", len(entrants)) + "\n")
	row := func(title string, cell func(handOvers) string) {
		fmt.Fprintf(&b, "| %s |", title)
		for _, h := range f.handOvers {
			b.WriteString(" " + cell(h) + " |")
		}
		b.WriteString("\n")
	}
	row("is elected, after SIGTERM", func(h handOvers) string { return median(h.clean.elected) + extremes(h.clean.elected) })
	row("reconciles, after SIGTERM", func(h handOvers) string { return report.InOverview + extremes(h.clean.reconciled) })
	row("is elected, after SIGKILL", func(h handOvers) string { return median(h.crash.elected) })
	row("reconciles, after SIGKILL", func(h handOvers) string { return median(h.crash.reconciled) })
	fmt.Fprintf(&b, "\nSIGTERM has the median and range of %d hand-overs. SIGKILL has one, with a `LeaseDuration` of %s.\n\n", f.rounds, f.lease)

	fmt.Fprintf(&b, "| sharded replicas, each with %d workers that wait %s | reconciles per second |\n| --- | ---: |\n", script.Workers, script.Wait)
	fmt.Fprintf(&b, "| 1 | %.0f |\n| 4 | %.0f |\n", f.one, f.four)
	return b.String()
}

func median(times report.Samples) string { return report.Nanoseconds.Format(times.Median()) }

func extremes(times report.Samples) string {
	if len(times) < 2 {
		return ""
	}
	return fmt.Sprintf(" (%s to %s)", report.Nanoseconds.Format(slices.Min(times)), report.Nanoseconds.Format(slices.Max(times)))
}
