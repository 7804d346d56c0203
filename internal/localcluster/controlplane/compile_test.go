package controlplane

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/mod/module"
)

// publish puts a module of one package in a proxy's directory.
func publish(t *testing.T, proxy, path, version string) {
	t.Helper()
	mod := &fstest.MapFile{Data: []byte("module " + path + "\n")}
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	for name, data := range map[string][]byte{"go.mod": mod.Data, "p.go": []byte("package p\n")} {
		file, err := files.Create(path + "@" + version + "/" + name)
		check(t, err)
		_, err = file.Write(data)
		check(t, err)
	}
	check(t, files.Close())
	escaped, err := module.EscapePath(path)
	check(t, err)
	check(t, os.CopyFS(filepath.Join(proxy, escaped, "@v"), fstest.MapFS{version + ".mod": mod, version + ".zip": {Data: archive.Bytes()}}))
}

func TestTotalsAreWhatTheCachesLack(t *testing.T) {
	proxy, dir := t.TempDir(), t.TempDir()
	publish(t, proxy, "vane.test/Capital", "v1.0.0")
	publish(t, proxy, "vane.test/replaced", "v1.1.0")
	publish(t, proxy, "vane.test/plan9", "v1.0.0")
	check(t, os.CopyFS(dir, fstest.MapFS{
		"main_plan9.go": {Data: []byte("package main\nimport _ `vane.test/plan9`\n")},
		"go.mod": {Data: []byte("module program\ngo 1.26.0\nrequire vane.test/Capital v1.0.0\nrequire vane.test/plan9 v1.0.0\n" +
			"require vane.test/replaced v0.0.0\nreplace vane.test/replaced => vane.test/replaced v1.1.0\n")},
		"main.go": {Data: []byte("package main\nimport (_ `vane.test/Capital`; _ `vane.test/replaced`)\nfunc main() {}\n")},
	}))
	t.Setenv("GOPROXY", "file:///"+strings.TrimPrefix(filepath.ToSlash(proxy), "/"))
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOMODCACHE", t.TempDir())
	goCommand := func(args ...string) {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, output)
		}
	}
	goCommand("mod", "tidy")
	goCommand("clean", "-modcache")
	defer goCommand("clean", "-modcache") // its files are read-only

	var steps []step
	tool := goTool{dir: dir, tmp: t.TempDir(), report: func(s step) { steps = append(steps, s) }}
	check(t, tool.compile(t.Context(), Etcd.In(t.TempDir())))
	for _, want := range []step{{"downloading modules", 2, 2}, {"compiling packages", 0, 3}, {Name: "linking"}} {
		if !slices.Contains(steps, want) {
			t.Errorf("the first build reported %v, and never %v", steps, want)
		}
	}

	steps = nil
	check(t, os.WriteFile(filepath.Join(dir, "more.go"), []byte("package main\n"), 0o600))
	check(t, tool.compile(t.Context(), Etcd.In(t.TempDir())))
	if want := []step{preparing, {"compiling packages", 0, 1}, {Name: "linking"}}; !slices.Equal(slices.Compact(slices.Clone(steps)), want) {
		t.Errorf("the second build reported %v, want %v", steps, want)
	}
}

func TestGoLogCountsAcrossWrites(t *testing.T) {
	var log goLog
	for _, part := range []string{"go: down", "loading b v2\nk8s.io/", "api\n# an error\n"} {
		_, _ = log.Write([]byte(part))
	}
	if !log.downloading.Load() || log.packages.Load() != 1 {
		t.Errorf("downloading is %v, with %d packages", log.downloading.Load(), log.packages.Load())
	}
}
