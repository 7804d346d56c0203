package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// The limits of a download.
const (
	maxIndexSize    = 4 << 20
	maxArchiveSize  = 1 << 30
	maxUnpackedSize = 4 << 30
	maxEntries      = 1000
	maxSilence      = time.Minute
)

// released are the programs that an archive must hold.
var released = []Program{APIServer, Etcd, Kubectl}

// A Download gets a release of the programs, as setup-envtest does.
type Download struct {
	IndexURL string
	// Version is a version, a series such as 1.37, or empty for the latest stable one.
	Version string
	// Root is an existing directory. It gets one named VERSION-OS-ARCH for each release.
	Root string
	// Progress is told only what there is to wait for, and when the index is passed over.
	Progress io.Writer
}

// Run returns the release's directory. An exact version that is there already
// costs no request. Otherwise the index decides, and if it can't be read, the
// latest matching release in Root will do. Concurrent callers, in any process,
// share one download.
func (d Download) Run(ctx context.Context) (string, error) {
	version, err := d.obtain(ctx)
	if err != nil {
		return "", fmt.Errorf("download Kubernetes: %w", err)
	}
	return filepath.Abs(d.dir(version))
}

func (d Download) obtain(ctx context.Context) (version string, err error) {
	request, err := parseRequest(d.Version)
	if err != nil {
		return "", err
	}
	local, haveLocal := request.choose(d.installed())
	if haveLocal && request.exact != "" {
		return local, nil
	}
	index, err := d.readIndex(ctx)
	if err != nil && haveLocal {
		fmt.Fprintf(d.Progress, "vane: using Kubernetes %s, which may not be the latest: %v\n", local, err)
		return local, nil
	}
	if err != nil {
		return "", err
	}
	version, ok := request.choose(slices.Sorted(maps.Keys(index)))
	if !ok {
		return "", fmt.Errorf("the index has no %s for %s", request, platform)
	}
	return version, d.install(ctx, version, index[version])
}

func (d Download) dir(version string) string { return filepath.Join(d.Root, version+"-"+platform) }

func (d Download) installed() (versions []string) {
	entries, _ := os.ReadDir(d.Root) // a fault shows when we come to write there
	for _, entry := range entries {
		if version, ok := strings.CutSuffix(entry.Name(), "-"+platform); ok && complete(d.dir(version), released) {
			versions = append(versions, version)
		}
	}
	return versions
}

func (d Download) readIndex(ctx context.Context) (index, error) {
	address, err := url.Parse(d.IndexURL)
	if err != nil {
		return nil, fmt.Errorf("get the index: %w", err)
	}
	var data bytes.Buffer
	if err := fetch(ctx, d.IndexURL, &data, maxIndexSize); err != nil {
		return nil, fmt.Errorf("get the index: %w", err)
	}
	index, err := parseIndex(data.Bytes())
	if err != nil {
		return nil, fmt.Errorf("read the index %s: %w", address.Redacted(), err)
	}
	return index, nil
}

// install puts the release together aside, under a lock that the system releases
// if we die, and then renames it.
func (d Download) install(ctx context.Context, version string, archive archive) error {
	dir := d.dir(version)
	if complete(dir, released) { // without the lock, since Root may be read-only
		return nil
	}
	unlock, err := lock(ctx, filepath.Join(d.Root, "vane-download.lock"), sync.OnceFunc(func() {
		fmt.Fprintf(d.Progress, "vane: waiting for another process that is downloading to %s\n", d.Root)
	}))
	if err != nil {
		return err
	}
	defer unlock()
	if complete(dir, released) {
		return nil
	}

	fmt.Fprintf(d.Progress, "vane: downloading Kubernetes %s to %s\n", version, dir)
	work := filepath.Join(d.Root, "vane-download.tmp")
	staged := filepath.Join(work, "bin")
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(staged, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := archive.extract(ctx, filepath.Join(work, "archive"), staged); err != nil {
		return fmt.Errorf("the archive of %s: %w", version, err)
	}
	if _, err := os.Stat(dir); err != nil {
		return os.Rename(staged, dir)
	}
	// Another tool has left the directory incomplete. What else it holds stays.
	for _, p := range released {
		if err := os.Rename(p.In(staged), p.In(dir)); err != nil {
			return err
		}
	}
	return nil
}

// fetch copies the content at address to w. It may take any time while data keeps coming.
func fetch(ctx context.Context, address string, w io.Writer, limit int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("the server sent nothing for %s", maxSilence)) })
	defer silence.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	defer http.DefaultClient.CloseIdleConnections() // or a suite's search for leaked goroutines finds them
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	size := response.ContentLength
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	} else if size <= limit {
		size, err = io.Copy(io.MultiWriter(w, postponer{silence}), io.LimitReader(response.Body, limit+1))
	}
	if err == nil && size > limit {
		err = fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	if err != nil {
		return fmt.Errorf("GET %s: %w", request.URL.Redacted(), err)
	}
	return nil
}

// A postponer gives its timer maxSilence more at each write.
type postponer struct{ timer *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.timer.Reset(maxSilence)
	return len(data), nil
}
