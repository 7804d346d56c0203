package certwatcher

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/pkg/certwatcher/metrics"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func paths(dir string) (cert, key string) {
	return filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
}

// writePair puts a new pair into dir.
func writePair(t *testing.T, dir string) *pki.Pair {
	t.Helper()
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	must(t, err)
	must(t, os.MkdirAll(dir, 0o700))
	must(t, ca.WriteFiles(paths(dir)))
	return &ca.Pair
}

// watch runs a watcher on dir, and returns once it is subscribed.
func watch(t *testing.T, dir string, interval time.Duration) *CertWatcher {
	t.Helper()
	cw, err := New(paths(dir))
	must(t, err)
	readsBefore := testutil.ToFloat64(metrics.ReadCertificateTotal)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- cw.WithWatchInterval(interval).Start(ctx) }()
	t.Cleanup(func() {
		cancel()
		must(t, <-done)
	})
	waitFor(t, "the first read", func() bool { return testutil.ToFloat64(metrics.ReadCertificateTotal) > readsBefore })
	return cw
}

func waitFor(t *testing.T, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !cond(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func serves(cw *CertWatcher, pair *pki.Pair) bool {
	got, err := cw.GetCertificate(nil)
	return err == nil && got.Leaf.Equal(pair.Cert)
}

func TestDamagedFilesLeaveTheLastGoodPairUntilANewOneComes(t *testing.T) {
	other := writePair(t, t.TempDir())
	write := func(path string, data []byte) error { return os.WriteFile(path, data, 0o600) }
	for name, damage := range map[string]func(cert, key string) error{
		"deleted":         func(cert, _ string) error { return os.Remove(cert) },
		"emptied":         func(_, key string) error { return write(key, nil) },
		"half-written":    func(cert, _ string) error { return write(cert, other.CertPEM[:100]) },
		"only one is new": func(cert, _ string) error { return write(cert, other.CertPEM) },
		"chain cut short": func(cert, key string) error {
			if err := write(cert, slices.Concat(other.CertPEM, other.CertPEM[:100])); err != nil {
				return err
			}
			return write(key, other.KeyPEM)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			good := writePair(t, dir)
			cw := watch(t, dir, time.Hour) // so only a notification can help
			for range 2 {
				failures := testutil.ToFloat64(metrics.ReadCertificateErrors)
				must(t, damage(paths(dir)))
				waitFor(t, "a failed read", func() bool { return testutil.ToFloat64(metrics.ReadCertificateErrors) > failures })
				if !serves(cw, good) {
					t.Fatal("the good pair is gone")
				}
				good = writePair(t, dir)
				waitFor(t, "the new pair", func() bool { return serves(cw, good) })
			}
		})
	}
}

// The kubelet updates a Secret's volume by pointing ..data at a new directory.
func TestEachSymlinkSwapIsPickedUp(t *testing.T) {
	dir := t.TempDir()
	swap := func(generation string) *pki.Pair {
		pair := writePair(t, filepath.Join(dir, generation))
		must(t, os.Symlink(generation, filepath.Join(dir, "..tmp")))
		must(t, os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
		return pair
	}
	swap("..0")
	for _, name := range []string{"tls.crt", "tls.key"} {
		must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
	cw := watch(t, dir, time.Hour)

	for _, generation := range []string{"..1", "..2", "..3"} {
		pair := swap(generation)
		waitFor(t, generation, func() bool { return serves(cw, pair) })
	}
	swap("..4")
	last := swap("..5")
	waitFor(t, "the second of two quick swaps", func() bool { return serves(cw, last) })
}

func TestPollingFindsADirectoryThatCameBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "certs")
	writePair(t, dir)
	cw := watch(t, dir, 10*time.Millisecond)

	failures := testutil.ToFloat64(metrics.ReadCertificateErrors)
	must(t, os.RemoveAll(dir))
	waitFor(t, "failed reads", func() bool { return testutil.ToFloat64(metrics.ReadCertificateErrors) > failures+2 })
	pair := writePair(t, dir)
	waitFor(t, "the new pair", func() bool { return serves(cw, pair) })
}

func TestCallbackGetsTheCurrentPairAndEachChangeOnce(t *testing.T) {
	dir := t.TempDir()
	first := writePair(t, dir)
	cw, err := New(paths(dir))
	must(t, err)

	var got []tls.Certificate
	cw.RegisterCallback(func(c tls.Certificate) { got = append(got, c) })
	must(t, cw.ReadCertificate())
	second := writePair(t, dir)
	must(t, cw.ReadCertificate())

	if len(got) != 2 || !got[0].Leaf.Equal(first.Cert) || !got[1].Leaf.Equal(second.Cert) {
		t.Errorf("got %d calls, want the first pair and then the second", len(got))
	}
}

func TestNewNamesAMissingFile(t *testing.T) {
	cert, key := paths(t.TempDir())
	if _, err := New(cert, key); err == nil || !strings.Contains(err.Error(), cert) {
		t.Errorf("got %v", err)
	}
}

func TestTheLockGuardsTheServedPair(t *testing.T) {
	dir := t.TempDir()
	first := writePair(t, dir)
	cw, err := New(paths(dir))
	must(t, err)
	second := writePair(t, dir)

	cw.RLock()
	read := make(chan error)
	go func() { read <- cw.ReadCertificate() }()
	// A writer that waits keeps new readers out.
	waitFor(t, "the new pair to wait for the lock", func() bool {
		free := cw.TryRLock()
		if free {
			cw.RUnlock()
		}
		return !free
	})
	if !cw.current.Leaf.Equal(first.Cert) {
		t.Error("the pair was replaced under a read lock")
	}
	cw.RUnlock()
	must(t, <-read)

	cw.RegisterCallback(func(tls.Certificate) {
		if !serves(cw, second) {
			t.Error("a callback doesn't get the new pair from GetCertificate")
		}
	})
}

func TestWatchFollowsTheFilesUntilStartReturns(t *testing.T) {
	dir := t.TempDir()
	writePair(t, dir)
	cw, err := New(paths(dir))
	must(t, err)
	var watching sync.WaitGroup
	watching.Go(cw.WithWatchInterval(time.Hour).Watch)

	for range 2 { // The first pair may be found by Watch's first read.
		pair := writePair(t, dir)
		waitFor(t, "the new pair", func() bool { return serves(cw, pair) })
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, cw.Start(ended))
	watching.Wait()
}
