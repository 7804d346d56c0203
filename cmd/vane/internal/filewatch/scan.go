package filewatch

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var generatedMark = regexp.MustCompile(`(?m)^// Code generated .* DO NOT EDIT\.\r?$`)

// Scan reads the sources below the roots and in the packages, and watches the directories that
// are new. It watches each before it reads it, so any later change is noticed. The sources are
// valid after an error too: what cannot be read is for the go command to report, if it needs it.
//
// The packages alone would not do, since a program that doesn't build lacks some of them.
func (w *Watcher) Scan(packages ...Package) (Sources, error) {
	s := &scan{Watcher: w, found: Sources{Written: Digests{}, Generated: Digests{}}, visited: map[string]bool{}}
	for _, path := range w.manifests {
		s.follow(path)
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink && isManifest(entry.Name()) {
				s.follow(filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, root := range w.roots {
		s.readTree(root)
	}
	for _, p := range packages {
		s.readPackage(p)
	}
	w.last = s.found
	return s.found, s.failure
}

type scan struct {
	*Watcher
	found   Sources
	visited map[string]bool // directories
	failure error
}

func (s *scan) watch(dir string) {
	s.dirs.Store(dir, nil)
	if err := s.events.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		s.failure = fmt.Errorf("watch %s (is a limit on watches or open files too low?): %w", dir, err)
	}
}

// follow watches a path that need not exist. If it is a link, either the link or its target may change.
func (s *scan) follow(path string) {
	path = filepath.Clean(path)
	s.followed.Store(filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path)), nil)
	if _, err := os.Stat(filepath.Dir(path)); err != nil && filepath.Dir(path) != path {
		s.follow(filepath.Dir(path))
	}
	s.watch(resolve(filepath.Dir(path)))

	target := resolve(path)
	s.followed.Store(target, nil)
	if info, err := os.Stat(target); err != nil || !info.IsDir() {
		target = filepath.Dir(target)
	}
	s.watch(target)
}

func (s *scan) readTree(dir string) {
	for _, entry := range s.readDir(dir) {
		if entry.IsDir() && !s.skips(entry) {
			s.readTree(filepath.Join(dir, entry.Name()))
		}
	}
}

func (s *scan) skips(dir fs.DirEntry) bool {
	info, err := dir.Info()
	return err != nil || os.SameFile(info, s.skip) || hidden(dir.Name()) ||
		slices.Contains([]string{"testdata", "vendor", "node_modules"}, dir.Name())
}

func (s *scan) readPackage(p Package) {
	dir := resolve(p.Dir)
	if p.Module != nil && p.Module.GoMod != "" {
		s.readDir(resolve(filepath.Dir(p.Module.GoMod)))
	}
	s.readDir(dir)
	for _, pattern := range p.EmbedPatterns {
		s.embeddings.Store(embedding{dir, pattern}, nil)
	}
	for _, name := range p.EmbedFiles {
		path := filepath.Join(dir, name)
		s.watch(filepath.Dir(path))
		if content, err := os.ReadFile(path); err == nil {
			s.found.Generated[path] = sha256.Sum256(content)
		}
	}
}

// readDir reads the sources directly in dir, and returns all its entries.
func (s *scan) readDir(dir string) []fs.DirEntry {
	s.sourceDirs.Store(dir, nil)
	s.watch(dir)
	entries, _ := os.ReadDir(dir)
	if s.visited[dir] {
		return entries
	}
	s.visited[dir] = true
	for _, entry := range entries {
		if !isSource(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if entry.Type() == fs.ModeSymlink {
			s.follow(path)
		}
		s.read(path)
	}
	return entries
}

func (s *scan) read(path string) {
	content, err := os.ReadFile(path)
	switch {
	case err != nil:
	case len(bytes.TrimSpace(content)) == 0: // not written yet, as during `generate > file.go`
		if digest, known := s.last.Written[path]; known {
			s.found.Written[path] = digest
		} else if digest, known := s.last.Generated[path]; known {
			s.found.Generated[path] = digest
		}
	case generatedMark.Match(header(content)):
		s.found.Generated[path] = sha256.Sum256(content)
	default:
		s.found.Written[path] = sha256.Sum256(content)
	}
}

// header returns what comes before the package clause.
func header(content []byte) []byte {
	before, _, _ := bytes.Cut(append([]byte("\n"), content...), []byte("\npackage "))
	return before
}
