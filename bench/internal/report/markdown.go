package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vane/vane/bench/internal/contender"
)

// Markdown returns a table for each section, padded so that it also reads well in a terminal.
func (r *Results) Markdown() string { return r.markdown(Overview{}) }

// markdown leaves out the figures that the overview shows.
func (r *Results) markdown(overview Overview) string {
	var b strings.Builder
	var targets, held int
	for _, s := range r.Sections {
		if len(s.Rows) == 0 {
			continue
		}
		fmt.Fprintf(&b, "\n### %s\n\n", s.Title)
		for _, resource := range slices.Sorted(maps.Keys(s.Notes)) {
			fmt.Fprintln(&b, s.Notes[resource])
		}
		if len(s.Notes) > 0 {
			b.WriteString("\n")
		}
		WriteTable(&b, s.cells(overview))
		for _, row := range s.Rows {
			if holds, known := row.verdict(); known {
				targets++
				if holds {
					held++
				}
			}
		}
	}
	head := r.Setup
	if targets > 0 {
		head += fmt.Sprintf("\nTargets that hold: %d of %d.", held, targets)
	}
	return head + "\n" + b.String()
}

func (s *Section) cells(overview Overview) [][]string {
	columns := slices.DeleteFunc(slices.Clone(contender.All), func(c contender.Contender) bool {
		return !slices.ContainsFunc(s.Rows, func(r *Row) bool { return len(r.Samples[c.Name]) > 0 })
	})
	head := []string{""}
	for _, c := range columns {
		head = append(head, c.Title)
	}
	table := [][]string{append(head, "ratio", "target", "holds")}
	for _, row := range s.Rows {
		line := []string{row.Title}
		for _, c := range columns {
			cell := row.cell(c)
			if cell != "" && overview.shows(s, row, c) {
				cell = InOverview
			}
			line = append(line, cell)
		}
		ratio := row.ratioCell(contender.Vane)
		if picked(overview.Rows, s, row) {
			ratio = InOverview
		}
		table = append(table, slices.Concat(line, []string{ratio}, row.judgement()))
	}
	return table
}

func (r *Row) cell(c contender.Contender) string {
	samples := r.Samples[c.Name]
	switch len(samples) {
	case 0:
		return ""
	case 1:
		return r.Unit.Format(samples[0])
	}
	return fmt.Sprintf("%s ±%.0f%%", r.Unit.Format(samples.Median()), 100*samples.Spread())
}

func (r *Row) ratioCell(c contender.Contender) string {
	if ratio, ok := r.ratio(c); ok {
		return FormatRatio(ratio)
	}
	return ""
}

// judgement returns the cells for the target and whether it holds.
func (r *Row) judgement() []string {
	holds, known := r.verdict()
	if !known {
		return []string{"", ""}
	}
	cells := []string{fmt.Sprintf("≤ %.2f", r.share()), "**no**"}
	if r.Unit == Times {
		cells[0] = "≤ " + Times.Format(r.Target)
	}
	if r.WantZero {
		cells[0] = "0"
	}
	if holds {
		cells[1] = "yes"
	}
	return cells
}

// WriteTable aligns the first column to the left, and the others to the right.
func WriteTable(b *strings.Builder, table [][]string) {
	widths := make([]int, len(table[0]))
	for _, line := range table {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := []string{strings.Repeat("-", widths[0])}
	for _, width := range widths[1:] {
		rule = append(rule, strings.Repeat("-", width-1)+":")
	}
	for _, line := range slices.Insert(table, 1, rule) {
		fmt.Fprintf(b, "| %-*s |", widths[0], line[0])
		for i, cell := range line[1:] {
			fmt.Fprintf(b, " %*s |", widths[1+i], cell)
		}
		b.WriteString("\n")
	}
}
