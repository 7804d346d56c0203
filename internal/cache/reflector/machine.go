package reflector

import (
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/encoding/raw"
)

// state is the request that comes next. Each kind of list goes on as a watch.
type state uint8

const (
	streaming state = iota // list by a watch with initial events
	paging                 // list in pages
	unpaged                // list in one response
	watching               // resume from the last version

	relist // as a target only: streaming if the server can, and otherwise paging
)

// retry says when the next request is made.
type retry uint8

const (
	atOnce  retry = iota
	backOff       // and report the failure, unless it is routine
	quietly       // back off, and report nothing
)

// transitions says what follows the outcome of a request. The first row that fits applies.
// A list that succeeds has moved the machine to watching, so its outcome is that of its watch.
var transitions = []struct {
	from  state
	on    func(outcome) bool
	to    state
	retry retry
	also  func(*machine)
}{
	{streaming, outcome.cannotStream, paging, atOnce, (*machine).stopStreaming},
	{streaming, outcome.refused, streaming, backOff, nil},
	{streaming, outcome.tooManyRequests, streaming, backOff, nil},
	// Pages may get through where one long response doesn't, and a server with an old etcd
	// fails every streaming list. If the fault is wider, the pages report it.
	{streaming, otherwise, paging, quietly, nil},

	{paging, outcome.expired, unpaged, backOff, nil}, // the list outlived its continue token
	{paging, otherwise, paging, backOff, nil},

	{unpaged, outcome.tooNew, paging, backOff, nil},
	{unpaged, otherwise, unpaged, backOff, nil},

	{watching, outcome.historyLost, relist, atOnce, nil},
	// A watch from no version would send what exists, and miss what was deleted meanwhile.
	{watching, outcome.cannotResume, relist, backOff, nil},
	// A watch that we have ended may have been broken, without having said so yet.
	{watching, outcome.wasRestarted, watching, atOnce, (*machine).suspectHistory},
	{watching, outcome.timedOut, watching, atOnce, nil},
	{watching, outcome.expired, relist, backOff, nil},
	{watching, outcome.tooNew, relist, backOff, nil},
	{watching, outcome.notFound, relist, backOff, nil},    // a kind that is installed again has a new history
	{watching, outcome.cannotWatch, relist, backOff, nil}, // lists stand in, at the pace of the back-off
	{watching, outcome.throttled, watching, backOff, nil},
	{watching, otherwise, watching, backOff, (*machine).suspectHistory},
}

// history says whether the server still has the history that we saw, or was restored from a backup.
type history uint8

const (
	intact    history = iota
	unchecked         // a watch has broken, so another server may answer now
	lost              // the server's version has gone back, and no list has been made since
)

var retryDelay = backoff.Doubling{First: 100 * time.Millisecond, Limit: 30 * time.Second}

const (
	// An optional endpoint that is absent is asked for at least this often.
	absentDelay = 2 * time.Second
	// A watch that lasts this long has worked, even if it brought nothing.
	steady = 10 * time.Second
	// A server that ends a watch this soon, with nothing sent, has given up on it.
	instant = time.Second
	// After this many server errors in a row, a watch is taken to be stuck at an event that
	// the server can't send.
	maxServerErrors = 3
)

// outcome is how the work of a state ended.
type outcome struct {
	err       error         // nil if a watch has run until its timeout
	listed    bool          // a list was committed, so err is the following watch's
	opened    bool          // the server accepted the watch
	advanced  bool          // the watch brought a version to resume from
	noVersion bool          // there is no such version, as in some aggregated APIs
	lasted    time.Duration // how long it was open
	history   history       // what the check beside a watch found, if there was one
	optional  bool          // the endpoint may be absent
	restarted bool          // Restart has ended it, so err is nil
	stuck     bool          // set by the machine, at maxServerErrors
}

func otherwise(outcome) bool { return true }

func (o outcome) timedOut() bool        { return o.err == nil }
func (o outcome) wasRestarted() bool    { return o.restarted }
func (o outcome) refused() bool         { return Refused(o.err) }
func (o outcome) notFound() bool        { return apierrors.IsNotFound(o.err) }
func (o outcome) expired() bool         { return outdated(o.err) && !tooNew(o.err) }
func (o outcome) tooNew() bool          { return tooNew(o.err) }
func (o outcome) tooManyRequests() bool { return apierrors.IsTooManyRequests(o.err) }
func (o outcome) historyLost() bool     { return o.history == lost }
func (o outcome) cannotStream() bool    { return Unsupported(o.err) || errors.Is(o.err, errUnfinished) }
func (o outcome) cannotWatch() bool     { return Unsupported(o.err) || o.stuck }
func (o outcome) cannotResume() bool    { return o.noVersion }

func (o outcome) throttled() bool {
	_, comeBackLater := apierrors.SuggestsClientDelay(o.err)
	return comeBackLater || o.tooManyRequests()
}

// serverError reports whether the server, not the connection or the load, failed a watch.
func (o outcome) serverError() bool {
	_, errorEvent := errors.AsType[*apierrors.StatusError](o.err)
	return apierrors.IsInternalError(o.err) || o.opened && (errorEvent && !o.tooManyRequests() ||
		errors.Is(o.err, raw.ErrMalformed) || errors.Is(o.err, io.EOF) && o.lasted < instant)
}

// machine decides what the reflector does next. It does no I/O, and has no clock.
type machine struct {
	state        state
	canStream    bool
	history      history
	worked       bool // a watch has, since the last list
	failures     int  // since a watch last worked
	serverErrors int  // since a watch last worked, or the last list
}

func newMachine(canStream bool) machine {
	m := machine{canStream: canStream}
	m.enter(relist)
	return m
}

func (m *machine) stopStreaming()  { m.canStream = false }
func (m *machine) suspectHistory() { m.history = unchecked }

func (m *machine) enter(s state) {
	switch {
	case s != relist:
		m.state = s
	case m.canStream:
		m.state = streaming
	default:
		m.state = paging
	}
}

// step moves to the next state. It says whether the outcome is a failure to report,
// and how long to wait. jitter is a random number in [0, 1).
func (m *machine) step(o outcome, jitter float64) (report bool, delay time.Duration) {
	if o.listed {
		m.state, m.worked, m.serverErrors = watching, false, 0
	}
	if m.state == watching {
		m.countWatch(o)
		o.stuck = m.serverErrors >= maxServerErrors
	} else if o.restarted {
		return false, 0
	}
	retry := m.transition(o)
	if retry == atOnce || o.err == nil {
		return false, 0
	}
	jittered := func(d time.Duration) time.Duration { return time.Duration(float64(d) * (1 - jitter/2)) }
	if o.optional && o.notFound() {
		m.failures = 0
		return true, jittered(absentDelay)
	}
	delay = jittered(retryDelay.Delay(m.failures)) + RetryAfter(o.err)
	m.failures++
	// The server answers the first lists of a new CRD with 429, until its own cache is full.
	routine := outdated(o.err) || errors.Is(o.err, io.EOF) || errors.Is(o.err, errSilent) && o.lasted >= steady ||
		o.tooManyRequests() && m.state != watching
	return retry != quietly && (!routine || m.failures > 2), delay
}

// countWatch brings the counters up to date with a watch that has ended.
func (m *machine) countWatch(o outcome) {
	m.history = o.history
	if o.advanced || o.lasted >= steady {
		m.failures, m.serverErrors, m.worked = 0, 0, true
	}
	if m.worked && outdated(o.err) {
		// The server is back from an outage, whose back-off must not delay the relist.
		m.failures = 0
	}
	if o.serverError() {
		m.serverErrors++
	}
}

func (m *machine) transition(o outcome) retry {
	for _, t := range transitions {
		if t.from == m.state && t.on(o) {
			if t.also != nil {
				t.also(m)
			}
			m.enter(t.to)
			return t.retry
		}
	}
	panic("the last transition of each state takes any outcome")
}

// Refused reports whether the server won't serve the endpoint until someone changes
// the cluster: it is forbidden, or doesn't exist.
func Refused(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// Unsupported reports whether the server has rejected the form of a request.
func Unsupported(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsMethodNotSupported(err) || apierrors.IsNotAcceptable(err)
}

// outdated reports whether the server can't serve the version that was asked for.
func outdated(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || tooNew(err)
}

func tooNew(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// RetryAfter returns how long the server has asked to be left alone, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}
