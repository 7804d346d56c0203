package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/pkg/certwatcher"
)

// selfSignedLife outlasts the process, which is the only holder of the key.
const selfSignedLife = 10 * 365 * 24 * time.Hour

// tlsConfig takes the certificate from TLSOpts, from CertDir, or makes one. A
// certificate in files is kept current in the background until ctx ends.
func (o *Options) tlsConfig(ctx context.Context, background *sync.WaitGroup, logger logr.Logger) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	for _, adjust := range o.TLSOpts {
		adjust(config)
	}
	if config.GetCertificate != nil || len(config.Certificates) > 0 {
		return config, nil
	}

	dir := cmp.Or(o.CertDir, filepath.Join(os.TempDir(), "k8s-metrics-server", "serving-certs"))
	certPath, keyPath := filepath.Join(dir, cmp.Or(o.CertName, "tls.crt")), filepath.Join(dir, cmp.Or(o.KeyName, "tls.key"))
	for _, path := range []string{certPath, keyPath} {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			logger.Info("Serving metrics with a self-signed certificate", "missing", path)
			cert, err := selfSigned()
			if err != nil {
				return nil, fmt.Errorf("making a self-signed certificate: %w", err)
			}
			config.Certificates = []tls.Certificate{cert}
			return config, nil
		}
	}

	watcher, err := certwatcher.New(certPath, keyPath)
	if err != nil {
		return nil, err
	}
	background.Go(func() {
		if err := watcher.Start(ctx); err != nil {
			logger.Error(err, "The metrics certificate will not be reloaded")
		}
	})
	config.GetCertificate = watcher.GetCertificate
	return config, nil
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
