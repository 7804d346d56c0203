// Package layout checks the repository's folders. The linter's depguard checks the imports between them.
package layout

import (
	"io/fs"
	"os"
	"slices"
	"testing"
)

func TestInternalHasFewFolders(t *testing.T) {
	const limit = 14
	entries, err := os.ReadDir("../../internal")
	if err != nil {
		t.Fatal(err)
	}
	if folders := slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() }); len(folders) > limit {
		t.Errorf("internal/ has %d folders, and may have %d; put a new package in the room that it serves: %v", len(folders), limit, folders)
	}
}
