//go:build unix

// Package upgrade checks that this tree takes over from the last release: its running replicas,
// and what it has stored. The Makefile's LAST_RELEASE names that release.
package upgrade

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/test/replicas"
)

func TestMain(m *testing.M) {
	replicas.RunIfAsked()
	log.SetLogger(logr.Discard())
	testenv.SideBySide(4)
	testenv.Main(m)
}

var must = testenv.Must

// lastRelease returns a program that is built against the last release: "lastrelease", which is
// in this package's folder, or that release's own example "website".
func lastRelease(t *testing.T, program string) string {
	t.Helper()
	testenv.SkipIfShort(t)
	dir, err := buildLastRelease()
	must(t, err)
	return filepath.Join(dir, program)
}

var buildLastRelease = sync.OnceValues(func() (dir string, _ error) {
	root, err := filepath.Abs("../..")
	if err != nil {
		return "", err
	}
	commit, err := lastReleaseCommit(root)
	if err != nil {
		return "", err
	}
	goCache, err := run(root, "go", "env", "GOCACHE")
	if err != nil {
		return "", err
	}
	// The build cache serves only a tree that stays at one path, and only a program that stays
	// is spared the linker. So each checkout has a place for both, beside the Makefile's tools.
	place := fmt.Sprintf("%s-tools/upgrade-%.4x", goCache, sha256.Sum256([]byte(root)))
	tree := filepath.Join(place, "tree")
	if err := unpack(root, commit, tree); err != nil {
		return "", err
	}
	for _, dir := range []string{"test/replicas/operator", "test/upgrade/lastrelease"} {
		if err := os.CopyFS(filepath.Join(tree, dir), os.DirFS(filepath.Join(root, dir))); err != nil {
			return "", err
		}
	}
	_, err = run(tree, "go", "build", "-buildvcs=false", "-o", place, "./test/upgrade/lastrelease", "./examples/website")
	return place, err
})

func lastReleaseCommit(root string) (string, error) {
	makefile, err := os.ReadFile(filepath.Join(root, "Makefile"))
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`(?m)^LAST_RELEASE\s*[:?]?=\s*(\S+)`).FindSubmatch(makefile)
	if match == nil {
		return "", errors.New("the Makefile sets no LAST_RELEASE")
	}
	commit, err := run(root, "git", "rev-parse", "--verify", string(match[1])+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("this checkout lacks the last release, commit %s; fetch its history, as with git fetch --unshallow: %w", match[1], err)
	}
	return commit, nil
}

// unpack replaces dir with a commit's files. It leaves out test/, so that what is copied there
// belongs to the main module, and is built with that release's dependencies.
func unpack(root, commit, dir string) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750)); err != nil {
		return err
	}
	if _, err := run(root, "git", "archive", "-o", dir+".tar", commit, "--", ".", ":!test"); err != nil {
		return err
	}
	_, err := run(dir, "tar", "-x", "-f", dir+".tar")
	return errors.Join(err, os.Remove(dir+".tar"))
}

func run(dir, program string, args ...string) (output string, _ error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}
