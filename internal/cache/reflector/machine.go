package reflector

import (
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/encoding/raw"
)

// state is the request that comes next.
type state uint8

const (
	streaming state = iota // list by watch, and go on watching
	paging                 // list in pages, and then watch
	watching               // resume from the last version
)

// history is what is known of the server's history: whether it is still the one that we saw.
type history uint8

const (
	intact    history = iota
	unchecked         // a watch has broken, so another server may answer now
	lost              // the server's version has gone back, and no list has been made since
)

const (
	firstDelay = 100 * time.Millisecond
	maxDelay   = 30 * time.Second
	// An optional endpoint that is absent is asked for at least this often.
	absentDelay = 2 * time.Second
	// A watch that lasts this long has worked, even if it brought nothing.
	steady = 10 * time.Second
	// A server that ends a watch this soon, with nothing sent, has given up on it.
	instant = time.Second
	// After this many stumbles in a row, a watch is taken to be stuck at an event that
	// the server can't send.
	maxStumbles = 3
)

// outcome is how the work of a state ended.
type outcome struct {
	err      error         // nil if all went as planned
	listed   bool          // a list was committed, so err is the following watch's
	opened   bool          // the server accepted the watch
	advanced bool          // the watch brought a version to resume from
	adrift   bool          // there is no such version, as in some aggregated APIs
	lasted   time.Duration // how long it was open
	history  history       // what the check beside a watch found, if there was one
	optional bool          // the endpoint may be absent
}

// stumbled reports whether the server, not the connection or the load, failed a watch.
func (o outcome) stumbled() bool {
	_, errorEvent := errors.AsType[*apierrors.StatusError](o.err)
	return apierrors.IsInternalError(o.err) || o.opened && (errorEvent && !apierrors.IsTooManyRequests(o.err) ||
		errors.Is(o.err, raw.ErrMalformed) || errors.Is(o.err, io.EOF) && o.lasted < instant)
}

// machine holds every transition of the reflector, and does no I/O.
type machine struct {
	state     state
	canStream bool
	history   history
	unpaged   bool // the last list outlived its continue token
	worked    bool // a watch has, since the last list
	failures  int  // since a watch last worked
	stumbles  int  // since a watch last worked, or the last list
}

func newMachine(canStream bool) machine {
	m := machine{canStream: canStream}
	m.relist()
	return m
}

func (m *machine) relist() {
	if m.state = paging; m.canStream {
		m.state = streaming
	}
}

func (m *machine) pageSize(usual int64) int64 {
	if m.unpaged {
		return 0
	}
	return usual
}

// step moves to the next state. It says whether the outcome is a failure to report,
// and how long to wait. jitter is a random number in [0, 1).
func (m *machine) step(o outcome, jitter float64) (report bool, delay time.Duration) {
	if m.state == watching || o.listed {
		m.history = o.history
	}
	if o.listed {
		m.state, m.unpaged, m.worked = watching, false, false
	}
	if o.advanced || o.lasted >= steady {
		m.failures, m.worked = 0, true
	}
	if m.state == watching && m.worked && outdated(o.err) {
		// The server is back from an outage, whose back-off must not delay the relist.
		m.failures = 0
	}
	if o.advanced || o.listed || o.lasted >= steady {
		m.stumbles = 0
	}
	if m.state == watching && o.stumbled() {
		m.stumbles++
	}
	_, throttled := apierrors.SuggestsClientDelay(o.err)
	throttled = (throttled || apierrors.IsTooManyRequests(o.err)) && !outdated(o.err)
	fellBack := false

	switch {
	case m.state == watching && m.history == lost:
		m.relist()
		return false, 0
	case m.state == watching && o.adrift:
		// Another watch would send what exists, and miss what was deleted meanwhile.
		if m.relist(); o.err == nil {
			return false, 0
		}
	case o.err == nil:
		return false, 0

	case m.state == streaming && (errors.Is(o.err, errUnfinished) || Unsupported(o.err)):
		m.state, m.canStream = paging, false
		return false, 0
	case m.state == streaming && !Refused(o.err) && !apierrors.IsTooManyRequests(o.err):
		// Pages may get through where one long response doesn't, and a server with an old
		// etcd fails every streaming list. If the fault is wider, the pages report it.
		m.state, fellBack = paging, true
	case m.state == paging && outdated(o.err):
		m.unpaged = !tooNew(o.err)

	case m.state == watching && (outdated(o.err) || apierrors.IsNotFound(o.err)):
		// A kind that is removed and installed again starts a new history.
		m.relist()
	case m.state == watching && (Unsupported(o.err) || m.stumbles >= maxStumbles):
		// Lists, at the pace of the back-off, stand in for a watch that can't work.
		m.relist()
	case m.state == watching && !throttled:
		m.history = unchecked
	}

	if o.optional && apierrors.IsNotFound(o.err) {
		m.failures = 0
		return true, time.Duration(float64(absentDelay) * (1 - jitter/2))
	}
	delay = time.Duration(float64(min(firstDelay<<min(m.failures, 16), maxDelay)) * (1 - jitter/2))
	delay += RetryAfter(o.err)
	m.failures++
	// The server answers the first lists of a new CRD with 429, until its own cache is full.
	routine := outdated(o.err) || errors.Is(o.err, io.EOF) || errors.Is(o.err, errSilent) && o.lasted >= steady ||
		apierrors.IsTooManyRequests(o.err) && m.state != watching
	return !fellBack && (!routine || m.failures > 2), delay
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
