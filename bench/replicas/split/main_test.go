package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// This shows that figures come out, and that the run's own checks pass. It judges no figure.
func TestFiguresReplaceTheMarkedRegion(t *testing.T) {
	page := filepath.Join(t.TempDir(), "scaling.md")
	if err := os.WriteFile(page, []byte("head\n<!-- split: the benchmark writes from here -->stale<!-- split: to here -->\ntail"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), []string{"--objects", "400", "--namespaces", "40", "--lease", "8s", "--page", page}, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(page)
	const bytes = ` +\| +[\d.]+ .?B \([\d.]+ .?B\)`
	want := regexp.MustCompile(`(?s)^head\n.*the start(` + bytes + `){5} \|.*400 updates(` + bytes + `){5} \|.*a join[ |]*(` + bytes + `){3} \|.*\ntail$`)
	if err != nil || !want.Match(text) || strings.Contains(string(text), "stale") {
		t.Errorf("got %v and:\n%s", err, text)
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
	if want := []string{"0.200 yes", "1.31 (1.00) **no**", "1.00 (1.31) **no**", "0.210 (0.100) **no**"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadOptionsAreRefusedBeforeAnyWork(t *testing.T) {
	for args, want := range map[string]string{"--objects 5000": "ten objects", "--namespaces 7": "the least", "extra": "unexpected argument", "--page main.go": "needs the line"} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
