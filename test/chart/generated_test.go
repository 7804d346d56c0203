package chart

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheChartHasWhatTheMarkersGenerate(t *testing.T) {
	source, err := os.ReadFile("../../examples/website/main.go")
	must(t, err)
	directive := regexp.MustCompile(`//go:generate (.*)`).FindSubmatch(source)
	if directive == nil {
		t.Fatal("main.go has no go:generate line")
	}
	dir := t.TempDir()
	args := slices.DeleteFunc(strings.Fields(string(directive[1])), func(arg string) bool { return strings.HasPrefix(arg, "output:") })
	cmd := exec.CommandContext(t.Context(), args[0], append(args[1:], "output:dir="+dir)...)
	cmd.Dir = "../../examples/website"
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	kept := contents(t, "../../examples/website/chart/crds/*", "../../examples/website/chart/generated/*", "../../examples/website/api/v1/zz_*")
	if diff := cmp.Diff(kept, contents(t, filepath.Join(dir, "*"))); diff != "" {
		t.Errorf("run go generate ./examples/website (-kept +generated):\n%s", diff)
	}
}

// contents returns the matching files by their base names.
func contents(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		must(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(t, err)
			files[filepath.Base(path)] = string(data)
		}
	}
	return files
}
