package migrate

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// changeSet is everything that a migration will write.
type changeSet struct {
	root  string
	files map[string]fileChange
	// dirs maps each vendor directory to its successor in scratch.
	dirs map[string]string
}

// fileChange has a nil before if the file is new.
type fileChange struct {
	before, after []byte
}

func (c *changeSet) setFile(path string, before, after []byte) {
	if bytes.Equal(before, after) {
		return
	}
	if c.files == nil {
		c.files = map[string]fileChange{}
	}
	c.files[path] = fileChange{before, after}
}

func (c *changeSet) setDir(path, successor string) {
	if c.dirs == nil {
		c.dirs = map[string]string{}
	}
	c.dirs[path] = successor
}

func (c *changeSet) empty() bool { return len(c.files)+len(c.dirs) == 0 }

func (c *changeSet) summary() string {
	var parts []string
	goFiles := 0
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		if filepath.Ext(path) == ".go" {
			goFiles++
		} else {
			parts = append(parts, relativeTo(c.root, path))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.dirs)) {
		parts = append(parts, relativeTo(c.root, path)+"/")
	}
	if goFiles > 0 {
		parts = slices.Insert(parts, 0, count(goFiles, "Go file"))
	}
	return strings.Join(parts, ", ")
}

// printDiff prints a unified diff. A vendor directory is represented by its
// modules.txt.
func (c *changeSet) printDiff(out io.Writer) {
	show := func(path string, before, after []byte) {
		name := relativeTo(c.root, path)
		oldName := "a/" + name
		if before == nil {
			oldName = os.DevNull
		}
		fmt.Fprintf(out, "%s", diff.Diff(oldName, before, "b/"+name, after))
	}
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		show(path, c.files[path].before, c.files[path].after)
	}
	for _, dir := range slices.Sorted(maps.Keys(c.dirs)) {
		// Both were read while planning; one that is gone shows as empty.
		before, _ := os.ReadFile(filepath.Join(dir, "modules.txt"))
		after, _ := os.ReadFile(filepath.Join(c.dirs[dir], "modules.txt"))
		show(filepath.Join(dir, "modules.txt"), before, after)
	}
}
