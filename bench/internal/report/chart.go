package report

import (
	"errors"
	"fmt"
	"html"
	"strings"

	"github.com/vane/vane/bench/internal/contender"
)

// Chart selects what the chart shows.
type Chart struct {
	Section string
	Groups  []Group
}

// Group is some bars under a heading.
type Group struct {
	Title string
	Bars  []Bar
}

// Bar is a row, with a label that is short enough for the chart.
type Bar struct{ Row, Label string }

// The chart's geometry, in pixels.
const (
	chartWidth  = 860
	margin      = 28
	barsLeft    = 250
	barsWidth   = 390
	barHeight   = 16
	rowHeight   = 26
	groupHeight = 34
	headHeight  = 78
)

const chartStyle = `<style>
text { font: 13px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 19px; font-weight: 600 }
.group { font-size: 11px; font-weight: 600; letter-spacing: .08em }
.strong { font-weight: 600 }
.quiet, .group { fill: #656d76 }
.paper { fill: #ffffff; stroke: #d0d7de }
.peer { fill: #dde2e8 }
.vane { fill: #0d9488 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .quiet, .group { fill: #9198a1 }
  .paper { fill: #0d1117; stroke: #30363d }
  .peer { fill: #30363d }
  .vane { fill: #2dd4bf }
}
</style>`

// SVG draws Vane's cost as a share of the peer's, for each bar that was measured for both.
func (r *Results) SVG(chart Chart) (string, error) {
	longest := 1.0
	for _, g := range chart.Groups {
		for _, bar := range g.Bars {
			ratio, _ := r.Row(chart.Section, bar.Row).ratio(contender.Vane)
			longest = max(longest, ratio)
		}
	}

	var body strings.Builder
	y := headHeight
	for _, g := range chart.Groups {
		heading := strings.ToUpper(g.Title)
		for _, bar := range g.Bars {
			row := r.Row(chart.Section, bar.Row)
			if _, ok := row.ratio(contender.Vane); !ok {
				continue
			}
			if heading != "" {
				writeText(&body, margin, y+groupHeight-10, "start", "group", heading)
				y, heading = y+groupHeight, ""
			}
			writeBar(&body, y, bar.Label, row, barsWidth/longest)
			y += rowHeight
		}
	}
	if y == headHeight {
		return "", errors.New("there is nothing to chart: measure both Vane and controller-runtime")
	}

	const title = "What a whole operator costs on Vane"
	var b strings.Builder
	height := y + margin - 8
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n", chartWidth, height)
	fmt.Fprintf(&b, "<title>%s, as a share of controller-runtime</title>\n%s\n", title, chartStyle)
	fmt.Fprintf(&b, `<rect class="paper" x=".5" y=".5" width="%d" height="%d" rx="8"/>`+"\n", chartWidth-1, height-1)
	writeText(&b, margin, 42, "start", "title", title)
	writeText(&b, margin, 64, "start", "quiet", r.find(chart.Section).Title+" on a real API server. Shorter is better.")
	legend := headHeight + groupHeight - 10
	writeRect(&b, barsLeft, legend-10, 11, 11, "vane")
	writeText(&b, barsLeft+17, legend, "start", "quiet", "Vane")
	writeRect(&b, barsLeft+70, legend-10, 11, 11, "peer")
	writeText(&b, barsLeft+87, legend, "start", "quiet", "controller-runtime, with its defaults")
	return b.String() + body.String() + "</svg>\n", nil
}

func writeBar(b *strings.Builder, y int, label string, row *Row, peerWidth float64) {
	own, _ := row.Median(contender.Vane)
	peer, _ := row.Median(contender.Peer)
	baseline := y + barHeight - 3
	writeText(b, margin, baseline, "start", "", label)
	writeRect(b, barsLeft, y, peerWidth, barHeight, "peer")
	writeRect(b, barsLeft, y, max(2, peerWidth*own/peer), barHeight, "vane")
	if own > peer {
		writeRect(b, barsLeft+int(peerWidth)-2, y, 3, barHeight, "peer")
	}
	writeText(b, barsLeft+barsWidth+48, baseline, "end", "strong", fmt.Sprintf("%.0f%%", 100*own/peer))
	writeText(b, chartWidth-margin, baseline, "end", "quiet", row.Unit.Format(own)+" / "+row.Unit.Format(peer))
}

func writeRect(b *strings.Builder, x, y int, width float64, height int, class string) {
	fmt.Fprintf(b, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d" rx="2"/>`+"\n", class, x, y, width, height)
}

func writeText(b *strings.Builder, x, y int, anchor, class, text string) {
	fmt.Fprintf(b, `<text class="%s" x="%d" y="%d" text-anchor="%s">%s</text>`+"\n", class, x, y, anchor, html.EscapeString(text))
}
