package devcluster

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := OpenDir(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func TestADirIsPrivateAndKeepsItsAuthority(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	if err := os.Mkdir(path, 0o755); err != nil {
		t.Fatal(err)
	}
	first := open(t, path)
	cluster := Cluster{Dir: first, url: local("https", 1)}
	if err := cluster.writeCredentials(); err != nil {
		t.Fatal(err)
	}
	_ = filepath.Walk(path, func(name string, info fs.FileInfo, _ error) error {
		if info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %s", name, info.Mode())
		}
		return nil
	})
	if ignored, err := os.ReadFile(first.file(".gitignore")); string(ignored) != "*\n" {
		t.Errorf("git ignores %q (%v)", ignored, err)
	}
	_ = first.Close()
	if !bytes.Equal(open(t, path).authority.KeyPEM, first.authority.KeyPEM) {
		t.Error("the authority has changed")
	}
}

func TestADirThatCannotBeUsedIsLeftAsItIs(t *testing.T) {
	for want, content := range map[string]string{
		"has format 2": `{"format": 2, "apiPort": "of another type"}`,
		"is damaged":   `{"format": 1, "caC`,
		"remove that":  `{"format": 1}`,
	} {
		dir := open(t, t.TempDir())
		if err := dir.write(stateFile, []byte(content)); err != nil {
			t.Fatal(err)
		}
		_ = dir.Close()
		if _, err := OpenDir(dir.Path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if after, _ := os.ReadFile(dir.file(stateFile)); string(after) != content {
			t.Errorf("%s became %s", content, after)
		}
	}
}
