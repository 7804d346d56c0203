package migrate

import (
	"context"
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
)

func vendored(dir string) bool { return isFile(filepath.Join(dir, "vendor", "modules.txt")) }

// updateVendor plans a new vendor directory for a module that has one.
func (m *migration) updateVendor(ctx context.Context, d *draft) error {
	// A vendor directory beside go.work is the workspace's.
	if !vendored(d.mod.dir) || d.mod.workspace == filepath.Join(d.mod.dir, "go.work") {
		return nil
	}
	fresh := filepath.Join(d.dir, "vendor")
	if _, _, err := d.run(ctx, "mod vendor", "-e="+strconv.FormatBool(d.incomplete), "-o", fresh); err != nil {
		return err
	}
	// The go command copies files from the disk, not from the overlay.
	for _, dep := range m.tree.localDependencies(d.mod) {
		for _, src := range dep.sources {
			if copied := filepath.Join(fresh, dep.path, relativeTo(dep.dir, src.path)); isFile(copied) {
				if err := os.WriteFile(copied, src.after, 0o666); err != nil {
					return err
				}
			}
		}
	}

	current := filepath.Join(d.mod.dir, "vendor")
	have, err := digests(current)
	if err != nil {
		return err
	}
	want, err := digests(fresh)
	if err != nil {
		return err
	}
	if !maps.Equal(have, want) {
		m.changes.setDir(current, fresh)
	}
	return nil
}

// digests returns the hash of each file below dir.
func digests(dir string) (map[string][sha256.Size]byte, error) {
	sums := map[string][sha256.Size]byte{}
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		sums[path] = sha256.Sum256(data)
		return err
	})
	return sums, err
}
