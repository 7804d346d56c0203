package restmetrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/shrink"
)

// lateRequests is for how long a host that has left is not counted. Its cancelled
// requests end sooner, and would bring its series back.
const lateRequests = time.Minute

// The resolver knows a host without its port, so servers may share that one series.
var (
	servers = hosts{series: []*Series{&Results, &Retries, &Latency, &RateLimiterLatency, &RequestSize, &ResponseSize}}
	names   = hosts{series: []*Series{&ResolverLatency}}
)

// Hold says that a cluster uses the server of config. The series of that host are deleted
// when its last holder calls release, which may be called twice. Those of a host that
// was never held stay.
func Hold(config *rest.Config) (release func()) {
	u, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return func() {} // no request will be made
	}
	servers.hold(u.Host)
	names.hold(u.Hostname())
	return sync.OnceFunc(func() {
		servers.release(u.Host)
		names.release(u.Hostname())
	})
}

func (s *Series) hosts() *hosts {
	if s == &ResolverLatency {
		return &names
	}
	return &servers
}

// hosts knows who uses the values of some series' label "host".
type hosts struct {
	series []*Series

	mu      sync.RWMutex // read-locked while a request is counted
	holders shrink.Map[string, int]
	left    shrink.Map[string, *time.Timer] // each removes itself
}

func (h *hosts) hold(host string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holders.Set(host, h.holders.Get(host)+1)
	if timer := h.left.Get(host); timer != nil {
		timer.Stop()
		h.left.Delete(host)
	}
}

func (h *hosts) release(host string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if others := h.holders.Get(host) - 1; others > 0 {
		h.holders.Set(host, others)
		return
	}
	h.holders.Delete(host)
	for _, s := range h.series {
		if vector, on := s.vector.Load().(interface{ DeletePartialMatch(prometheus.Labels) int }); on {
			vector.DeletePartialMatch(prometheus.Labels{"host": host})
		}
	}
	var timer *time.Timer
	timer = time.AfterFunc(lateRequests, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.left.Get(host) == timer {
			h.left.Delete(host)
		}
	})
	h.left.Set(host, timer)
}

func (h *hosts) unlessLeft(host string, count func()) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.left.Get(host) == nil {
		count()
	}
}
