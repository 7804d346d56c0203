// Package certwatcher keeps a TLS certificate in step with its files. Put a
// CertWatcher's GetCertificate in a tls.Config and run its Start.
package certwatcher

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"

	"github.com/vane/vane/pkg/certwatcher/metrics"
	"github.com/vane/vane/pkg/log"
)

const defaultInterval = 10 * time.Second

// CertWatcher serves the last good pair that it found in two files. A pair that is
// missing, half-written or mismatched never replaces it.
type CertWatcher struct {
	// RWMutex guards the current pair. The methods take it themselves, so don't call
	// them while you hold it. RLock keeps a new pair out, and Lock stops handshakes too.
	sync.RWMutex
	current *tls.Certificate

	certPath, keyPath string
	interval          atomic.Int64
	stopped           context.Context // ends when Start returns
	stop              context.CancelFunc

	// reading makes a read of the files and its result one step, so that an older pair
	// never overwrites a newer one. It is taken before RWMutex.
	reading  sync.Mutex
	callback func(tls.Certificate)
}

// New reads the PEM files at certPath and keyPath, which must hold a valid pair.
func New(certPath, keyPath string) (*CertWatcher, error) {
	cw := &CertWatcher{certPath: certPath, keyPath: keyPath}
	if err := cw.ReadCertificate(); err != nil {
		return nil, err
	}
	cw.stopped, cw.stop = context.WithCancel(context.Background())
	return cw, nil
}

// WithWatchInterval sets how often the files are read although no change was
// notified. Call it before Start. Zero or less means the default, ten seconds.
func (cw *CertWatcher) WithWatchInterval(interval time.Duration) *CertWatcher {
	cw.interval.Store(int64(interval))
	return cw
}

// RegisterCallback calls callback with the current pair, and then with each new one,
// in order. It replaces an earlier callback. A callback may call GetCertificate, but
// neither ReadCertificate nor RegisterCallback.
func (cw *CertWatcher) RegisterCallback(callback func(tls.Certificate)) {
	cw.reading.Lock()
	defer cw.reading.Unlock()
	cw.callback = callback
	if current := cw.served(); current != nil && callback != nil {
		callback(*current)
	}
}

// GetCertificate returns the current pair. It suits tls.Config.GetCertificate.
func (cw *CertWatcher) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return cw.served(), nil
}

func (cw *CertWatcher) served() *tls.Certificate {
	cw.RLock()
	defer cw.RUnlock()
	return cw.current
}

// NeedLeaderElection returns false: every replica needs its certificate.
func (cw *CertWatcher) NeedLeaderElection() bool { return false }

// ReadCertificate reads the files now. After an error the previous pair stays in use.
func (cw *CertWatcher) ReadCertificate() error {
	cw.reading.Lock()
	defer cw.reading.Unlock()

	metrics.ReadCertificateTotal.Inc()
	pair, err := readPair(cw.certPath, cw.keyPath)
	if err != nil {
		metrics.ReadCertificateErrors.Inc()
		return fmt.Errorf("loading certificate %s with key %s: %w", cw.certPath, cw.keyPath, err)
	}
	// The same certificate implies the same key, since the two were checked to match.
	if old := cw.served(); old != nil && slices.EqualFunc(old.Certificate, pair.Certificate, bytes.Equal) {
		return nil
	}
	cw.Lock()
	cw.current = &pair
	cw.Unlock()
	logger().Info("Loaded TLS certificate", "cert", cw.certPath, "key", cw.keyPath)
	if cw.callback != nil {
		cw.callback(pair)
	}
	return nil
}

func readPair(certPath, keyPath string) (tls.Certificate, error) {
	certPEM, err := os.ReadFile(certPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	keyPEM, err := os.ReadFile(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	if endsInsideBlock(certPEM) {
		return tls.Certificate{}, errors.New("the certificate file ends inside a PEM block")
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}

// endsInsideBlock detects a chain that is cut after its first certificate, which
// crypto/tls would accept and clients would not.
func endsInsideBlock(data []byte) bool {
	for {
		block, rest := pem.Decode(data)
		if block == nil {
			return bytes.Contains(rest, []byte("-----BEGIN"))
		}
		data = rest
	}
}

// settleTime lets the writer of a pair finish both files before they are read.
const settleTime = 50 * time.Millisecond

func logger() logr.Logger { return log.Log.WithName("certwatcher") }

// Start follows the files until ctx ends. Where the system can't notify it of
// changes, it still finds them at the watch interval.
func (cw *CertWatcher) Start(ctx context.Context) error {
	defer cw.stop()
	cw.follow(ctx)
	return nil
}

// Watch follows the files until a call of Start has returned, and so for good if there
// is none. Start does the same by itself, and can be stopped.
func (cw *CertWatcher) Watch() { cw.follow(cw.stopped) }

func (cw *CertWatcher) follow(ctx context.Context) {
	interval := time.Duration(cw.interval.Load())
	if interval <= 0 {
		interval = defaultInterval
	}
	poll := time.NewTicker(interval)
	defer poll.Stop()

	changed := make(chan struct{}, 1)
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		logger().Error(err, "File notifications are unavailable; polling instead", "interval", interval)
	} else {
		var relaying sync.WaitGroup
		relaying.Go(func() { relay(notifier, changed) })
		defer relaying.Wait()
		defer notifier.Close()
	}

	var lastFailure string
	for {
		if notifier != nil {
			cw.subscribe(notifier)
		}
		if err := cw.ReadCertificate(); err == nil {
			lastFailure = ""
		} else if err.Error() != lastFailure {
			lastFailure = err.Error()
			logger().Error(err, "Still serving the previous certificate")
		}

		select {
		case <-ctx.Done():
			return
		case <-poll.C:
		case <-changed:
			time.Sleep(settleTime)
			select {
			case <-changed:
			default:
			}
		}
	}
}

// relay turns all that notifier says, lost events included, into a signal, until it is
// closed. It never blocks, because a notifier that isn't read can block its own Add.
func relay(notifier *fsnotify.Watcher, changed chan<- struct{}) {
	for open := true; open; {
		select {
		case _, open = <-notifier.Events:
		case _, open = <-notifier.Errors:
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// subscribe watches directories, not files, because a file's watch ends when it is
// deleted or its symlink is swapped. It is repeated, since a link may lead elsewhere by now.
func (cw *CertWatcher) subscribe(notifier *fsnotify.Watcher) {
	// Errors are dropped below: a directory may be absent for now, and polling covers it.
	for _, dir := range notifier.WatchList() {
		_ = notifier.Remove(dir)
	}
	for _, path := range []string{cw.certPath, cw.keyPath} {
		_ = notifier.Add(filepath.Dir(path))
		if target, err := filepath.EvalSymlinks(path); err == nil {
			_ = notifier.Add(filepath.Dir(target))
		}
	}
}
