package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vane/vane/bench/internal/contender"
)

// InOverview stands in the scorecard for a figure that the overview shows. The scorecard's page defines the link.
const InOverview = "[overview]"

// Overview selects what users are shown of a region: a table of one section's Rows, or Sentences.
type Overview struct {
	Rows []Pick
	// Also is a contender that the table shows beside Vane and the peer.
	Also contender.Contender
	// Chart stands above the table. One region may have it.
	Chart *Chart

	// Sentences have a format as their Label, with verbs for the section's title, Vane's figure and the peer's.
	Sentences []Pick
}

// Pick is a row, and what to call it.
type Pick struct{ Section, Row, Label string }

func (o Overview) contenders() []contender.Contender {
	if o.Also.Name == "" {
		return []contender.Contender{contender.Vane}
	}
	return []contender.Contender{contender.Vane, o.Also}
}

// picked reports whether the overview shows a row, which it does only beside the peer's figure.
func picked(picks []Pick, s *Section, row *Row) bool {
	_, compared := row.ratio(contender.Vane)
	return compared && slices.ContainsFunc(picks, func(p Pick) bool { return p.Section == s.ID && p.Row == row.ID })
}

// shows reports whether the overview has c's figure in a row.
func (o Overview) shows(s *Section, row *Row, c contender.Contender) bool {
	rival := c == contender.Vane || c == contender.Peer
	return picked(o.Rows, s, row) && (rival || c == o.Also) || picked(o.Sentences, s, row) && rival
}

// markdown returns "" if none of the picks was measured.
func (o Overview) markdown(r *Results) string {
	var b strings.Builder
	for _, p := range o.Sentences {
		row := r.Row(p.Section, p.Row)
		if _, ok := row.ratio(contender.Vane); ok {
			own, _ := row.Median(contender.Vane)
			peer, _ := row.Median(contender.Peer)
			fmt.Fprintf(&b, p.Label+"\n", r.find(p.Section).Title, row.Unit.Format(own), row.Unit.Format(peer))
		}
	}

	table := [][]string{{"", contender.Peer.Title}}
	for _, c := range o.contenders() {
		table[0] = append(table[0], c.Title, "ratio")
	}
	for _, p := range o.Rows {
		row := r.Row(p.Section, p.Row)
		if _, ok := row.ratio(contender.Vane); !ok {
			continue
		}
		line := []string{p.Label, row.cell(contender.Peer)}
		for _, c := range o.contenders() {
			line = append(line, row.cell(c), row.ratioCell(c))
		}
		table[0][0], table = r.find(p.Section).Title, append(table, line)
	}
	if len(table) > 1 {
		WriteTable(&b, table)
	}
	return b.String()
}
