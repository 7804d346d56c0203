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

func (f figures) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s Pods, %s.\n\n| from the signal to the leader until its successor |", report.Count(f.objects), f.setting)
	for _, e := range entrants {
		fmt.Fprintf(&b, " %s |", e.title)
	}
	b.WriteString("\n| --- |" + strings.Repeat(" ---: |", len(entrants)) + "\n")
	row := func(title string, pick func(handOvers) report.Samples) {
		fmt.Fprintf(&b, "| %s |", title)
		for _, h := range f.handOvers {
			samples := pick(h)
			b.WriteString(" " + report.Nanoseconds.Format(samples.Median()))
			if len(samples) > 1 {
				fmt.Fprintf(&b, " (%s to %s)", report.Nanoseconds.Format(slices.Min(samples)), report.Nanoseconds.Format(slices.Max(samples)))
			}
			b.WriteString(" |")
		}
		b.WriteString("\n")
	}
	row("is elected, after SIGTERM", func(h handOvers) report.Samples { return h.clean.elected })
	row("reconciles, after SIGTERM", func(h handOvers) report.Samples { return h.clean.reconciled })
	row("is elected, after SIGKILL", func(h handOvers) report.Samples { return h.crash.elected })
	row("reconciles, after SIGKILL", func(h handOvers) report.Samples { return h.crash.reconciled })
	fmt.Fprintf(&b, "\nSIGTERM has the median and range of %d hand-overs. SIGKILL has one, with a `LeaseDuration` of %s.\n\n", f.rounds, f.lease)

	fmt.Fprintf(&b, "| sharded replicas, each with %d workers that wait %s | reconciles per second | against one |\n| --- | ---: | ---: |\n", script.Workers, script.Wait)
	fmt.Fprintf(&b, "| 1 | %.0f | |\n| 4 | %.0f | %.2f× |\n", f.one, f.four, f.four/f.one)
	return b.String()
}
