package controlplane

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// An archive is a gzipped tar file of the programs, as an index describes it.
type archive struct {
	URL    string `json:"selfLink"`
	SHA512 string `json:"hash"`
}

// extract saves the archive at path, and unpacks it into dir only if its hash is right.
func (a archive) extract(ctx context.Context, path, dir string) error {
	want, err := hex.DecodeString(a.SHA512)
	if err != nil || len(want) != sha512.Size {
		return fmt.Errorf("the index gives its hash as %q, which is no SHA-512 checksum", a.SHA512)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha512.New()
	if err := fetch(ctx, a.URL, io.MultiWriter(file, hash), maxArchiveSize); err != nil {
		return err
	}
	if got := hash.Sum(nil); !bytes.Equal(got, want) {
		return fmt.Errorf("checksum mismatch: it has %x, and the index says %x", got, want)
	}
	if err := unpack(io.NewSectionReader(file, 0, maxArchiveSize), dir); err != nil {
		return fmt.Errorf("unpack it: %w", err)
	}
	for _, p := range released {
		if !p.existsIn(dir) {
			return fmt.Errorf("it holds no %s", p)
		}
	}
	return nil
}

// unpack writes the regular files straight into dir. It makes no links or
// directories and takes no modes, so an entry can't reach anything outside.
// Of two files with one name, the first counts.
func unpack(compressed io.Reader, dir string) error {
	stream, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	entries := tar.NewReader(stream)
	room := int64(maxUnpackedSize)
	for count := 1; ; count++ {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case count > maxEntries:
			return fmt.Errorf("it has more than the limit of %d entries", maxEntries)
		case entry.Size > room:
			return fmt.Errorf("its files are larger than the limit of %d MiB", maxUnpackedSize>>20)
		}
		room -= max(entry.Size, 0)
		if name := filepath.Base(entry.Name); entry.Typeflag == tar.TypeReg && filepath.IsLocal(name) {
			if err := saveProgram(filepath.Join(dir, name), entries); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
}

func saveProgram(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
