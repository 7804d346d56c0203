package decode

import (
	"errors"
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
)

// The compiler refuses go:linkname in a file that doesn't import unsafe, so this covers that too.
func TestOnlyTwoPackagesImportUnsafeAndNotWithTheSafeTag(t *testing.T) {
	t.Chdir("../../..") // the module's root
	if got := importersOfUnsafe(t); !slices.Equal(got, []string{"internal/encoding/decode", "internal/encoding/parcel"}) {
		t.Errorf("unsafe is imported by %v, want only the parcels and the decoder", got)
	}
	if got := importersOfUnsafe(t, "vane_safe"); len(got) > 0 {
		t.Errorf("with the tag vane_safe, unsafe is imported by %v", got)
	}
}

// importersOfUnsafe looks at all the library's packages, as they are built for Linux.
func importersOfUnsafe(t *testing.T, tags ...string) (found []string) {
	linux := build.Default
	linux.GOOS, linux.BuildTags = "linux", tags
	err := filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if filepath.Dir(dir) == "." && !slices.Contains([]string{".", "pkg", "internal"}, dir) || entry.Name() == "testdata" {
			return fs.SkipDir
		}
		pkg, err := linux.ImportDir(dir, 0)
		if _, empty := errors.AsType[*build.NoGoError](err); empty {
			return nil
		}
		if slices.Contains(pkg.Imports, "unsafe") {
			found = append(found, filepath.ToSlash(dir))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}
