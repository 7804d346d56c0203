package main

import (
	"context"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/internal/report/reporttest"
	"github.com/vane/vane/internal/testing/testenv"
)

var check = testenv.Must

// The tests here show that figures come out. They judge no time and no memory.

func TestKeptServerYieldsEverySingleOperationOfTheOverview(t *testing.T) {
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- run(ctx, []string{"--serve", dir, "--objects", "40"}, io.Discard, io.Discard) }()
	t.Cleanup(func() { stop(); check(t, <-served) })
	testenv.Eventually(t, "the server is loaded", func() bool {
		_, err := os.Stat(filepath.Join(dir, "cluster.json"))
		return err == nil || len(served) > 0
	})

	file, profiles := filepath.Join(dir, "results.json"), filepath.Join(dir, "profiles")
	for _, args := range [][]string{
		{"--results", file, "--cases", "start,paged"},
		{"--results", file, "--cases", "read,hot,update,inspect,queue", "--contenders", "vane,controller-runtime"},
		{"--profile", profiles, "--contenders", "vane"},
	} {
		check(t, run(t.Context(), append(args, "--use", dir, "--runs", "1"), io.Discard, io.Discard))
	}

	results, err := report.Load(file)
	check(t, err)
	wantOverview(t, results, generatedSection)
	wantFigures(t, results.Row(awkwardSection, "shards/unstructured-get"), "shards/unstructured-get", contender.Vane, contender.Peer)
	wantFigures(t, results.Row(generatedSection, "pods/memory"), "pods/memory", contender.Caches...)
	for _, id := range []string{"queue", "queue/one-namespace", "queue/many-namespaces"} {
		wantFigures(t, results.Row(generatedSection, id), id, contender.Vane, contender.Peer)
	}
	wantFigures(t, results.Row(generatedSection, "pods/inspect"), "pods/inspect", contender.Vane)
	for _, name := range []string{"generated-pods-start-vane.cpu.pprof", "generated-pods-memory-vane.heap.pprof"} {
		if info, err := os.Stat(filepath.Join(profiles, name)); err != nil || info.Size() == 0 {
			t.Errorf("the profile %s is empty or missing: %v", name, err)
		}
	}
}

func TestLargeAndBulkyCasesYieldTheirRows(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	check(t, run(t.Context(), []string{"--cases", "bulky,large", "--objects", "10", "--runs", "1", "--results", file}, io.Discard, io.Discard))
	results, err := report.Load(file)
	check(t, err)
	for section, ids := range map[string][]string{
		largeSection:   {"pods/relist", "pods/paged-start"},
		awkwardSection: {"secrets/bulky-random-get", "secrets/bulky-text-get", "configmaps/bulky-text-get"},
	} {
		for _, id := range ids {
			wantFigures(t, results.Row(section, id), id, contender.Vane, contender.Peer)
		}
	}
}

// Requests are counted and not timed, so this test can say how many there must be.
func TestWholeOperatorDoesItsWorkAndIsCharted(t *testing.T) {
	const owners = 10
	root := reporttest.CopyPages(t, "..")
	file := filepath.Join(root, "results.json")
	check(t, run(t.Context(), []string{"--cases", "whole", "--objects", "20", "--results", file, "--publish", root}, io.Discard, io.Discard))
	results, err := report.Load(file)
	check(t, err)
	wantOverview(t, results, wholeSection)
	for _, c := range []contender.Contender{contender.Vane, contender.Peer, contender.Children} {
		// Each of the stream's three incidents takes two writes.
		for id, least := range map[string]float64{"start-requests": 3 * owners, "stream-requests": 6, "restart-reconciles": owners} {
			if got, _ := results.Row(wholeSection, id).Median(c); got < least {
				t.Errorf("%s of %s is %v, want at least %v", id, c.Name, got, least)
			}
		}
	}
	for _, file := range []string{report.OverviewFile, report.ScorecardFile, "docs/reference/performance.svg"} {
		if text := reporttest.Read(t, root, file); !strings.Contains(text, "10 owners with") {
			t.Errorf("%s is:\n%s", file, text)
		}
	}
}

// Requests are counted and not timed, so this test can say how many there must be.
func TestByNameAndChildrenCountRequestsAndWriteOnlyTheirPartsOfThePages(t *testing.T) {
	const names, owners = 50, 10
	root := reporttest.CopyPages(t, "..")
	file := filepath.Join(root, "results.json")
	args := []string{"--cases", "byname,children", "--objects", "100", "--runs", "1", "--results", file, "--publish", root}
	check(t, run(t.Context(), args, io.Discard, io.Discard))

	results, err := report.Load(file)
	check(t, err)
	for _, section := range []string{fewNamesSection, manyNamesSection} {
		wantFigures(t, results.Row(section, "memory"), section+"/memory", contender.Vane, contender.Peer, contender.Uncached)
	}
	wantFigures(t, results.Row(manyNamesSection, "server-goroutines"), "server-goroutines", contender.Vane)
	for _, want := range []struct {
		section, row string
		contender    contender.Contender
		least, most  float64
	}{
		{manyNamesSection, "requests", contender.Vane, 1, math.Inf(1)},
		{manyNamesSection, "requests", contender.Peer, 1.0 / names, 0.5},
		{childrenSection, "create-writes", contender.Vane, 6 * owners, math.Inf(1)},
		{childrenSection, "restart-reconciles", contender.Vane, owners, math.Inf(1)},
		{childrenSection, "restart-writes", contender.Vane, 0, 0},
		{childrenSection, "restart-writes", contender.Peer, 0, 0},
		{childrenSection, "restart-writes", contender.Applier, 6 * owners, math.Inf(1)},
	} {
		if got, ok := results.Row(want.section, want.row).Median(want.contender); !ok || got < want.least || got > want.most {
			t.Errorf("%s of %s is %v (measured: %t), want from %v to %v", want.row, want.contender.Name, got, ok, want.least, want.most)
		}
	}

	for file, wanted := range map[string][]string{
		report.OverviewFile:  {"With 20 Secrets of 100 kB", "With 50 Secrets of 1 kB"},
		report.ScorecardFile: {"### 50 Secrets of 1 kB", "### 10 owners"},
	} {
		others, _, _ := strings.Cut(reporttest.Read(t, "..", file), "<!-- byname:")
		if got := reporttest.Read(t, root, file); !strings.HasPrefix(got, others) || !strings.Contains(got, wanted[0]) || !strings.Contains(got, wanted[1]) {
			t.Errorf("%s is:\n%s", file, got)
		}
	}
}

// Connections and what is left behind are counted and not timed, so this test can say how many there must be.
func TestEachClusterOfTheFleetHasItsOwnConnectionAndLeavesNothing(t *testing.T) {
	lingering = 0 // It judges no memory.
	file := filepath.Join(t.TempDir(), "results.json")
	check(t, run(t.Context(), []string{"--cases", "fleet", "--objects", "150", "--runs", "1", "--results", file}, io.Discard, io.Discard))
	results, err := report.Load(file)
	check(t, err)
	wantFigures(t, results.Row(fleetSection, "memory-updated"), "memory-updated", contender.Vane, contender.Peer)
	wantOverview(t, results, fleetSection)
	wantFigures(t, results.Row(roundsSection, "heap"), "heap", contender.Vane)
	for _, c := range []contender.Contender{contender.Vane, contender.Peer} {
		if got, _ := results.Row(fleetSection, "connections").Median(c); procfs.Available && got < 1 {
			t.Errorf("%s has %v connections for each cluster", c.Name, got)
		}
	}
	for _, id := range []string{"goroutines", "series"} {
		if got, ok := results.Row(roundsSection, id).Median(contender.Vane); !ok || got != 0 {
			t.Errorf("%v %s are left (measured: %t)", got, id, ok)
		}
	}
}

// wantOverview checks that each row which the overview picks from a section was measured.
func wantOverview(t *testing.T, results *report.Results, section string) {
	t.Helper()
	for _, region := range regions {
		for _, p := range slices.Concat(region.Overview.Rows, region.Overview.Sentences) {
			if p.Section == section && (procfs.Available || !strings.HasSuffix(p.Row, "rss")) {
				wantFigures(t, results.Row(section, p.Row), p.Row, contender.Vane, contender.Peer)
			}
		}
	}
}

func wantFigures(t *testing.T, row *report.Row, id string, contenders ...contender.Contender) {
	t.Helper()
	for _, c := range contenders {
		if median, _ := row.Median(c); median <= 0 {
			t.Errorf("%s of %s is %v", id, c.Name, median)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--cases start,nap":       `unknown case "nap": choose from start, paged`,
		"--kinds nodes":           `unknown kind "nodes"`,
		"--contenders other":      `unknown contender "other"`,
		"--use dir --objects 9":   "--use and --objects don't go together",
		"--profile a --publish b": "--profile and --publish don't go together",
		"--runs 0":                "--runs must be at least 1",
		"--templates absent":      "reading templates: open absent",
		"--use absent":            "no loaded server is kept in absent",
		"--publish absent":        "performance.md",
		"start":                   `unexpected argument "start"`,
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
