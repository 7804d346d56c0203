// Package filewatch tells `vane dev --watch` when Go sources or manifests may have changed.
//
// Events only say when to look. What has changed is decided by comparing contents, so
// it doesn't matter how an editor saves, or that a generator writes the same file again.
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
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// quiet is the pause that ends a burst of events, such as a checkout's.
const quiet = 150 * time.Millisecond

var generatedMark = regexp.MustCompile(`(?m)^// Code generated .* DO NOT EDIT\.\r?$`)

// Digests stand for the contents of files, by their paths.
type Digests map[string][sha256.Size]byte

// Sources are the Go files that are no tests, and the module files.
type Sources struct{ Written, Generated Digests }

// A Watcher watches trees of Go sources, and manifests.
type Watcher struct {
	roots     []string
	manifests []string
	skip      fs.FileInfo
	events    *fsnotify.Watcher
	dirs      sync.Map // has a key for each one that is watched
	changed   chan struct{}
	done      chan struct{}
	last      Sources
}

// New watches nothing until the first Scan. Roots are directories, manifests are files or
// directories, and skip is a directory to leave out.
func New(roots, manifests []string, skip string) (*Watcher, error) {
	w := &Watcher{changed: make(chan struct{}, 1), done: make(chan struct{})}
	var err error
	if w.skip, err = os.Stat(skip); err != nil {
		return nil, err
	}
	for _, root := range roots {
		w.roots = append(w.roots, resolve(root))
	}
	for _, path := range manifests {
		// If it is a link, either the link or its target may change.
		w.manifests = append(w.manifests, resolve(path), filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path)))
	}
	if w.events, err = fsnotify.NewWatcher(); err != nil {
		return nil, fmt.Errorf("watch files: %w", err)
	}
	go w.run()
	return w, nil
}

// resolve gives each directory one name, since its events come under only one.
func resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// Changed receives when it is time for another Scan.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Close stops watching.
func (w *Watcher) Close() {
	_ = w.events.Close()
	<-w.done
}

func (w *Watcher) run() {
	defer close(w.done)
	var settled <-chan time.Time
	for {
		select {
		case event, open := <-w.events.Events:
			if !open {
				return
			}
			if w.matters(event) {
				settled = time.After(quiet)
			}
		case <-w.events.Errors: // events were lost
			settled = time.After(quiet)
		case <-settled:
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}
}

// matters leaves out the likes of a log file, whose events would never pause.
func (w *Watcher) matters(event fsnotify.Event) bool {
	name := filepath.Base(event.Name)
	switch {
	case event.Op == fsnotify.Chmod:
		return false
	case isSource(name), slices.Contains(w.manifests, event.Name):
		return true
	case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
		return slices.Contains(w.manifests, filepath.Dir(event.Name))
	case event.Has(fsnotify.Remove | fsnotify.Rename):
		_, wasDir := w.dirs.LoadAndDelete(event.Name)
		return wasDir
	}
	info, err := os.Stat(event.Name)
	return err == nil && info.IsDir()
}

// hidden names are those that the go command ignores.
func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

func isSource(name string) bool {
	return slices.Contains([]string{"go.mod", "go.sum", "go.work"}, name) ||
		strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !hidden(name)
}

// Scan reads the sources, and watches the directories that are new. It watches each before
// it reads it, so any later change is noticed. The sources are valid after an error too.
func (w *Watcher) Scan() (Sources, error) {
	var failure error
	watch := func(dir string) {
		w.dirs.Store(dir, nil)
		if err := w.events.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			failure = fmt.Errorf("watch %s (is a limit on watches or open files too low?): %w", dir, err)
		}
	}
	for _, path := range w.manifests {
		watch(existingDir(path))
	}
	found := Sources{Written: Digests{}, Generated: Digests{}}
	for _, root := range w.roots {
		// What cannot be read is for the go command to report, if it needs it.
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
			switch {
			case entry == nil:
			case !entry.IsDir():
				w.read(path, found)
			case path != root && w.skips(entry):
				return fs.SkipDir
			default:
				watch(path)
			}
			return nil
		})
	}
	w.last = found
	return found, failure
}

// existingDir returns path if it is a directory, or else the nearest one above it.
func existingDir(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() || filepath.Dir(path) == path {
		return path
	}
	return existingDir(filepath.Dir(path))
}

func (w *Watcher) skips(dir fs.DirEntry) bool {
	info, err := dir.Info()
	return err != nil || os.SameFile(info, w.skip) || hidden(dir.Name()) ||
		slices.Contains([]string{"testdata", "vendor", "node_modules"}, dir.Name())
}

func (w *Watcher) read(path string, into Sources) {
	if !isSource(filepath.Base(path)) {
		return
	}
	content, err := os.ReadFile(path)
	switch {
	case err != nil:
	case len(bytes.TrimSpace(content)) == 0: // not written yet, as during `generate > file.go`
		if digest, known := w.last.Written[path]; known {
			into.Written[path] = digest
		} else if digest, known := w.last.Generated[path]; known {
			into.Generated[path] = digest
		}
	case generatedMark.Match(header(content)):
		into.Generated[path] = sha256.Sum256(content)
	default:
		into.Written[path] = sha256.Sum256(content)
	}
}

// header returns what comes before the package clause.
func header(content []byte) []byte {
	before, _, _ := bytes.Cut(append([]byte("\n"), content...), []byte("\npackage "))
	return before
}
