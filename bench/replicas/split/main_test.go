package main

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/internal/report/reporttest"
)

// This shows that figures come out, and that the run's own checks pass. It judges no figure.
func TestFiguresReachBothPages(t *testing.T) {
	root := reporttest.CopyPages(t, "../../..")
	if err := run(t.Context(), []string{"--objects", "400", "--namespaces", "40", "--lease", "8s", "--publish", root}, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	const bytes = ` +\| +[\d.]+ .?B \([\d.]+ .?B\)`
	for file, want := range map[string]string{
		report.OverviewFile:  `split 400 Pods, the fullest holds [\d.]+ of`,
		report.ScorecardFile: `(?s)\n400 Pods in 40 .*the start(` + bytes + `){5} \|.*400 updates(` + bytes + `){5} \|.*a join[ |]*(` + bytes + `){3} \|`,
	} {
		if text := reporttest.Read(t, root, file); !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("%s is:\n%s", file, text)
		}
	}
}

func TestATargetHoldsOnlyByBothCountsAndForBothCrashes(t *testing.T) {
	kind := cost{received: 100, inflated: 1000}
	f := figures{
		one: column{memory: 100, start: kind, updates: kind},
		eight: column{
			memory: 20, start: cost{received: 131, inflated: 1000}, updates: cost{received: 100, inflated: 1310},
			moved: map[move]cost{followerCrash: {received: 10, inflated: 100}, leaderCrash: {received: 21, inflated: 100}},
		},
	}
	var got []string
	for _, row := range f.targets()[1:] {
		got = append(got, row[1]+" "+row[3])
	}
	if want := []string{"[overview] yes", "1.31 (1.00) **no**", "1.00 (1.31) **no**", "0.210 (0.100) **no**"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadOptionsAreRefusedBeforeAnyWork(t *testing.T) {
	for args, want := range map[string]string{"--objects 5000": "ten objects", "--namespaces 7": "the least", "extra": "unexpected argument", "--publish absent": "performance.md"} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
