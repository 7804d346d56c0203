package apply

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/internal/localcluster/manifest"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// A Source is what one --apply names.
type Source struct {
	// Path is as it was given.
	Path string
	// Piped says that it can be read only once.
	Piped bool

	id        string // the same in the next run, from any directory
	documents []manifest.Document
}

// Open reads and checks the manifests at each path.
func Open(paths []string, stdin io.Reader) ([]*Source, error) {
	if first := slices.Index(paths, Stdin); first >= 0 && slices.Contains(paths[first+1:], Stdin) {
		return nil, errors.New("--apply - is given twice, but standard input can be read only once")
	}
	var sources []*Source
	for _, path := range paths {
		source, err := open(path, stdin)
		if err != nil {
			return nil, err
		}
		switch {
		case len(source.documents) > 0:
		case source.Piped:
			return nil, fmt.Errorf("--apply %s: the pipe is empty; did the command before it fail?", path)
		case isDir(path):
			return nil, fmt.Errorf("%s holds no objects; only the .yaml, .yml and .json files directly in a directory are read", path)
		default:
			return nil, fmt.Errorf("%s holds no objects", path)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func open(path string, stdin io.Reader) (*Source, error) {
	if path == Stdin {
		if file, isFile := stdin.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
			return nil, errors.New("--apply - reads a pipe, as in `kustomize build DIR | vane dev --apply -`, but standard input is a terminal")
		}
		documents, err := manifest.Read("stdin", stdin)
		if err == nil {
			err = manifest.Check(documents)
		}
		return &Source{Path: path, Piped: true, id: Stdin, documents: documents}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	source := &Source{Path: path, Piped: !info.IsDir() && !info.Mode().IsRegular()} // as with <(helm template .)
	if source.id, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	return source, source.load()
}

// Reload reads the files again. After an error the source is as it was, unless
// its path is gone: then it is empty, like a directory whose files are gone.
func (s *Source) Reload() error {
	if s.Piped {
		return nil
	}
	if _, err := os.Stat(s.Path); errors.Is(err, fs.ErrNotExist) {
		s.documents = nil
		return fmt.Errorf("%s is gone, and counts as empty until it is back", s.Path)
	}
	return s.load()
}

func (s *Source) load() error {
	documents, err := manifest.Load(s.Path)
	if err != nil {
		return err
	}
	// Kubebuilder keeps kustomize's files beside the manifests.
	if isDir(s.Path) {
		if err := checkSelfContained(s.Path, documents); err != nil {
			return err
		}
		documents = slices.DeleteFunc(documents, manifest.Document.IsKustomizeFile)
	}
	if err := manifest.Check(documents); err != nil {
		return err
	}
	s.documents = documents
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// checkSelfContained refuses a directory such as kubebuilder's config/default, whose
// own files are only a small part of what its kustomization stands for.
func checkSelfContained(dir string, documents []manifest.Document) error {
	for _, document := range documents {
		if !document.IsKustomization() {
			continue
		}
		resources, _, _ := unstructured.NestedStringSlice(document.Object, "resources")
		for _, resource := range resources {
			if filepath.Dir(resource) != "." || isDir(filepath.Join(dir, resource)) {
				return fmt.Errorf("%s: this kustomization takes in %s, and --apply reads only the files directly in a directory; "+
					"use `kustomize build %s | vane dev --apply -`", document.Origin, resource, dir)
			}
		}
	}
	return nil
}
