package fleet_test

import (
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
)

// relay is the network between the fleet and one server.
type relay struct {
	// Config reaches the server through the relay.
	Config *rest.Config

	mu      sync.Mutex
	changed sync.Cond
	state   relayState
	conns   map[net.Conn]bool // those of clients
}

type relayState int

const (
	passing    relayState = iota
	resetting             // each connection is closed at once
	swallowing            // connections stay open, and nothing passes
)

func newRelay(t *testing.T, config *rest.Config) *relay {
	t.Helper()
	server, err := url.Parse(config.Host)
	testenv.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	r := &relay{Config: rest.CopyConfig(config), conns: map[net.Conn]bool{}}
	r.changed.L, r.Config.Host = &r.mu, "https://"+listener.Addr().String()
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(conn, server.Host) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.set(resetting)
		running.Wait()
	})
	return r
}

func (r *relay) set(state relayState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = state
	r.changed.Broadcast()
	for conn := range r.conns {
		if state == resetting {
			_ = conn.Close()
		}
	}
}

// open returns how many connections clients have.
func (r *relay) open() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.conns)
}

func (r *relay) serve(client net.Conn, address string) {
	defer client.Close()
	r.mu.Lock()
	r.conns[client] = true
	refused := r.state == resetting
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.conns, client)
	}()
	if refused {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(gate{r, client}, server)
		_ = client.Close()
	})
	_, _ = io.Copy(gate{r, server}, client)
	_ = server.Close()
	back.Wait()
}

// gate holds up writes while the relay is swallowing.
type gate struct {
	relay *relay
	to    io.Writer
}

func (g gate) Write(p []byte) (int, error) {
	g.relay.mu.Lock()
	for g.relay.state == swallowing {
		g.relay.changed.Wait()
	}
	g.relay.mu.Unlock()
	return g.to.Write(p)
}
