package certwatcher

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"

	"github.com/vane/vane/pkg/log"
)

// settleTime lets the writer of a pair finish both files before they are read.
const settleTime = 50 * time.Millisecond

func logger() logr.Logger { return log.Log.WithName("certwatcher") }

// Start follows the files until ctx ends. Where the system can't notify it of
// changes, it still finds them at the watch interval.
func (cw *CertWatcher) Start(ctx context.Context) error {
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
			return nil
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
