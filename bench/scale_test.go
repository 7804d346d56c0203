package main

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/report"
)

// The operators fail a List that finds another number of objects than its query says.
func TestScaleCaseYieldsEachRowAtEachSize(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	check(t, run(t.Context(), []string{"--cases", "scale", "--objects", "50", "--runs", "1", "--results", file}, io.Discard, io.Discard))
	results, err := report.Load(file)
	check(t, err)
	for _, id := range []string{"update/10", "has/100", "several/1000", "first/1000-scaling"} {
		wantFigures(t, results.Row(scaleSection, id), id, contender.Vane, contender.Peer)
	}
	wantFigures(t, results.Row(scaleSection, "pages/1000"), "pages/1000", contender.Vane)
}
