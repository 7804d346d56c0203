package gorun

import (
	"slices"
	"strings"
	"testing"
)

func TestParseTellsTheBuildFromTheProgramsArguments(t *testing.T) {
	for line, want := range map[string]string{
		"go run .":                                ". | ",
		"/opt/go/bin/go run ./cmd -v x.go":        "./cmd | -v x.go",
		"go run -race -tags a,b --ldflags=-s . x": "-race -tags a,b --ldflags=-s . | x",
		"go run a.go b.go -f c.go":                "a.go b.go | -f c.go",
		"go run -C sub .":                         "",
		"go run -exec=dlv .":                      "",
		"go run example.test/tool@latest":         "",
		"go run -tags":                            "",
		"go test .":                               "",
		"make run x":                              "",
	} {
		got := ""
		if run, ok := Parse(strings.Fields(line)); ok {
			got = strings.Join(run.BuildArgs, " ") + " | " + strings.Join(run.Args, " ")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func FuzzParseLosesNoArgument(f *testing.F) {
	f.Add("-tags x a.go b.go -- y")
	f.Add("-p")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		if run, ok := Parse(append([]string{"go", "run"}, args...)); ok && !slices.Equal(slices.Concat(run.BuildArgs, run.Args), args) {
			t.Errorf("%q became %+v", args, run)
		}
	})
}
