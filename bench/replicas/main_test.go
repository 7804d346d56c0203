package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/internal/report/reporttest"
)

// This shows that figures come out. It judges none.
func TestFiguresReachBothPages(t *testing.T) {
	root := reporttest.CopyPages(t, "../..")
	if err := run(t.Context(), []string{"--objects", "100", "--rounds", "1", "--lease", "8s", "--publish", root}, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		report.OverviewFile:  `With 100 Pods, a standby reconciles [\d.]+ m?s after`,
		report.ScorecardFile: `(?s)\n100 Pods, .*after SIGKILL( \| [\d.]+ m?s){3} \|.*of 1 hand-overs.*\| 4 \| \d+ \|\n\n<!-- replicas`,
	} {
		if text := reporttest.Read(t, root, file); !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("%s is:\n%s", file, text)
		}
	}
}

func TestBadOptionsAreRefusedBeforeAnyWork(t *testing.T) {
	for args, want := range map[string]string{"--rounds 0": "the least", "extra": "unexpected argument", "--publish absent": "performance.md"} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
