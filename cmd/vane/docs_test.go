package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

var (
	longFlag  = regexp.MustCompile("`(--[a-z-]+)")
	shortFlag = regexp.MustCompile("`-[a-zA-Z]`, `--[a-z-]+")
	shellCode = regexp.MustCompile("(?s)```sh\n(.*?)```")
)

func reference(t *testing.T) string {
	page, err := os.ReadFile("../../docs/reference/command-line.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

func TestReferenceHasEachCommandWithItsFlagsAndNoOthers(t *testing.T) {
	// A command's flags are those in the first column of the tables under its heading.
	got := map[string][]string{}
	for _, section := range strings.Split(reference(t), "\n## ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		if !strings.HasPrefix(heading, "vane") {
			continue
		}
		var flags []string
		for line := range strings.Lines(body) {
			if row, isRow := strings.CutPrefix(line, "| "); isRow {
				cell, _, _ := strings.Cut(row, " | ")
				flags = append(flags, shortFlag.FindAllString(cell, -1)...)
				for _, match := range longFlag.FindAllStringSubmatch(cell, -1) {
					flags = append(flags, match[1])
				}
			}
		}
		got[heading] = slices.Sorted(slices.Values(flags))
	}

	want := map[string][]string{}
	for _, cmd := range tree(newRootCommand()) {
		heading := cmd.CommandPath()
		if cmd.HasParent() && cmd.Parent().HasParent() { // the shells share one section
			heading = cmd.Parent().CommandPath()
		}
		flags := want[heading]
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if flags = append(flags, "--"+f.Name); f.Shorthand != "" {
				flags = append(flags, "`-"+f.Shorthand+"`, `--"+f.Name)
			}
		})
		want[heading] = slices.Compact(slices.Sorted(slices.Values(flags)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/reference/command-line.md (-the commands +the page):\n%s", diff)
	}
}

func TestReferenceShowsCommandLinesThatParse(t *testing.T) {
	blocks := shellCode.FindAllStringSubmatch(reference(t), -1)
	if len(blocks) == 0 {
		t.Fatal("found no command lines")
	}
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			checkCommandLine(t, line)
		}
	}
}
