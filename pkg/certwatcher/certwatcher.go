// Package certwatcher keeps a TLS certificate in step with its files. Put a
// CertWatcher's GetCertificate in a tls.Config and run its Start.
package certwatcher

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const defaultInterval = 10 * time.Second

// CertWatcher serves the last good pair that it found in two files. A pair that is
// missing, half-written or mismatched never replaces it.
type CertWatcher struct {
	certPath, keyPath string

	current  atomic.Pointer[tls.Certificate]
	interval atomic.Int64

	// mu makes a read of the files and its result one step, so that an older pair
	// never overwrites a newer one.
	mu       sync.Mutex
	callback func(tls.Certificate)
}

// New reads the PEM files at certPath and keyPath, which must hold a valid pair.
func New(certPath, keyPath string) (*CertWatcher, error) {
	cw := &CertWatcher{certPath: certPath, keyPath: keyPath}
	if err := cw.ReadCertificate(); err != nil {
		return nil, err
	}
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
	cw.mu.Lock()
	defer cw.mu.Unlock()
	cw.callback = callback
	if current := cw.current.Load(); current != nil && callback != nil {
		callback(*current)
	}
}

// GetCertificate returns the current pair. It suits tls.Config.GetCertificate.
func (cw *CertWatcher) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return cw.current.Load(), nil
}

// NeedLeaderElection returns false: every replica needs its certificate.
func (cw *CertWatcher) NeedLeaderElection() bool { return false }

// ReadCertificate reads the files now. After an error the previous pair stays in use.
func (cw *CertWatcher) ReadCertificate() error {
	cw.mu.Lock()
	defer cw.mu.Unlock()

	reads.Inc()
	pair, err := readPair(cw.certPath, cw.keyPath)
	if err != nil {
		readErrors.Inc()
		return fmt.Errorf("loading certificate %s with key %s: %w", cw.certPath, cw.keyPath, err)
	}
	// The same certificate implies the same key, since the two were checked to match.
	if old := cw.current.Load(); old != nil && slices.EqualFunc(old.Certificate, pair.Certificate, bytes.Equal) {
		return nil
	}
	cw.current.Store(&pair)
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
