package reflector

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
)

// The functions here run beside a watch. They find out what its silence means, by
// requests that cost the server one key each.

// checkHistory reports whether the server still has the history that the sink has seen.
// It asks until it gets an answer, or retries ends. A server that was restored from a backup
// accepts a watch from a version that it hasn't reached, and stays silent.
func (r *Reflector) checkHistory(ctx, retries context.Context) history {
	for delay := firstDelay; ; delay *= 2 {
		switch restored, err := r.sink.Restored(func() (string, error) { return r.source.Head(ctx) }); {
		case restored:
			return lost
		case err == nil, Unsupported(err):
			return intact
		case !backoff.Sleep(retries, RetryAfter(err)+wait.Jitter(delay, 1)):
			return unchecked
		}
	}
}

// keepQuietWatch postpones the alarm for as long as a silent watch has nothing to deliver.
// The server sends bookmarks only while its watch cache is past the version that the watch
// began at, which for a quiet kind may be never.
func (r *Reflector) keepQuietWatch(ctx context.Context, alarm *alarm) {
	half, first := r.opts.Silence/2, "" // the first version during this silence
	for pause := half; backoff.Sleep(ctx, pause); {
		if pause = half - alarm.silent(); pause > 0 {
			first = ""
			continue
		}
		if version, err := cachedVersion(ctx, r.source); err == nil {
			// One that moves, even below ours, may be that of a server that was restored.
			if first = cmp.Or(first, version); version == first && r.sink.Current(version) {
				alarm.postpone(r.opts.Silence)
			}
		}
		pause = half
	}
}

// RetryAfter returns how long the server has asked to be left alone, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}
