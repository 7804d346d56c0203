package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
)

// outcome is something that happened to the operator's traffic.
type outcome string

const (
	expired   outcome = "410 from the server"
	relisted  outcome = "list after a 410"
	torn      outcome = "torn body"
	cutOff    outcome = "cut connection"
	abandoned outcome = "silence given up on"
	throttled outcome = "429"
	lost      outcome = "lost response"
	failed    outcome = "503"
	repeated  outcome = "503 with Retry-After for a stored write"
	forbidden outcome = "403"
	late      outcome = "late event"
)

// effect is an outcome for one resource or sort of request, or for a whole connection.
type effect struct {
	what outcome
	of   string
}

type tally map[effect]int

// lacks returns an error for the first of effects that hasn't happened since before.
func (t tally) lacks(before tally, effects []effect) error {
	for _, e := range effects {
		if t[e] == before[e] {
			return fmt.Errorf("there was no %s", strings.TrimSuffix(string(e.what)+": "+e.of, ": "))
		}
	}
	return nil
}

// rates are the chances of a fault.
type rates struct {
	throttle, forbid    float64 // for a request
	drop                float64 // for a request, which then reaches no one
	lose, failWrite     float64 // for a write
	failList            float64 // for a list
	tearWatch, tearList float64 // for a read of a response
}

var noise = rates{throttle: 0.03, lose: 0.03, failWrite: 0.03, failList: 0.03, tearWatch: 0.01, tearList: 0.05}

// network lies between the operator and its server. It breaks things on request, and
// counts what came of that.
type network struct {
	mu          sync.Mutex
	random      *rand.Rand
	effects     tally
	imposed     rates
	noisy       bool
	lagging     bool
	connections map[*connection]bool
	watches     map[*body]bool
	gate        chan struct{}   // watches start only while it is closed
	muting      string          // the resource whose watch is to fall silent
	outdated    map[string]bool // resources that have had a 410, and no list since
}

func newNetwork(seed uint64) *network {
	n := &network{
		random: rand.New(rand.NewPCG(seed, 1)), effects: tally{}, gate: make(chan struct{}),
		connections: map[*connection]bool{}, watches: map[*body]bool{}, outdated: map[string]bool{},
	}
	close(n.gate)
	return n
}

// carry returns a copy of config whose traffic passes through the network.
func (n *network) carry(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Dial = n.dial
	config.Wrap(n.wrap)
	return config
}

func (n *network) note(what outcome, of string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if what == relisted && !n.outdated[of] {
		return
	}
	if what == expired || what == relisted {
		n.outdated[of] = what == expired
	}
	n.effects[effect{what, of}]++
}

func (n *network) counts() tally {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.effects)
}

func (n *network) String() string {
	totals := map[outcome]int{}
	for e, count := range n.counts() {
		totals[e.what] += count
	}
	var parts []string
	for _, what := range []outcome{expired, relisted, torn, cutOff, abandoned, throttled, lost, failed, repeated, forbidden} {
		parts = append(parts, fmt.Sprintf("%d × %s", totals[what], what))
	}
	return strings.Join(parts, ", ")
}

func (n *network) impose(r rates) (lift func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.imposed = r
	return func() { n.impose(rates{}) }
}

func (n *network) setNoisy(noisy bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noisy = noisy
}

func (n *network) setLagging(lagging bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lagging = lagging
}

// strikes decides on one fault, whose chance rate picks.
func (n *network) strikes(rate func(rates) float64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	chance := rate(n.imposed)
	if n.noisy {
		chance = max(chance, rate(noise))
	}
	return chance > 0 && n.random.Float64() < chance
}

func (n *network) intN(limit int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.random.IntN(limit)
}
