package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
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
	for began := time.Now(); ; {
		select {
		case err := <-result:
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case <-time.After(probeGap / 2):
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
	h.mu.Lock()
	defer h.mu.Unlock()
	h.probed, h.silence = true, nil
	if err == nil {
		h.connection.restore()
		h.updatePace()
		return
	}
	// Its text will do. What it wraps, such as a cancellation, says nothing of the calls that get it.
	h.silence, h.lastSlow = errors.New("it can't be reached: "+err.Error()), time.Time{}
	h.updatePace() // first, so that the workers which the cut frees take no more of its keys
	h.connection.cut(h.silence)
}

// noteSlowCall says that a call has waited for [hooks.SlowCall], and goes on waiting until returned is called.
func (h *health) noteSlowCall() (returned func()) {
	h.connection.doubt()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting++
	h.updatePace()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.waiting--; h.silence == nil {
			h.lastSlow = time.Now()
		}
	}
}

// updatePace needs mu.
func (h *health) updatePace() {
	was := h.pace
	switch {
	case h.silence != nil:
		h.pace = hooks.Silent
	case h.waiting > 0 || time.Since(h.lastSlow) < slowMemory:
		h.pace = hooks.Slow
	default:
		h.pace = hooks.Prompt
	}
	if h.pace == was {
		return
	}
	for changed := range h.followers {
		(*changed)(h.pace)
	}
	switch h.pace {
	case hooks.Silent:
		h.log.Error(h.silence, "A cluster is unavailable; its keys wait until it answers")
	case hooks.Slow:
		h.log.Info("A cluster is slow; it gets less of the workers' time while others are not", "callHasWaited", hooks.SlowCall)
	case hooks.Prompt:
		h.log.Info("A cluster has recovered")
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

// troubles returns the failures that are known here, and an error if the cluster is slow.
func (h *health) troubles() (failures []error, slow error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !h.probed:
		return []error{errNotProbed}, nil
	case h.pace == hooks.Silent:
		return []error{h.silence}, nil // which explains all others
	case h.pace == hooks.Slow:
		slow = errSlow
	}
	for obstacle := range h.obstacles {
		if err := (*obstacle)(); err != nil {
			failures = append(failures, err)
		}
	}
	slices.SortFunc(failures, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return failures, slow
}
