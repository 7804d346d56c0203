package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/internal/testing/testenv"
)

var check = testenv.Must

// The tests here show that figures come out. They judge none.

func TestKeptServerYieldsEveryBarOfTheChart(t *testing.T) {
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
		{"--results", file, "--cases", "read,update,inspect,queue", "--contenders", "vane,controller-runtime"},
		{"--profile", profiles, "--contenders", "vane"},
	} {
		check(t, run(t.Context(), append(args, "--use", dir, "--runs", "1"), io.Discard, io.Discard))
	}

	results, err := report.Load(file)
	check(t, err)
	for _, g := range chart.Groups {
		for _, bar := range g.Bars {
			wantFigures(t, results.Row(chart.Section, bar.Row), bar.Row, contender.Vane, contender.Peer)
		}
	}
	wantFigures(t, results.Row(generatedSection, "pods/memory"), "pods/memory", contender.All...)
	wantFigures(t, results.Row(generatedSection, "pods/inspect"), "pods/inspect", contender.Vane)
	for _, name := range []string{"generated-pods-start-vane.cpu.pprof", "generated-pods-memory-vane.heap.pprof"} {
		if info, err := os.Stat(filepath.Join(profiles, name)); err != nil || info.Size() == 0 {
			t.Errorf("the profile %s is empty or missing: %v", name, err)
		}
	}
}

func TestLargeCaseForcesARelist(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	check(t, run(t.Context(), []string{"--cases", "large", "--objects", "10", "--runs", "1", "--results", file}, io.Discard, io.Discard))
	results, err := report.Load(file)
	check(t, err)
	wantFigures(t, results.Row(largeSection, "pods/relist"), "pods/relist", contender.Vane, contender.Peer)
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
		"--cases start,nap":     `unknown case "nap": choose from start, paged`,
		"--kinds nodes":         `unknown kind "nodes"`,
		"--contenders other":    `unknown contender "other"`,
		"--use dir --objects 9": "--use and --objects don't go together",
		"--profile a --docs b":  "--profile and --docs don't go together",
		"--runs 0":              "--runs must be at least 1",
		"--templates absent":    "reading templates: open absent",
		"--use absent":          "no loaded server is kept in absent",
		"--docs absent":         "performance.md",
		"start":                 `unexpected argument "start"`,
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
