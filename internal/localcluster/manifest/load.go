// Package manifest reads Kubernetes objects from YAML and JSON files, as
// editors and tools save them.
package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// A Document is one mapping from a file. It need not be a Kubernetes object:
// directories of manifests also hold kustomize's files.
type Document struct {
	unstructured.Unstructured
	// Origin names the file and the place in it, for error messages.
	Origin string
}

// Decode fills a Go API type from the document.
func Decode[T any](d Document) (*T, error) {
	object := new(T)
	data, err := json.Marshal(d.Object)
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Origin, err)
	}
	return object, nil
}

// Load reads a file, or the .yaml, .yml and .json files directly in a directory,
// in the order of their names. Hidden files are left out.
func Load(path string) ([]Document, error) {
	files, err := filesAt(path)
	if err != nil {
		return nil, err
	}
	var all []Document
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		documents, err := Parse(file, data)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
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
