package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/hooks"
)

const (
	// A cluster is probed once in probePeriod, and when a request fails or a call is slow, but
	// at most once in probeGap.
	probePeriod, probeGap = 10 * time.Second, 500 * time.Millisecond
	// probePatience is all that a probe gets while a call waits too, unless the last one took more
	// than half of that.
	probePatience = 2 * time.Second
	// slowMemory is for how long, at least, a cluster counts as slow after a slow call.
	slowMemory = 10 * time.Second
	// maxProbeAnswer is how much of the answer to a probe is read.
	maxProbeAnswer = 4 << 10
)

// probeRetries paces the probes of a cluster that is silent.
var probeRetries = backoff.Doubling{First: probeGap, Limit: 5 * time.Second}

var (
	errNotProbed = errors.New("it has yet to answer")
	errSlow      = fmt.Errorf("it is slow: a call has lately waited for more than %s", hooks.SlowCall)
)

// health finds out how a cluster answers, and tells the controllers.
//
// A cluster that fails a probe is silent. Its connection is cut, which frees the workers that wait
// for it, until it passes another. A request that fails or hangs proves nothing by itself, since
// that may be the fault of one webhook or one aggregated API.
type health struct {
	connection *connection
	probeURL   string
	timeout    time.Duration
	log        logr.Logger

	mu        sync.Mutex
	probed    bool
	silence   error // why the last probe has failed
	waiting   int   // calls that are slow, and have yet to return
	lastSlow  time.Time
	pace      hooks.Pace
	followers map[*func(hooks.Pace)]struct{}
	obstacles map[*func() error]struct{}
}

func newHealth(c *connection, server *url.URL, timeout time.Duration, log logr.Logger) *health {
	return &health{
		connection: c, probeURL: server.JoinPath("version").String(), timeout: timeout, log: log,
		followers: map[*func(hooks.Pace)]struct{}{}, obstacles: map[*func() error]struct{}{},
	}
}

// monitor probes the cluster until ctx ends.
func (h *health) monitor(ctx context.Context) {
	patience := probePatience
	for failures := 0; ; {
		began := time.Now()
		err := h.probe(ctx, patience)
		if ctx.Err() != nil {
			return
		}
		pause := probePeriod
		if err == nil {
			failures, patience = 0, max(probePatience, 2*time.Since(began))
		} else {
			failures, pause = failures+1, probeRetries.Delay(failures)
		}
		h.noteProbe(err)
		if !backoff.Sleep(ctx, probeGap) {
			return
		}
		select {
		case <-time.After(pause - probeGap):
		case <-h.connection.doubts:
		case <-ctx.Done():
			return
		}
	}
}

// probe returns nil if the server answers, with anything but a refusal of all our requests.
// Its time runs only while nothing else arrives.
func (h *health) probe(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	result := make(chan error, 1)
	go func() {
		err := h.ask(ctx)
		if err != nil && ctx.Err() == nil {
			err = h.ask(ctx) // One network connection may be lost at any time.
		}
		result <- err
	}()
	for began, received := time.Now(), h.connection.received.Load(); ; {
		select {
		case err := <-result:
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case <-time.After(probeGap / 2):
		}
		if latest := h.connection.received.Load(); latest != received {
			began, received = time.Now(), latest // On a thin line, its answer waits behind the others.
		}
		if waited := time.Since(began); waited >= h.timeout || waited >= patience && h.holdsCalls() {
			cancel(fmt.Errorf("no answer to a probe in %s", waited.Round(time.Second/4)))
		}
	}
}

func (h *health) ask(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, h.probeURL, nil)
	if err != nil {
		return err
	}
	response, err := h.connection.send(req, context.Background())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxProbeAnswer) // so that HTTP/1 can keep the network connection
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return errors.New("the server rejects the credentials (401 Unauthorized)")
	case turnsAway(response.StatusCode):
		return fmt.Errorf("the answer to a probe is %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

func (h *health) holdsCalls() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.waiting > 0 && h.silence == nil
}

func (h *health) noteProbe(err error) {
	if err == nil {
		h.connection.restore()
		h.change(func() { h.probed, h.silence = true, nil })()
		return
	}
	// Its text will do. What it wraps, such as a cancellation, says nothing of the calls that get it.
	silence := errors.New("it can't be reached: " + err.Error())
	// This comes first, so that the workers which the cut frees take no more of its keys.
	report := h.change(func() { h.probed, h.silence, h.lastSlow = true, silence, time.Time{} })
	h.connection.cut(silence)
	report()
}

// noteSlowCall says that a call has waited for [hooks.SlowCall], and goes on waiting until returned is called.
func (h *health) noteSlowCall() (returned func()) {
	h.connection.doubt()
	h.change(func() { h.waiting++ })()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.waiting--; h.silence == nil {
			h.lastSlow = time.Now()
		}
	}
}

// change calls edit under mu, and tells the followers of a new pace. The result logs that.
func (h *health) change(edit func()) (report func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	pace, silence := hooks.Prompt, h.silence
	if silence != nil {
		pace = hooks.Silent
	} else if h.waiting > 0 || time.Since(h.lastSlow) < slowMemory {
		pace = hooks.Slow
	}
	if pace == h.pace {
		return func() {}
	}
	h.pace = pace
	for changed := range h.followers {
		(*changed)(pace)
	}
	return func() {
		switch pace {
		case hooks.Silent:
			h.log.Error(silence, "A cluster is unavailable; its keys wait until it answers")
		case hooks.Slow:
			h.log.Info("A cluster is slow; it gets less of the workers' time while others are not", "callHasWaited", hooks.SlowCall)
		case hooks.Prompt:
			h.log.Info("A cluster has recovered")
		}
	}
}

// Follow implements [hooks.Member].
func (h *health) Follow(changed func(hooks.Pace)) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.followers[&changed] = struct{}{}
	changed(h.pace)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.followers, &changed)
	}
}

// Consult implements [hooks.Member].
func (h *health) Consult(obstacle func() error) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.obstacles[&obstacle] = struct{}{}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.obstacles, &obstacle)
	}
}

// troubles returns what is known here to be wrong. If the cluster doesn't answer, that explains all else.
func (h *health) troubles() (failures []error, answers bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !h.probed:
		return []error{errNotProbed}, false
	case h.pace == hooks.Silent:
		return []error{h.silence}, false
	case h.pace == hooks.Slow:
		failures = append(failures, errSlow)
	}
	for obstacle := range h.obstacles {
		if err := (*obstacle)(); err != nil {
			failures = append(failures, err)
		}
	}
	return failures, true
}
