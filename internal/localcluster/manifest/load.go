package manifest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Load reads a file, or the .yaml, .yml and .json files directly in a directory,
// in the order of their names. Hidden files are left out.
func Load(path string) ([]Document, error) {
	files, err := filesAt(path)
	if err != nil {
		return nil, err
	}
	var all []Document
	for _, file := range files {
		documents, err := readFile(file)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

func readFile(path string) ([]Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// maxSize is several times the largest bundles of CRDs that projects publish.
const maxSize = 64 << 20

// Read returns the documents in r, which may hold up to 64 MiB. Empty documents
// are dropped, and arrays and Lists give their items. Errors and origins begin
// with name, such as a file's path or "stdin".
func Read(name string, r io.Reader) ([]Document, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB; split it into several files", name, maxSize>>20)
	}
	return parse(place{file: name}, data)
}

func filesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && !strings.HasPrefix(name, ".") &&
			slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, nil
}
