// Package reporttest gives tests pages to publish into.
package reporttest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/internal/testing/testenv"
)

// CopyPages returns a new root with a copy of the pages under the given one.
func CopyPages(t *testing.T, root string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range []string{report.OverviewFile, report.ScorecardFile} {
		testenv.Must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(file)), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(dir, file), []byte(Read(t, root, file)), 0o600))
	}
	return dir
}

// Read returns a file under root.
func Read(t *testing.T, root, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, file))
	testenv.Must(t, err)
	return string(text)
}
