// Package filewatch tells `vane dev --watch` when Go sources or manifests may have changed.
//
// Events only say when to look. What has changed is decided by comparing contents, so
// it doesn't matter how an editor saves, or that a generator writes the same file again.
package filewatch

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// quiet is the pause that ends a burst of events, such as a checkout's.
const quiet = 150 * time.Millisecond

// Digests stand for the contents of files, by their paths.
type Digests map[string][sha256.Size]byte

// Sources are the Go files that are no tests, and the module files. Embedded files
// count as generated, since nothing in them says whether they are.
type Sources struct{ Written, Generated Digests }

// A Watcher watches trees of Go sources, and manifests.
type Watcher struct {
	roots     []string
	manifests []string
	skip      fs.FileInfo
	events    *fsnotify.Watcher
	changed   chan struct{}
	done      chan struct{}
	last      Sources

	// Scan adds to these sets, by which events are judged.
	dirs       sync.Map // those that are watched
	sourceDirs sync.Map // those of them that are read for sources
	followed   sync.Map // the paths of manifests and links, of their targets, and of their missing parents
	embeddings sync.Map
}

// New watches nothing until the first Scan. Roots are directories, manifests are files or
// directories, and skip is a directory to leave out.
func New(roots, manifests []string, skip string) (*Watcher, error) {
	w := &Watcher{manifests: manifests, changed: make(chan struct{}, 1), done: make(chan struct{})}
	var err error
	if w.skip, err = os.Stat(skip); err != nil {
		return nil, err
	}
	for _, root := range roots {
		w.roots = append(w.roots, resolve(root))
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
	switch {
	case event.Op == fsnotify.Chmod:
		return false
	case isSource(filepath.Base(event.Name)), w.follows(event.Name), w.embeds(event.Name):
		return true
	case isManifest(event.Name):
		return w.follows(filepath.Dir(event.Name))
	case event.Has(fsnotify.Remove | fsnotify.Rename):
		_, wasDir := w.dirs.LoadAndDelete(event.Name)
		return wasDir
	}
	_, amongSources := w.sourceDirs.Load(filepath.Dir(event.Name))
	info, err := os.Stat(event.Name)
	return amongSources && err == nil && info.IsDir()
}

func (w *Watcher) follows(path string) bool {
	_, found := w.followed.Load(path)
	return found
}

func (w *Watcher) embeds(path string) bool {
	for e := range w.embeddings.Range {
		if e.(embedding).covers(path) {
			return true
		}
	}
	return false
}

func isManifest(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// hidden names are those that the go command ignores.
func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

func isSource(name string) bool {
	return slices.Contains([]string{"go.mod", "go.sum", "go.work"}, name) ||
		strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !hidden(name)
}
