package controlplane

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// playBuild shows 80 seconds of a build, and calls each after every step.
func playBuild(d *display, each func()) {
	d.say("building")
	for done := range 79 {
		d.show(step{"compiling packages", done, 80})
		each()
		time.Sleep(time.Second)
	}
	d.show(step{Name: "linking"})
	each()
	d.say("built")
}

func TestLogGetsALineForEachStepAndHalfMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		playBuild(newDisplay(&log), func() {})
		const want = `vane: building
vane: [0s] compiling packages: 0 of 80 (0%)
vane: [30s] compiling packages: 30 of 80 (37%)
vane: [1m0s] compiling packages: 60 of 80 (75%)
vane: [1m19s] linking
vane: built
`
		if diff := cmp.Diff(want, log.String()); diff != "" {
			t.Error(diff)
		}
	})
}

// screen returns what a terminal shows after output.
func screen(output string) string {
	var lines []string
	for line := range strings.SplitSeq(output, "\n") {
		var shown string
		for part := range strings.SplitSeq(line, "\r") {
			shown = part + shown[min(len(part), len(shown)):]
		}
		lines = append(lines, strings.TrimRight(shown, " "))
	}
	return strings.Join(lines, "\n")
}

func TestTerminalGetsOneLineThatChangesAndNeverWraps(t *testing.T) {
	for columns, want := range map[int][]string{
		80: {"vane: [40s] compiling packages: 40 of 80 (50%)", "vane: [1m19s] linking"},
		22: {"vane: [40s] compiling", "vane: [1m19s] linking"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var output strings.Builder
			var below []string
			d := newDisplay(&output)
			d.columns = func() int { return columns }
			playBuild(d, func() { below = append(below, strings.TrimPrefix(screen(output.String()), "vane: building\n")) })
			if diff := cmp.Diff(want, []string{below[40], below[79]}); diff != "" {
				t.Errorf("%d columns: %s", columns, diff)
			}
			if got := screen(output.String()); got != "vane: building\nvane: built\n" {
				t.Errorf("%d columns: the build left %q", columns, got)
			}
		})
	}
}
