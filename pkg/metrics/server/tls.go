package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/pkg/certwatcher"
)

// selfSignedLife outlasts the process, which is the only holder of the key.
const selfSignedLife = 10 * 365 * 24 * time.Hour

// tlsConfig takes the certificate from TLSOpts, from CertDir, or makes one. The
// source is nil unless it is in files.
func (o *Options) tlsConfig(logger logr.Logger) (*tls.Config, httpserve.CertSource, error) {
	config, fromTLSOpts := httpserve.TLSConfig(o.TLSOpts)
	if fromTLSOpts {
		return config, nil, nil
	}

	dir := cmp.Or(o.CertDir, filepath.Join(os.TempDir(), "k8s-metrics-server", "serving-certs"))
	certPath, keyPath := filepath.Join(dir, cmp.Or(o.CertName, "tls.crt")), filepath.Join(dir, cmp.Or(o.KeyName, "tls.key"))
	for _, path := range []string{certPath, keyPath} {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			logger.Info("Serving metrics with a self-signed certificate", "missing", path)
			cert, err := selfSigned()
			if err != nil {
				return nil, nil, fmt.Errorf("making a self-signed certificate: %w", err)
			}
			config.Certificates = []tls.Certificate{cert}
			return config, nil, nil
		}
	}
	watcher, err := certwatcher.New(certPath, keyPath)
	return config, watcher, err
}

func selfSigned() (tls.Certificate, error) {
	valid := pki.ValidFor(selfSignedLife)
	ca, err := pki.NewCA("metrics", valid)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := ca.IssueServing([]string{"localhost", "127.0.0.1", "::1"}, valid)
	if err != nil {
		return tls.Certificate{}, err
	}
	return pair.TLS(), nil
}
