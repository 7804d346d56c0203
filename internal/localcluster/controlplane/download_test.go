package controlplane

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// pack makes an archive of the extra entries and then the programs. A regular
// file holds "whole", unless it claims a size, which ends the archive early.
func pack(t *testing.T, programs []Program, entries ...tar.Header) []byte {
	t.Helper()
	for _, p := range programs {
		entries = append(entries, tar.Header{Name: "controller-tools/envtest/" + p.In("")})
	}
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	w := tar.NewWriter(compressor)
	for _, entry := range entries {
		if entry.Typeflag != 0 || entry.Size != 0 {
			check(t, w.WriteHeader(&entry))
			if entry.Size != 0 {
				break
			}
			continue
		}
		entry.Size = int64(len("whole"))
		check(t, w.WriteHeader(&entry))
		_, err := io.WriteString(w, "whole")
		check(t, err)
	}
	_ = w.Close() // it fails for an archive that ends early
	check(t, compressor.Close())
	return data.Bytes()
}

// A mirror lists one archive as the versions 1.36.1 and 1.37.0.
type mirror struct {
	*httptest.Server
	hash                     string
	serveIndex, serveArchive http.HandlerFunc
	indexCalls, archiveCalls atomic.Int32
}

func newMirror(t *testing.T, archive []byte) (*mirror, Download) {
	m := &mirror{hash: fmt.Sprintf("%x", sha512.Sum512(archive))}
	m.serveArchive = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }
	m.serveIndex = func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "releases:")
		for _, version := range []string{"v1.36.1", "v1.37.0"} {
			fmt.Fprintf(w, "  %s: {envtest-%[1]s-%s.tar.gz: {hash: %q, selfLink: %q}}\n", version, platform, m.hash, m.URL+"/archive")
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/index", func(w http.ResponseWriter, r *http.Request) { m.indexCalls.Add(1); m.serveIndex(w, r) })
	mux.HandleFunc("/archive", func(w http.ResponseWriter, r *http.Request) { m.archiveCalls.Add(1); m.serveArchive(w, r) })
	m.Server = httptest.NewServer(mux)
	t.Cleanup(m.Close)
	return m, Download{IndexURL: m.URL + "/index", Root: t.TempDir(), Progress: io.Discard}
}

func wantRelease(t *testing.T, d Download, version string) string {
	t.Helper()
	dir, err := d.Run(t.Context())
	check(t, err)
	if want := filepath.Join(d.Root, version+"-"+platform); dir != want {
		t.Errorf("got %s, want %s", dir, want)
	}
	for _, p := range released {
		_, runErr := exec.LookPath(p.In(dir))
		if data, err := os.ReadFile(p.In(dir)); string(data) != "whole" || runErr != nil {
			t.Errorf("%s holds %q: %v, %v", p, data, err, runErr)
		}
	}
	return dir
}

func names(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		if entry.Name() != "vane-download.lock" {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestAReleaseThatIsThereNeedsNoNetwork(t *testing.T) {
	m, d := newMirror(t, pack(t, released))
	d.Version = "1.36"
	wantRelease(t, d, "1.36.1")
	wantRelease(t, d, "1.36.1")
	d.Version = "v1.36.1"
	wantRelease(t, d, "1.36.1")
	if index, archive := m.indexCalls.Load(), m.archiveCalls.Load(); index != 2 || archive != 1 {
		t.Errorf("%d requests for the index and %d for the archive, want 2 and 1", index, archive)
	}
	d.Version = ""
	wantRelease(t, d, "1.37.0")

	m.serveIndex = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	var progress strings.Builder
	d.Version, d.Progress = "1.36", &progress
	wantRelease(t, d, "1.36.1")
	if !strings.Contains(progress.String(), "1.36.1, which may not be the latest") {
		t.Errorf("the progress was %q", &progress)
	}
	d.Version = "1.35"
	if dir, err := d.Run(t.Context()); err == nil {
		t.Errorf("for another series, got %s", dir)
	}
}

func TestABadDownloadNamesItsCauseAndLeavesNothing(t *testing.T) {
	good := pack(t, released)
	text := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
	}
	announce := func(size int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", strconv.Itoa(size)) }
	}
	asItIs := func(*mirror, *Download) {}
	for _, test := range []struct {
		want    string
		archive []byte
		spoil   func(*mirror, *Download)
	}{
		{"no version 1.35.0 for " + platform, good, func(_ *mirror, d *Download) { d.Version = "1.35.0" }},
		{"no stable version 1.35.x", good, func(_ *mirror, d *Download) { d.Version = "1.35" }},
		{"/index: 404", good, func(m *mirror, _ *Download) { m.serveIndex = http.NotFound }},
		{`nothing under "releases"`, good, func(m *mirror, _ *Download) { m.serveIndex = text("") }},
		{"read the index http:", good, func(m *mirror, _ *Download) { m.serveIndex = text("<html>Sign in</html>") }},
		{"limit of 4 MiB", good, func(m *mirror, _ *Download) { m.serveIndex = text(strings.Repeat("#", maxIndexSize+1)) }},
		{"no SHA-512", good, func(m *mirror, _ *Download) { m.hash = "" }},
		{"checksum mismatch", good, func(m *mirror, _ *Download) { m.serveArchive = text(string(good) + "x") }},
		{"/archive: 404", good, func(m *mirror, _ *Download) { m.serveArchive = http.NotFound }},
		{"/archive: unexpected EOF", good, func(m *mirror, _ *Download) { m.serveArchive = announce(len(good)) }},
		{"limit of 1024 MiB", good, func(m *mirror, _ *Download) { m.serveArchive = announce(maxArchiveSize + 1) }},
		{"gzip: invalid header", []byte("this is no archive"), asItIs},
		{"unpack it: unexpected EOF", pack(t, nil, tar.Header{Name: "etcd", Size: 9}), asItIs},
		{"holds no kubectl", pack(t, []Program{APIServer, Etcd}), asItIs},
		{"limit of 4096 MiB", pack(t, nil, tar.Header{Name: "a"}, tar.Header{Name: "b", Size: maxUnpackedSize}), asItIs},
		{"limit of 1000 entries", pack(t, released, slices.Repeat([]tar.Header{{Name: "d", Typeflag: tar.TypeDir}}, maxEntries)...), asItIs},
	} {
		m, d := newMirror(t, test.archive)
		test.spoil(m, &d)
		if _, err := d.Run(t.Context()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
		if left := names(t, d.Root); len(left) > 0 {
			t.Errorf("%s: %q is left", test.want, left)
		}
	}
}

func TestNoEntryLandsOutsideTheReleasesDirectory(t *testing.T) {
	outside := t.TempDir()
	_, d := newMirror(t, pack(t, released,
		tar.Header{Name: "../../up"}, tar.Header{Name: ".."}, tar.Header{Name: filepath.Join(outside, "absolute")},
		tar.Header{Name: "etcd", Typeflag: tar.TypeSymlink, Linkname: filepath.Join(outside, "linked")},
		tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "up"},
	))
	dir := wantRelease(t, d, "1.37.0")
	want := []string{"absolute", Etcd.In(""), APIServer.In(""), Kubectl.In(""), "up"}
	if inside, beside, far := names(t, dir), names(t, d.Root), names(t, outside); !slices.Equal(inside, want) || len(beside) != 1 || len(far) != 0 {
		t.Errorf("the release holds %q, the root %q, and the other directory %q", inside, beside, far)
	}
}

func TestWhatAnInterruptedDownloadLeftIsRepaired(t *testing.T) {
	_, d := newMirror(t, pack(t, released))
	d.Version = "1.37.0"
	for _, dir := range []string{d.dir(d.Version), filepath.Join(d.Root, "vane-download.tmp", "bin")} {
		check(t, os.MkdirAll(dir, 0o755))
		check(t, os.WriteFile(Etcd.In(dir), []byte("who"), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, "notes"), nil, 0o644))
	}
	if dir := wantRelease(t, d, d.Version); !slices.Contains(names(t, dir), "notes") || len(names(t, d.Root)) != 1 {
		t.Errorf("the release holds %q, and the root %q", names(t, dir), names(t, d.Root))
	}
}

func TestTwoProcessesShareOneDownload(t *testing.T) {
	if root := os.Getenv("TEST_DOWNLOAD_ROOT"); root != "" {
		wantRelease(t, Download{IndexURL: os.Getenv("TEST_DOWNLOAD_INDEX"), Root: root, Progress: os.Stdout}, "1.37.0")
		return
	}
	m, d := newMirror(t, pack(t, released))
	other := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	other.Env = append(os.Environ(), "TEST_DOWNLOAD_ROOT="+d.Root, "TEST_DOWNLOAD_INDEX="+d.IndexURL)
	var output bytes.Buffer
	spoke := make(chan struct{})
	noteOutput := sync.OnceFunc(func() { close(spoke) })
	other.Stdout = io.MultiWriter(&output, writerFunc(func([]byte) { noteOutput() }))
	// The other process starts in the middle of our download, which goes on once it says what it does.
	started := make(chan error, 1)
	serve, startOther := m.serveArchive, sync.OnceFunc(func() {
		err := other.Start()
		if started <- err; err == nil {
			<-spoke
		}
	})
	m.serveArchive = func(w http.ResponseWriter, r *http.Request) { startOther(); serve(w, r) }

	wantRelease(t, d, "1.37.0")
	check(t, <-started)
	if err := other.Wait(); err != nil || !strings.Contains(output.String(), "waiting for another process") || m.archiveCalls.Load() != 1 {
		t.Errorf("after %d downloads, the other process ended with %v:\n%s", m.archiveCalls.Load(), err, &output)
	}
}

func TestFetchWaitsForASlowServerButNotForASilentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		http.DefaultClient.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return ours, nil }}
		defer func() { http.DefaultClient.Transport = nil }()
		go func() {
			_, _ = theirs.Read(make([]byte, 4096))
			fmt.Fprint(theirs, "HTTP/1.1 200 OK\r\n\r\n")
			for range 4 {
				time.Sleep(maxSilence / 2)
				fmt.Fprint(theirs, "x")
			}
		}()
		var got strings.Builder
		if err := fetch(t.Context(), "http://127.0.0.1/", &got, 10); got.String() != "xxxx" || err == nil || !strings.Contains(err.Error(), "sent nothing for 1m") {
			t.Errorf("got %q, %v", &got, err)
		}
	})
}
