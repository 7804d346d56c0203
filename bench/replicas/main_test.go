package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// This shows that figures come out. It judges none.
func TestFiguresReplaceTheMarkedRegion(t *testing.T) {
	page := filepath.Join(t.TempDir(), "scaling.md")
	if err := os.WriteFile(page, []byte("head\n<!-- figures: the benchmark writes from here -->stale<!-- figures: to here -->\ntail"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), []string{"--objects", "100", "--rounds", "1", "--lease", "8s", "--page", page}, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(page)
	want := regexp.MustCompile(`(?s)^head\n.*after SIGKILL( \| [\d.]+ m?s){3} \|.*\| 4 \| \d+ \| [\d.]+× \|.*\ntail$`)
	if err != nil || !want.Match(text) || strings.Contains(string(text), "stale") {
		t.Errorf("got %v and:\n%s", err, text)
	}
}

func TestBadOptionsAreRefusedBeforeAnyWork(t *testing.T) {
	for args, want := range map[string]string{"--rounds 0": "the least", "extra": "unexpected argument", "--page main.go": "needs the line"} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
