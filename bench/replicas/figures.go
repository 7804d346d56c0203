package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/replicas/script"
)

const (
	beginMark = "<!-- figures: the benchmark writes from here -->"
	endMark   = "<!-- figures: to here -->"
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

// around returns the text before and after the marked region of a page.
func around(page string) (before, after string, err error) {
	text, err := os.ReadFile(page)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(text), beginMark)
	if _, after, found := strings.Cut(rest, endMark); found {
		return before, after, nil
	}
	return "", "", fmt.Errorf("%s needs the line %q, and after it %q", page, beginMark, endMark)
}

func (f figures) publish() error {
	before, after, err := around(f.page)
	if err != nil {
		return err
	}
	return os.WriteFile(f.page, []byte(before+beginMark+"\n\n"+f.markdown()+"\n"+endMark+after), 0o644)
}
